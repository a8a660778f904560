import { countHosts, lastHost, listHosts, type Range } from '../jobs/hosts.js';
import { usesHostNetwork, type Job, type Task } from '../jobs/job.js';
import { launcherFor, type Launcher } from '../ssh/launchers.js';
import { namedTasks } from './peers.js';

function runsRanks({ settings }: Job, { name, preparatory }: Task): boolean {
  return settings.hostfileTasks?.includes(name) ?? !(preparatory || /^(launcher|mpimaster)$/.test(name));
}

function slotsOf({ settings }: Job, { accelerators }: Task): number {
  return settings.slots ?? Math.min(accelerators || 1, 9999);
}

function fewestSlots(job: Job): number {
  const slots = job.tasks.filter((task) => runsRanks(job, task)).map((task) => slotsOf(job, task));
  return slots.length > 0 ? Math.min(...slots) : 1;
}

/** The launcher's variables for this job, in their groups. */
export function launcherVariables(job: Job): Launcher['variables'] {
  const { variables, onHostNetwork, slotsVariable } = launcherFor(job.settings.launcher);
  return [
    ...variables,
    ...(onHostNetwork && usesHostNetwork(job) ? [onHostNetwork] : []),
    ...(slotsVariable ? [{ [slotsVariable]: String(fewestSlots(job)) }] : []),
  ];
}

function render(job: Job, narrow: (ranges: Range[]) => Range[]): string {
  const { line } = launcherFor(job.settings.launcher);
  return namedTasks(job)
    .filter((task) => runsRanks(job, task))
    .flatMap((task) => {
      const { hosts } = task;
      const slots = slotsOf(job, task);
      return listHosts({ ...hosts, ranges: narrow(hosts.ranges) }).map((host) => `${line(host, slots)}\n`);
    })
    .join('');
}

/** Short names: they are what MPI compares with a pod's own host name, and 10,000 of them fit a Secret. */
export function jobHostfile(job: Job): string {
  const { groups } = job;
  // Surge groups exist only during a rolling update.
  return render(job, (ranges) =>
    ranges.map((range, i) => (groups && i === 0 ? { ...range, count: groups.wanted } : range)),
  );
}

export function groupHostfile(job: Job, group: number, size: number | undefined): string {
  return render(job, ([, ...workers]) => [
    { start: group, count: 1 },
    ...workers.map((range) => (size === undefined ? range : { ...range, count: Math.max(size - 1, 0) })),
  ]);
}

/** A hostfile's names, one a line. */
export function namesIn(hostfile: string): string {
  return hostfile.replace(/[ :].*/g, '');
}

/** Twice this, with the slots and a Secret's other files, is still under 1 MiB. */
const MAX_NAME_BYTES = 300 * 1024;

export function hasManyHosts(job: Job): boolean {
  const sizes = namedTasks(job).map(({ hosts }) => countHosts(hosts) * (lastHost(hosts).length + 1));
  return !job.groups && sizes.reduce((sum, size) => sum + size, 0) > MAX_NAME_BYTES;
}
