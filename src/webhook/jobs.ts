import type { CachedObject } from '../controller/cached-object.js';
import { checkNotTaken } from '../controller/claim.js';
import type { Context } from '../controller/context.js';
import { fetchAuthorKey } from '../controller/job-keys.js';
import { checkScriptsName } from '../controller/scripts.js';
import {
  checkKeySettings,
  checkPodSettings,
  continuesWith,
  hasOtherKeySettings,
  orphansInTheWay,
} from '../controller/succession.js';
import type { Job } from '../jobs/job.js';
import type { JobObject } from '../jobs/kind.js';
import { kindOf } from '../jobs/kinds.js';
import { Refusal } from '../jobs/refusal.js';
import { hasCode } from '../kube/errors.js';
import { admitJob } from '../plan/admit-job.js';
import { keyFileIn, pairIn } from '../plan/keys.js';
import { neededObjects, withRole } from '../plan/needs.js';
import { secretNameOf } from '../plan/owned.js';
import type { AdmissionRequest, Admitted } from './review.js';

/** Checks a job's annotations and labels its templates. It writes nothing. */
export async function handleJob(context: Context, request: AdmissionRequest): Promise<Admitted> {
  const given: JobObject = request.object;
  const kind = kindOf(given);
  if (!kind || !context.store.kinds.includes(kind)) return { object: given };
  const { object, newlyServed, warnings } = admitJob(kind, given, request.oldObject ?? undefined, context.cluster);
  if (!newlyServed) return { object, warnings };
  const job = { ...newlyServed, namespace: request.namespace };
  return {
    object,
    warnings: [...warnings, ...(await checkAgainstCluster(context, job, Boolean(given.metadata?.name)))],
  };
}

/** Whatever would refuse the job's pods later is found now, while its author is looking. Returns warnings. */
async function checkAgainstCluster(context: Context, job: Job, hasName: boolean): Promise<string[]> {
  // With generateName, only a name that the author chose can be taken.
  const others = hasName ? withRole(neededObjects(job, job.uid), 'network') : [];
  const main = hasName || job.settings.secretName ? [{ type: 'Secret' as const, name: secretNameOf(job) }] : [];
  const [holders] = await Promise.all([
    Promise.all([...main, ...others].map((need) => holderOf(context, job, need))),
    checkScriptsName(context, job),
  ]);
  for (const holder of holders) checkNotTaken(job, holder);
  const secret = holders.find((holder) => holder?.type === 'Secret');
  await checkKeySettings(context, job, secret);
  await checkPodSettings(context, job);
  if (job.settings.privateKeySecret) await checkAuthorKey(context, job, secret);
  const orphans = await orphansInTheWay(context, job, secret);
  return orphans ? [orphans.message] : [];
}

/** While a resource is throttled, the cache answers. The controller looks again before it writes. */
async function holderOf(
  { store }: Context,
  job: Job,
  { type, name }: Pick<CachedObject, 'type' | 'name'>,
): Promise<CachedObject | undefined> {
  try {
    return await store.liveOwned(type, job.namespace, name);
  } catch (error) {
    if (!hasCode(error, 429)) throw error;
    return store.owned(type, job.namespace, name);
  }
}

/** The author's key is read once, so a Secret that the job would carry on with must hold that very key. */
async function checkAuthorKey(context: Context, job: Job, secret: CachedObject | undefined): Promise<void> {
  const { publicKey } = await fetchAuthorKey(context, job);
  if (!secret?.keys || !continuesWith(job, secret) || hasOtherKeySettings(job, secret)) return;
  if (pairIn(secret.keys, keyFileIn(secret.keys))?.publicKey === publicKey) return;
  throw new Refusal(
    `the Secret ${secret.name} still holds another key than the one in ${job.settings.privateKeySecret}`,
    `put that key back, or delete ${secret.name} once the pods that use it have gone`,
  );
}
