import type { Job, JobRef } from '../jobs/job.js';
import { neededObjects } from '../plan/needs.js';
import { replicaSecretName, secretNameOf } from '../plan/owned.js';
import { report, type Context } from './context.js';
import type { CachedJob } from './cached-job.js';
import type { CachedObject } from './cached-object.js';
import { LIVE, podNames } from './pods.js';
import { remove } from './write.js';

function isNeeded(job: Job, id: string): (object: CachedObject) => boolean {
  const needed = new Set(neededObjects(job, id).map(({ type, name }) => `${type}/${name}`));
  return ({ type, name }) => needed.has(`${type}/${name}`);
}

/**
 * Deletes what was made for this job, or for an earlier one of its name, and is no longer needed. `active` is set
 * while the job is served. Returns false if something has to wait for pods to end.
 */
export async function cleanUp(context: Context, ref: JobRef, active?: { job: Job; id: string }): Promise<boolean> {
  const needed = active ? isNeeded(active.job, active.id) : () => false;
  const surplus = context.store.ownedBy(ref).filter((object) => !needed(object));
  if (surplus.length === 0) return true;

  // The pod webhook can make a Secret before this replica's watch shows the job, so the API server has the last word.
  const live = await context.store.liveJob(ref);
  if (live?.deleting || live?.refusal) return true;
  if (live?.job && live.job.phase !== 'finished' && JSON.stringify(live.job) !== JSON.stringify(active?.job))
    return false;

  const pods = new Map<string, string[]>();
  let complete = true;
  for (const object of surplus) {
    if (!ownerIsGone(object, live)) {
      if (!pods.has(object.id))
        pods.set(object.id, await podNames(context, ref.namespace, object.id, LIVE, active ? 2000 : 1));
      if (mayBeInUse(object, pods.get(object.id) ?? [], active)) {
        complete = false;
        continue;
      }
    }
    await remove(context, object);
    if (live?.job?.phase === 'finished' && object.type === 'Secret' && object.name === secretNameOf(live.job)) {
      report(context, live, 'SecretDeleted', `Deleted the Secret ${object.name}, since the job has finished`);
    }
  }
  return complete;
}

/** The garbage collector would get there too, but it can be minutes behind. An orphaned object has no owner to lose. */
function ownerIsGone({ ownerUid }: CachedObject, live: CachedJob | undefined): boolean {
  return ownerUid !== undefined && ownerUid !== live?.uid;
}

/** After a scale-down, a replica's key waits for that replica's pod alone. Pod names start with the host's name. */
function mayBeInUse(object: CachedObject, pods: string[], active: { id: string } | undefined): boolean {
  const suffix = replicaSecretName('', object.id);
  if (active?.id !== object.id || !object.name.endsWith(suffix)) return pods.length > 0;
  const host = object.name.slice(0, -suffix.length);
  return pods.some((pod) => `${pod.replaceAll('.', '-')}-`.startsWith(`${host}-`));
}
