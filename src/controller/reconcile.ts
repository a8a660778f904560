import type { Job, JobRef } from '../jobs/job.js';
import { jobRefOf } from '../jobs/kinds.js';
import { Refusal } from '../jobs/refusal.js';
import { hasCode, messageOf } from '../kube/errors.js';
import { neededObjects, withRole } from '../plan/needs.js';
import { cleanUp } from './cleanup.js';
import { report, type Context } from './context.js';
import { provisionSecrets, provisionNetwork } from './provision.js';
import { lateKeyOf, schedulesOf } from './renewal.js';
import { provisionReplicas } from './replica-keys.js';
import { Outdated } from './write.js';

/** Thrown so that the queue's back-off paces the looks at pods that have yet to end. */
class PodsRemain extends Error {}

/** A process that was suspended, or a clock that jumped, must not sleep through a renewal. */
const MAX_RENEWAL_WAIT_MS = 60_000;

/** The queue's handler: brings one job's objects to what the job now asks for, whatever happened before. */
export async function reconcile(context: Context, key: string): Promise<number | undefined> {
  const ref = jobRefOf(key);
  // What was made for a kind that has since been turned off is left to the garbage collector.
  if (!context.store.kinds.includes(ref.kind)) return undefined;
  if (!context.store.knows(ref)) return 500;
  const stopTimer = context.metrics.reconcileTime.startTimer({ controller: 'jobssh' });
  let result = 'success';
  try {
    return await converge(context, ref);
  } catch (error) {
    result = error instanceof Outdated || error instanceof PodsRemain ? 'requeue' : 'error';
    if (result === 'error') reportFailure(context, ref, key, error);
    throw error;
  } finally {
    stopTimer();
    context.metrics.reconciles.inc({ controller: 'jobssh', result });
  }
}

async function converge(context: Context, ref: JobRef): Promise<number | undefined> {
  const found = context.store.job(ref);
  // While a job is being deleted, the garbage collector removes or orphans what it owns, as the user chose.
  if (found?.deleting) return undefined;
  if (found?.refusal) {
    report(context, found, 'JobRefused', found.refusal);
    return undefined;
  }
  if (found?.job && found.job.phase !== 'finished') return serve(context, found.job);
  if (!(await cleanUp(context, ref))) throw new PodsRemain();
  return undefined;
}

async function serve(context: Context, job: Job): Promise<number | undefined> {
  const late = lateKeyOf(context.store, job, context.now());
  if (late)
    report(context, job, 'KeyRenewalLate', `A key is overdue for replacement; new logins with it fail from ${late}`);
  const provisioned = await provisionSecrets(context, job, false);
  for (const need of withRole(neededObjects(job, provisioned.id), 'network'))
    await provisionNetwork(context, job, need);
  if (!(await provisionReplicas(context, job, provisioned))) return 0;
  if (!(await cleanUp(context, job, { job, id: provisioned.id }))) throw new PodsRemain();
  if (!job.settings.keyLifetime) return undefined;
  const waits = schedulesOf(context.store.ownedBy(job)).map(({ renewAt }) => renewAt - context.now().getTime());
  return Math.max(Math.min(...waits, MAX_RENEWAL_WAIT_MS), 100);
}

function reportFailure(context: Context, ref: JobRef, key: string, error: unknown): void {
  const found = context.store.job(ref);
  const cause = messageOf(error);
  if (found && error instanceof Refusal) return report(context, found, 'JobRefused', cause);
  // A quota or a policy is for the job's author to see. The rest passes, or is the operator's to mend.
  if (found && hasCode(error, 400, 403, 413, 422)) return report(context, found, 'SyncFailed', `Will retry: ${cause}`);
  context.log.warn({ job: key, cause }, 'reconcile failed; retrying');
}
