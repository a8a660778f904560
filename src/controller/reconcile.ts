import type { Job, JobRef } from '../jobs/job.js';
import { kindById } from '../jobs/kinds.js';
import { Refusal } from '../jobs/refusal.js';
import { hasCode, messageOf } from '../kube/errors.js';
import { Outdated } from './claim.js';
import { cleanUp } from './cleanup.js';
import { report, type Context } from './context.js';
import { provisionSecrets, provisionService } from './provision.js';
import { lateKeyOf, schedulesOf } from './renewal.js';
import { provisionReplicas } from './replica-keys.js';

/** Thrown so that the queue's back-off paces the looks at pods that have yet to end. */
class PodsRemain extends Error {}

/** A process that was suspended, or a clock that jumped, must not sleep through a renewal. */
const MAX_RENEWAL_WAIT_MS = 60_000;

/** The queue's handler: brings one job's objects to what the job now asks for, whatever happened before. */
export async function reconcile(context: Context, key: string): Promise<number | undefined> {
  const [kindId, namespace = '', name = ''] = key.split('/');
  const kind = kindById(kindId);
  // What was made for a kind that has since been turned off is left to the garbage collector.
  if (!kind || !context.store.kinds.includes(kind)) return undefined;
  const ref = { kind, namespace, name };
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
  const held = context.store.job(ref);
  // While a job is being deleted, the garbage collector removes or orphans what it owns, as the user chose.
  if (held?.deleting) return undefined;
  if (held?.refusal) {
    report(context, held, 'JobRefused', held.refusal);
    return undefined;
  }
  if (held?.job && held.job.phase !== 'finished') return serve(context, held.job);
  if (!(await cleanUp(context, ref))) throw new PodsRemain();
  return undefined;
}

async function serve(context: Context, job: Job): Promise<number | undefined> {
  const late = lateKeyOf(context.store, job, context.now());
  if (late)
    report(context, job, 'KeyRenewalLate', `A key is overdue for replacement; new logins with it fail from ${late}`);
  const provisioned = await provisionSecrets(context, job, false);
  await provisionService(context, job, provisioned.id);
  if (!(await provisionReplicas(context, job, provisioned))) return 0;
  if (!(await cleanUp(context, job, { job, id: provisioned.id }))) throw new PodsRemain();
  if (!job.settings.keyLifetime) return undefined;
  const waits = schedulesOf(context.store.ownedBy(job)).map(({ renewAt }) => renewAt - context.now().getTime());
  return Math.max(Math.min(...waits, MAX_RENEWAL_WAIT_MS), 100);
}

function reportFailure(context: Context, ref: JobRef, key: string, error: unknown): void {
  const held = context.store.job(ref);
  const cause = messageOf(error);
  if (held && error instanceof Refusal) return report(context, held, 'JobRefused', cause);
  // A quota or a policy is for the job's author to see. The rest passes, or is the operator's to mend.
  if (held && hasCode(error, 400, 403, 413, 422)) return report(context, held, 'SyncFailed', `Will retry: ${cause}`);
  context.log.warn({ job: key, cause }, 'reconcile failed; retrying');
}
