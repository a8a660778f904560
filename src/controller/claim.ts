import { jobKey, type Job } from '../jobs/job.js';
import { Refusal } from '../jobs/refusal.js';
import { hasCode } from '../kube/errors.js';
import { pathOf } from '../kube/resources.js';
import type { Context } from './context.js';
import type { Held } from './held.js';
import { RESOURCES } from './store.js';

/** The job that the work was for is gone, ending or replaced. Its watch brings the next step. */
export class Outdated extends Error {}

/** Throws a Refusal if this object holds a name that the job needs and was not made for a job of this kind and name. */
export function checkNotTaken(job: Job, held: Held | undefined): void {
  if (!held || held.owner === jobKey(job)) return;
  const [kind, , name] = held.owner?.split('/') ?? [];
  const whose = held.owner ? `belongs to ${kind}/${name}` : 'exists and was not made by jobssh';
  throw new Refusal(
    held.plural === 'secrets'
      ? `the Secret ${held.name} ${whose}; set jobssh.dev/secret-name to another name`
      : `the Service ${held.name} ${whose}; rename the job, or give its pods a subdomain with a headless Service of your own`,
  );
}

/** A cache can be behind, so whatever destroys or brings back keys asks the API server first. */
export async function confirmActive({ store }: Context, job: Job): Promise<void> {
  const live = await store.liveJob(job);
  if (live?.uid !== job.uid || live.deleting || live.job?.phase === 'finished') throw new Outdated('the job has ended');
}

export async function remove({ api, store }: Context, held: Held): Promise<void> {
  const { plural, namespace, name, uid, resourceVersion } = held;
  await api.delete(pathOf(RESOURCES[plural], namespace, name), { uid, resourceVersion });
  store.deleted(held);
}

/** Whether the job carries on with this object: it owns it, or it is the successor to an orphaned one. */
export function continuesWith(job: Job, held: Held): boolean {
  if (held.owner !== jobKey(job)) return false;
  return held.ownerUid === undefined ? held.id === job.uid || job.kind.longLived === true : held.ownerUid === job.uid;
}

/**
 * Calls `write` with the object that holds this name for the job, or with nothing if the name is free. An earlier
 * job's object is deleted first, not reused: the garbage collector may have it queued, by its UID. Every write is
 * conditional, so a conflict means that someone else was first, and `write` is called again with what they wrote.
 */
export async function claim<Result>(
  context: Context,
  job: Job,
  plural: Held['plural'],
  name: string,
  write: (held: Held | undefined) => Promise<Result>,
): Promise<Result> {
  const { store } = context;
  let held = store.owned(plural, job.namespace, name);
  for (let attempt = 1; ; attempt++) {
    try {
      checkNotTaken(job, held);
      if (held && held.ownerUid !== job.uid) await confirmActive(context, job);
      if (held && !continuesWith(job, held)) {
        await remove(context, held);
        held = undefined;
      }
      return await write(held);
    } catch (error) {
      if (hasCode(error, 403) && error.causes.includes('NamespaceTerminating'))
        throw new Outdated('the namespace is ending');
      if (attempt === 4 || !(hasCode(error, 409) || (held && hasCode(error, 404)))) throw error;
      held = await store.liveOwned(plural, job.namespace, name);
    }
  }
}
