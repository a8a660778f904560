import type { V1Job } from '@kubernetes/client-node';
import { Unavailable, noSuchJob } from '../inspect/errors.js';
import { findJob } from '../inspect/find.js';
import { inline } from '../inspect/problem.js';
import { batchJob } from '../jobs/batch-job.js';
import { KIND_LABEL } from '../jobs/labels.js';
import { isDnsName } from '../jobs/names.js';
import { hasCode } from '../kube/errors.js';
import { pathOf } from '../kube/resources.js';
import type { Session } from './session.js';
import { printError } from './terminal.js';

/** Creates the Job, unless its name is taken or its pods would get no /etc/jobssh/run. */
export async function createJob({ api, namespace, unseen }: Session, name: string, job: V1Job): Promise<V1Job> {
  const taken = (kind: string): Unavailable =>
    new Unavailable(
      `the name ${name} is taken: ${kind} ${name} already exists in namespace ${namespace}; choose another name, or delete it`,
    );
  const create = (dryRun?: string): Promise<V1Job> =>
    api.create<V1Job>(pathOf(batchJob, namespace), job, { dryRun }).catch((error: unknown) => {
      throw hasCode(error, 409) ? taken('the Job') : error;
    });
  // A job of another kind would have the same host names.
  const other = await findJob(api, namespace, name, unseen);
  if (other && 'kind' in other) throw taken(`the ${other.kind.kind}`);
  api.onWarning = (text) => printError(`warning: ${inline(text)}`);
  const tried = await create('All');
  api.onWarning = () => undefined;
  if (!tried.metadata?.labels?.[KIND_LABEL]) {
    throw new Unavailable(
      `jobssh does not serve Jobs in namespace ${namespace}, or is not installed; "jobssh doctor" says which`,
    );
  }
  return create();
}

export async function existingJob({ api, namespace }: Session, name: string): Promise<V1Job> {
  const job = isDnsName(name) ? await api.get<V1Job>(pathOf(batchJob, namespace, name)) : undefined;
  if (!job) throw noSuchJob(name, namespace);
  return job;
}

/** The Job itself says what it waits for, so `submit` keeps no state. */
export function variableOf(job: V1Job, name: string): string | undefined {
  const variables = job.spec?.template.spec?.containers.flatMap(({ env }) => env ?? []);
  return variables?.findLast((variable) => variable.name === name)?.value?.replaceAll('$$', '$');
}
