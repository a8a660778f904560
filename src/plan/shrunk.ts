import type { Job } from '../jobs/job.js';

/** The job with no more replicas than `most`, which is in the order of `sizeOf`. */
export function shrunk(job: Job, most: number[]): Job {
  const tasks = job.tasks.map((task, index) => {
    const [outer, ...inner] = task.hosts?.ranges ?? [];
    if (!task.hosts || !outer) return task;
    const ranges = [{ ...outer, count: Math.min(outer.count, most[index] ?? 0) }, ...inner];
    return { ...task, hosts: { ...task.hosts, ranges } };
  });
  const groups = job.groups && { wanted: Math.min(job.groups.wanted, most[0] ?? 0, most[tasks.length] ?? 0) };
  return { ...job, tasks, groups };
}
