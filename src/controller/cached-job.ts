import { readJob, type Job, type JobRef } from '../jobs/job.js';
import type { JobObject, Kind } from '../jobs/kind.js';
import { Refusal } from '../jobs/refusal.js';
import { isChild, isServed } from '../plan/admit-job.js';

/** What the caches keep of a job. With neither `job` nor `refusal`, jobssh does not serve it. */
export interface CachedJob extends JobRef {
  uid: string;
  deleting: boolean;
  job?: Job;
  refusal?: string;
  /** When the watch delivered the new job; unset for one that a list found. */
  arrivedAt?: number;
}

export function trimJob(kind: Kind, object: JobObject): CachedJob {
  const { namespace = '', name = '', uid = '', deletionTimestamp } = object.metadata ?? {};
  const cached = { kind, namespace, name, uid, deleting: deletionTimestamp !== undefined };
  try {
    return isServed(kind, object) && !isChild(kind, object) ? { ...cached, job: readJob(kind, object).job } : cached;
  } catch (error) {
    if (error instanceof Refusal) return { ...cached, refusal: error.message };
    throw error;
  }
}
