import type { V1Service } from '@kubernetes/client-node';
import type { Job } from '../jobs/job.js';
import { ID_LABEL } from '../jobs/labels.js';
import { serviceNameFor } from '../jobs/names.js';
import { ownedMetadata } from './owned.js';

/** Whether the job needs a Service follows from its spec. Looking for one would race the job's operator. */
export function neededServiceName(job: Job): string | undefined {
  return job.tasks.some((task) => task.hosts && task.dns.by === 'jobssh') ? serviceNameFor(job.name) : undefined;
}

export function jobService(job: Job, id: string): V1Service {
  return {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: ownedMetadata(job, id, serviceNameFor(job.name)),
    // A worker is often not ready until the launcher has reached it.
    spec: { clusterIP: 'None', selector: { [ID_LABEL]: id }, publishNotReadyAddresses: true },
  };
}
