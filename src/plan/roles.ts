import { countHosts, hostName, listHosts } from '../jobs/hosts.js';
import type { Job, Task } from '../jobs/job.js';
import { hostsOf, isCalledLauncher, runsRanks, type Group } from './hostfile.js';

/** The pod of a launcher with no stable names goes by its task's. */
export function unnamedLauncher(task: Task): string | undefined {
  return isCalledLauncher(task) ? task.name : undefined;
}

/** Tasks that are not in the hostfile, though their pods wait in `run` for the job's end. */
function unlistedTasks(job: Job): Task[] {
  return job.tasks.filter((task) => task.usesRun && !task.preparatory && !runsRanks(job, task));
}

/**
 * The host that runs `run`'s command: the first of the launcher task, else the hostfile's first. A launcher task is
 * called so, or has been left out of the hostfile and uses `run`.
 */
export function leaderOf(job: Job, group?: Group): string | undefined {
  const candidates = [
    ...job.tasks.filter(isCalledLauncher),
    ...unlistedTasks(job),
    ...job.tasks.filter((task) => runsRanks(job, task)),
  ];
  return candidates.map((task) => firstHost(job, task, group)).find((host) => host !== undefined);
}

function firstHost(job: Job, task: Task, group: Group | undefined): string | undefined {
  const hosts = hostsOf(job, task, group);
  if (!hosts) return unnamedLauncher(task);
  const numbers = hosts.ranges.map(({ start }) => start);
  return countHosts(hosts) > 0 ? hostName(hosts, numbers) : undefined;
}

/** For `run`: a line with the leader, and one with the other pods that it must tell of the job's end. */
export function rolesFile(job: Job, group?: Group): string {
  const unlisted = unlistedTasks(job).flatMap((task) => listHosts(hostsOf(job, task, group)));
  return `${leaderOf(job, group) ?? ''}\n${unlisted.join(' ')}\n`;
}
