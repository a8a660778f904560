import { noSuchJob } from '../inspect/errors.js';
import { Unseen, findJob } from '../inspect/find.js';
import { gather, type Facts } from '../inspect/gather.js';
import type { Problem } from '../inspect/problem.js';
import { isAnnotated } from '../jobs/annotated.js';
import { kindsCalled } from '../jobs/kinds.js';
import { nonJobProblem } from '../jobs/non-job-kinds.js';
import { Api } from '../kube/api.js';
import { ConnectionError, hasCode, messageOf } from '../kube/errors.js';
import { Executor } from '../kube/exec.js';
import { loadKubeconfig, namespaceOf, type KubeconfigOptions } from '../kube/kubeconfig.js';
import { UsageError } from './errors.js';

export interface SessionFlags extends KubeconfigOptions {
  namespace?: string;
}

/** What the commands that ask a cluster share: a connection, a namespace, and a note of what the user could not see. */
export interface Session {
  api: Api;
  executor: Executor;
  context: string;
  namespace: string;
  unseen: Unseen;
}

export async function withSession<Result>(
  flags: SessionFlags,
  run: (session: Session) => Promise<Result>,
): Promise<Result> {
  const config = loadKubeconfig(flags);
  await config.logIn().catch((error: unknown) => {
    throw new ConnectionError(`cannot get credentials from the kubeconfig: ${messageOf(error)}`);
  });
  const session = {
    api: new Api(config),
    executor: new Executor(config),
    context: config.currentContext,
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
    session.executor.close();
  }
}

/** The facts about the named job, or what is wrong with an annotated CronJob or the like of that name. */
export async function factsAbout({ api, namespace, unseen }: Session, argument: string): Promise<Facts | Problem> {
  const found = await findJob(api, namespace, argument, unseen);
  if (!found && unseen.notes.size > 0)
    throw new UsageError(`cannot look for ${argument} in namespace ${namespace}: ${[...unseen.notes].join('; ')}`);
  if (!found) throw noSuchJob(argument, namespace);
  if ('kind' in found) return gather(api, found, unseen);
  if (isAnnotated(found.object)) return { problem: nonJobProblem(found.nonJobKind), fix: found.nonJobKind.fix };
  throw new UsageError(`${argument} is a ${found.nonJobKind.kind}; name a job, as "jobssh status" lists them`);
}

/** The job of a command that must have one. A second word is a name only after a kind, else a command that lacks its `--`. */
export function requiredJobIn(words: string[]): string {
  const [first, ...others] = words;
  if (first === undefined || others.length > (kindsCalled(first).length > 0 ? 1 : 0)) {
    throw new UsageError('name one job, as NAME or KIND/NAME; a command goes after --');
  }
  return words.join('/');
}
