import type { JobRef } from '../jobs/job.js';
import { certificateIn, scheduleOf } from '../plan/keys.js';
import type { CachedObject } from './cached-object.js';
import type { Store } from './store.js';

/** When each of these Secrets' keys is due to be replaced, read from its certificate: no timer has to survive a restart. */
export function schedulesOf(secrets: CachedObject[]): (ReturnType<typeof scheduleOf> & { expires: string })[] {
  return secrets.flatMap(({ keys, expires }) => {
    const certificate = expires && keys && certificateIn(keys);
    return certificate ? [{ ...scheduleOf(certificate), expires }] : [];
  });
}

/** The earliest end among the job's keys whose replacement is late. */
export function lateKeyOf(store: Store, job: JobRef & { uid: string }, now: Date): string | undefined {
  const schedules = schedulesOf(store.ownedBy(job).filter(({ ownerUid }) => ownerUid === job.uid));
  return schedules
    .filter(({ lateAt }) => lateAt < now.getTime())
    .map(({ expires }) => expires)
    .sort()[0];
}
