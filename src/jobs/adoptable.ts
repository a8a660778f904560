// An adopted job works today with its operator's keys, and its author has asked for nothing. So what is only a warning
// for an annotated job, or less, is a reason to leave this one alone.
import { posix } from 'node:path';
import { keyFileFor } from '../ssh/keys.js';
import { HOST_KEY } from '../ssh/paths.js';
import { hasDefaultSshd } from './commands.js';
import type { Job } from './job.js';
import type { JobSpec, Kind, TaskSpec } from './kind.js';
import { commandLine } from './main-container.js';
import { OR_SERVE, dialledPort, ownSshdObstacles, shownPort, usesOurSshd } from './own-sshd.js';
import type { Problem } from './refusal.js';
import { containersOf, type Container } from './schema.js';
import { sshDirectory, type Settings } from './settings.js';

/** The same as the kind's `adoptedIf`. */
export function isAdoptable(kind: Kind, { tasks }: JobSpec): boolean {
  return kind.adoptedIf !== undefined && tasks.some((task) => task.operatorSsh);
}

/** What the spec shows that would fail with jobssh's keys in place of the operator's. `own` is what its author wrote. */
export function adoptionObstacle(job: Job, spec: JobSpec, own: Partial<Settings>): Problem | undefined {
  const { tasks, implied } = spec;
  // A cluster's default port says nothing of the port in this job's own config.
  const portIsSet = (own.port ?? implied?.port ?? shownPort(tasks, own)) !== undefined;
  return [
    ...ownSshdObstacles({ ...job, portIsSet }, tasks),
    ...otherPort(job, tasks),
    ...tasks.flatMap((task) => [
      ...unusablePath(task),
      ...usesOperatorSecret(task, spec),
      ...namesRsaKey(job, task),
      ...sshdContainers(task).flatMap((container) => [
        ...(portIsSet ? [] : mountedConfig(task, container)),
        ...(job.settings.hostKeyChecking === 'strict' ? ownHostKey(task, container) : []),
      ]),
    ]),
  ][0];
}

function otherPort({ settings }: Job, tasks: TaskSpec[]): Problem[] {
  const port = dialledPort(tasks);
  if (port === undefined || port === settings.port) return [];
  const problem = `its launcher or a probe uses port ${port}, but the job's port is ${settings.port}`;
  return [{ problem, fix: 'make the two agree' }];
}

function unusablePath({ operatorSsh }: TaskSpec): Problem[] {
  if (!operatorSsh || sshDirectory(operatorSsh.mountPath)) return [];
  return [{ problem: 'jobssh cannot put keys where its operator does', fix: 'have them go to a ~/.ssh' }];
}

/** jobssh's files take the place of the operator's own mount alone. */
function usesOperatorSecret({ name, template, operatorSsh }: TaskSpec, { operatorSecret }: JobSpec): Problem[] {
  const secrets = (template.spec.volumes ?? []).flatMap(({ secret, projected }) => [
    secret?.secretName,
    ...(projected?.sources ?? []).map((source) => source.secret?.name),
  ]);
  const mounts = containersOf(template).flatMap(({ volumeMounts }) => volumeMounts ?? []);
  if (!secrets.includes(operatorSecret) && !mounts.some((mount) => mount.name === operatorSsh?.volume)) return [];
  const problem = `task ${name} mounts the operator's Secret ${operatorSecret} itself, whose key would no longer log in`;
  return [{ problem, fix: 'remove that mount' }];
}

function namesRsaKey({ settings }: Job, { name, template }: TaskSpec): Problem[] {
  if (keyFileFor(settings.keyType) === 'id_rsa') return [];
  if (!containersOf(template).some((container) => /\bid_rsa\b/.test(commandLine(container)))) return [];
  const problem = `task ${name} names id_rsa, but the job's key type is ${settings.keyType}`;
  return [{ problem, fix: 'set jobssh.dev/key-type: rsa' }];
}

/** Those that may run the image's own sshd, be it from an entrypoint that the spec does not show. */
function sshdContainers(task: TaskSpec): Container[] {
  if (usesOurSshd(task)) return [];
  return task.template.spec.containers.filter((container) => !hasDefaultSshd(container, task.operatorSsh));
}

function mountsAny({ volumeMounts }: Container, paths: string[]): boolean {
  return volumeMounts?.some(({ mountPath }) => paths.includes(posix.resolve('/', mountPath))) ?? false;
}

function mountedConfig({ name }: TaskSpec, container: Container): Problem[] {
  if (!mountsAny(container, ['/etc/ssh/sshd_config', '/etc/ssh/sshd_config.d'])) return [];
  const problem = `task ${name} mounts a config for sshd, whose port jobssh cannot see`;
  return [{ problem, fix: `set jobssh.dev/port to it, ${OR_SERVE}` }];
}

/** sshd's -h, or the setting as an option or in a config that the command writes. */
const NAMED_HOST_KEY = /(?:\bsshd\b[^;&|\n]{0,500}? -[46Dde]*h ?|(?:\b|-o|\\n)HostKey[ =])["']?([^\s"';\\]{1,200})/gi;

/** Peers accept the job's host key, and its client key as images for mpi-operator serve it. */
function ownHostKey({ name }: TaskSpec, container: Container): Problem[] {
  const jobs = `/etc/ssh/${HOST_KEY}`;
  const named = [...commandLine(container).matchAll(NAMED_HOST_KEY)].map(([, path = '']) => path);
  const namesAnother = named.length > 0 && !named.some((path) => path === jobs || path.endsWith('/id_rsa'));
  if (!namesAnother && !mountsAny(container, ['/etc/ssh', jobs])) return [];
  const problem = `task ${name} gives sshd a host key of its own, which its peers could not verify`;
  return [{ problem, fix: `leave sshd its default host keys, ${OR_SERVE}` }];
}
