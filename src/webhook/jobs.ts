import { checkNotTaken } from '../controller/claim.js';
import type { Context } from '../controller/context.js';
import { fetchAuthorKey } from '../controller/job-keys.js';
import type { Job } from '../jobs/job.js';
import type { JobObject } from '../jobs/kind.js';
import { kindOf } from '../jobs/kinds.js';
import { admitJob } from '../plan/admit-job.js';
import { secretNameOf } from '../plan/owned.js';
import { neededServiceName } from '../plan/service.js';
import type { AdmissionRequest, Admitted } from './review.js';

/** Checks a job's annotations and labels its templates. It writes nothing. */
export async function handleJob(context: Context, request: AdmissionRequest): Promise<Admitted> {
  const given: JobObject = request.object;
  const kind = kindOf(given);
  if (!kind || !context.store.kinds.includes(kind)) return { object: given };
  const { object, newlyServed, warnings } = admitJob(kind, given, request.oldObject ?? undefined, context.cluster);
  if (newlyServed)
    await checkAgainstCluster(context, { ...newlyServed, namespace: request.namespace }, Boolean(given.metadata?.name));
  return { object, warnings };
}

/** Whatever would refuse the job's pods later is found now, while its author is looking. */
async function checkAgainstCluster(context: Context, job: Job, hasName: boolean): Promise<void> {
  const { store } = context;
  const service = hasName ? neededServiceName(job) : undefined;
  const holders = await Promise.all([
    hasName || job.settings.secretName ? store.liveOwned('Secret', job.namespace, secretNameOf(job)) : undefined,
    service ? store.liveOwned('Service', job.namespace, service) : undefined,
  ]);
  for (const found of holders) checkNotTaken(job, found);
  if (job.settings.privateKeySecret) await fetchAuthorKey(context, job);
}
