import type { KubeConfig } from '@kubernetes/client-node';
import { Unseen, findJob } from '../inspect/find.js';
import { gather, type Facts } from '../inspect/gather.js';
import type { Problem } from '../inspect/problems.js';
import { isAnnotated } from '../jobs/annotated.js';
import { nonJobProblem } from '../jobs/non-job-kinds.js';
import { Api } from '../kube/api.js';
import { hasCode } from '../kube/errors.js';
import { loadKubeconfig, namespaceOf, type KubeconfigOptions } from '../kube/kubeconfig.js';
import { UsageError } from './errors.js';
import { paint, printError } from './terminal.js';

export interface SessionFlags extends KubeconfigOptions {
  namespace?: string;
}

/** What `status` and `doctor` share: a connection, a namespace, and a note of what the user could not see. */
export interface Session {
  config: KubeConfig;
  api: Api;
  namespace: string;
  unseen: Unseen;
}

export async function withSession(flags: SessionFlags, run: (session: Session) => Promise<number>): Promise<number> {
  const config = loadKubeconfig(flags);
  const session = {
    config,
    api: new Api(config),
    namespace: flags.namespace || namespaceOf(config),
    unseen: new Unseen(),
  };
  try {
    return await run(session);
  } catch (error) {
    throw hasCode(error, 401)
      ? new UsageError("the API server refused the kubeconfig's credentials; log in again")
      : error;
  } finally {
    session.api.close();
  }
}

export function unseenLines({ unseen }: Session): string[] {
  return [...unseen.notes].map((note) => `${paint('yellow', 'not seen')}: ${note}`);
}

export function problemLine({ problem, fix }: Problem): string {
  return `${paint('red', 'problem')}: ${problem}. Fix: ${fix}.`;
}

/** The facts about the named job; or, after saying why there are none, undefined. */
export async function factsAbout({ api, namespace, unseen }: Session, argument: string): Promise<Facts | undefined> {
  const found = await findJob(api, namespace, argument, unseen);
  if (found && 'kind' in found) return gather(api, found, unseen);
  if (found && isAnnotated(found.object))
    printError(problemLine({ problem: nonJobProblem(found.nonJobKind), fix: found.nonJobKind.fix }));
  else if (found)
    throw new UsageError(`${argument} is a ${found.nonJobKind.kind}; name a job, as "jobssh status" lists them`);
  else if (unseen.notes.size > 0)
    throw new UsageError(`cannot look for ${argument} in namespace ${namespace}: ${[...unseen.notes].join('; ')}`);
  else
    printError(`error: the job ${argument} was not found in namespace ${namespace}; "jobssh status -A" lists all jobs`);
  return undefined;
}
