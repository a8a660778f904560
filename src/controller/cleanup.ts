import type { Job, JobRef } from '../jobs/job.js';
import { OWNED_TYPES, neededObjects } from '../plan/needs.js';
import { replicaSecretName, secretNameOf } from '../plan/owned.js';
import { remove } from './claim.js';
import { report, type Context } from './context.js';
import type { Held, HeldJob } from './held.js';
import { LIVE, podNames } from './pods.js';

function isNeeded(job: Job, id: string): (held: Held) => boolean {
  const needed = new Set(neededObjects(job, id).map(({ type, name }) => `${OWNED_TYPES[type].plural}/${name}`));
  return ({ plural, name }) => needed.has(`${plural}/${name}`);
}

/**
 * Deletes what was made for this job, or for an earlier one of its name, and is no longer needed. `active` is set
 * while the job is served. Returns false if something has to wait for pods to end.
 */
export async function cleanUp(context: Context, ref: JobRef, active?: { job: Job; id: string }): Promise<boolean> {
  const needed = active ? isNeeded(active.job, active.id) : () => false;
  const surplus = context.store.ownedBy(ref).filter((held) => !needed(held));
  if (surplus.length === 0) return true;

  // The pod webhook can make a Secret before this replica's watch shows the job, so the API server has the last word.
  const live = await context.store.liveJob(ref);
  if (live?.deleting || live?.refusal) return true;
  if (live?.job && live.job.phase !== 'finished' && JSON.stringify(live.job) !== JSON.stringify(active?.job))
    return false;

  const pods = new Map<string, string[]>();
  let complete = true;
  for (const held of surplus) {
    if (!ownerIsGone(held, live)) {
      if (!pods.has(held.id))
        pods.set(held.id, await podNames(context, ref.namespace, held.id, LIVE, active ? 2000 : 1));
      if (mayBeInUse(held, pods.get(held.id) ?? [], active)) {
        complete = false;
        continue;
      }
    }
    await remove(context, held);
    if (live?.job?.phase === 'finished' && held.plural === 'secrets' && held.name === secretNameOf(live.job)) {
      report(context, live, 'SecretDeleted', `Deleted the Secret ${held.name}, since the job has finished`);
    }
  }
  return complete;
}

/** The garbage collector would get there too, but it can be minutes behind. An orphaned object has no owner to lose. */
function ownerIsGone({ ownerUid }: Held, live: HeldJob | undefined): boolean {
  return ownerUid !== undefined && ownerUid !== live?.uid;
}

/** After a scale-down, a replica's key waits for that replica's pod alone. Pod names start with the host's name. */
function mayBeInUse(held: Held, pods: string[], active: { id: string } | undefined): boolean {
  const suffix = replicaSecretName('', held.id);
  if (active?.id !== held.id || !held.name.endsWith(suffix)) return pods.length > 0;
  const host = held.name.slice(0, -suffix.length);
  return pods.some((pod) => `${pod.replaceAll('.', '-')}-`.startsWith(`${host}-`));
}
