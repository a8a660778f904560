import type { Job } from '../../jobs/job.js';
import type { Replica } from '../../jobs/kind.js';
import type { KeyFile } from '../../ssh/keys.js';
import type { ClusterSettings } from '../cluster-settings.js';

/** All that decides how one pod is changed. */
export interface PodPlan {
  job: Job;
  id: string;
  keyFile: KeyFile;
  replica: Replica;
  cluster: ClusterSettings;
}
