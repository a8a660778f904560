import { deadlocksIn } from './deadlocks.js';
import { usesHostNetwork, type Job } from './job.js';
import type { JobSpec } from './kind.js';
import { ownSshdObstacles, shownPort } from './own-sshd.js';
import type { Problem } from './refusal.js';

/** What in a job's spec is likely to make logins fail. kubectl apply warns of it, and doctor repeats it. */
export function obstaclesIn(job: Job, { tasks, warnings = [] }: JobSpec): Problem[] {
  const obstacles = [...warnings, ...ownSshdObstacles(job, tasks), ...deadlocksIn(job, tasks)];
  if (job.settings.port === 22 && usesHostNetwork(job)) {
    obstacles.push({
      problem: "with hostNetwork, port 22 is the node's own sshd",
      fix: hostNetworkFix(job, tasks),
      code: 'host-network-port',
    });
  }
  if (job.settings.networkPolicy !== 'none' && usesHostNetwork(job)) {
    obstacles.push({
      problem: 'a NetworkPolicy does not select pods with hostNetwork, so it neither protects them nor lets them in',
      fix: 'remove hostNetwork or jobssh.dev/network-policy',
      code: 'host-network-policy',
    });
  }
  if (tasks.some(({ template }) => template.spec.dnsPolicy === 'Default')) {
    obstacles.push({
      problem: "with dnsPolicy: Default, a pod cannot resolve its peers' names",
      fix: 'remove it',
      code: 'dns-policy',
    });
  }
  return obstacles;
}

/** `auto` needs stable names, and would leave out an sshd whose command names its port. */
function hostNetworkFix({ settings }: Job, tasks: JobSpec['tasks']): string {
  const shown = shownPort(tasks, settings);
  if (shown === 22) return 'give your sshd another port, and set jobssh.dev/port to it';
  const isAuto = shown === undefined && tasks.every(({ hosts }) => hosts);
  return `set jobssh.dev/port: ${isAuto ? 'auto' : `"${shown ?? 2222}"`}`;
}
