import { jobKey, type Job } from '../jobs/job.js';
import { Refusal } from '../jobs/refusal.js';
import { hasCode } from '../kube/errors.js';
import { OWNED_TYPES, type OwnedType } from '../plan/needs.js';
import type { CachedObject } from './cached-object.js';
import type { Context } from './context.js';
import { Conflict, Outdated, confirmActive, remove } from './write.js';

/** Where a read goes. */
export type Source = 'cache' | 'server';

/** Throws a Refusal if this object holds a name that the job needs and was not made for a job of this kind and name. */
export function checkNotTaken(job: Job, holder: CachedObject | undefined): void {
  if (!holder || holder.owner === jobKey(job)) return;
  const [kind, , name] = holder.owner?.split('/') ?? [];
  const whose = holder.owner ? `belongs to ${kind}/${name}` : 'exists and was not made by jobssh';
  throw new Refusal(`the ${holder.type} ${holder.name} ${whose}`, OWNED_TYPES[holder.type].otherName);
}

/** Whether the job carries on with this object: it owns it, or it is the successor to an orphaned one. */
export function continuesWith(job: Job, object: CachedObject): boolean {
  if (object.owner !== jobKey(job)) return false;
  if (object.ownerUid !== undefined) return object.ownerUid === job.uid;
  return object.id === job.uid || job.kind.longLived === true;
}

/**
 * The object that the job has under this name, or nothing if the name is free. An earlier job's object is deleted, not
 * reused: the garbage collector may have it queued, by its UID.
 */
export async function claim(
  context: Context,
  job: Job,
  { type, name }: { type: OwnedType; name: string },
  source: Source,
): Promise<CachedObject | undefined> {
  const { store } = context;
  const holder =
    source === 'cache' ? store.owned(type, job.namespace, name) : await store.liveOwned(type, job.namespace, name);
  checkNotTaken(job, holder);
  if (!holder || holder.ownerUid === job.uid) return holder;
  await confirmActive(context, job);
  if (continuesWith(job, holder)) return holder;
  await remove(context, holder);
  return undefined;
}

const ATTEMPTS = 6;

/** Every write is conditional, so a conflict means that someone else was first. The work then reads what they wrote. */
export async function withRetries<Result>(work: (source: Source) => Promise<Result>): Promise<Result> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await work(attempt === 1 ? 'cache' : 'server');
    } catch (error) {
      if (hasCode(error, 403) && error.causes.includes('NamespaceTerminating'))
        throw new Outdated('the namespace is ending');
      if (attempt === ATTEMPTS || !(error instanceof Conflict || hasCode(error, 409))) throw error;
    }
  }
}
