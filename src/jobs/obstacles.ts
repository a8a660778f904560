import type { Job } from './job.js';
import type { JobSpec } from './kind.js';

/** What in a job's spec is likely to make logins fail. kubectl apply warns of it, and doctor repeats it. */
export function obstaclesIn({ settings }: Job, { tasks, warnings = [] }: JobSpec): string[] {
  const pods = tasks.map(({ template }) => template.spec);
  const obstacles = [...warnings];
  if (settings.port === 22 && pods.some((pod) => pod.hostNetwork)) {
    obstacles.push("with hostNetwork, port 22 is the node's own sshd; set jobssh.dev/port: auto");
  }
  if (pods.some((pod) => pod.dnsPolicy === 'Default')) {
    obstacles.push("with dnsPolicy: Default, a pod cannot resolve its peers' names; remove it");
  }
  return obstacles;
}
