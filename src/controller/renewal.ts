import { certificateIn, scheduleOf } from '../plan/keys.js';
import type { CachedJob } from './cached-job.js';
import type { CachedObject } from './cached-object.js';
import type { Store } from './store.js';

/** When a key is due, from its end and the job's lifetime: no timer has to survive a restart, and no certificate is parsed. */
export function dueAt(expires: string, lifetimeSeconds: number): number {
  return Date.parse(expires) - (lifetimeSeconds * 1000 * 2) / 3;
}

/** The earliest end among the job's keys whose replacement is late. */
export function lateKeyOf(store: Store, cached: CachedJob, now: Date): string | undefined {
  const lifetime = cached.job?.settings.keyLifetime ?? Infinity;
  const mayBeLate = ({ ownerUid, recognised, expires }: CachedObject): boolean =>
    ownerUid === cached.uid && recognised && expires !== undefined && dueAt(expires, lifetime) < now.getTime();
  // The lifetime may have been raised a moment ago, so the certificate has the last word.
  const isLate = ({ keys }: CachedObject): boolean => {
    const certificate = keys && certificateIn(keys);
    return certificate !== undefined && scheduleOf(certificate).lateAt < now.getTime();
  };
  const candidates = store.ownedBy(cached).filter(mayBeLate);
  return candidates.sort((a, b) => Date.parse(a.expires ?? '') - Date.parse(b.expires ?? '')).find(isLate)?.expires;
}
