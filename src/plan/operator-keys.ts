import { posix } from 'node:path';
import type { V1Container, V1PodSpec, V1VolumeMount } from '@kubernetes/client-node';
import { hasDefaultSshd } from '../jobs/commands.js';
import type { Task } from '../jobs/job.js';
import { LIVE_DIR } from '../ssh/paths.js';

/**
 * Makes room in the `chosen` containers for jobssh's keys, where the job's operator has mounted its own, and has `serve`
 * stand in for the operator's sshd. A mount of the operator's volume that the author has put elsewhere stays.
 */
export function replaceOperatorSsh(spec: V1PodSpec, chosen: V1Container[], { operatorSsh }: Task): void {
  if (!operatorSsh) return;
  const { volume, mountPath, subPath } = operatorSsh;
  const isOperators = (mount: V1VolumeMount): boolean =>
    mount.name === volume &&
    (subPath ? mount.subPath === subPath : posix.resolve('/', mount.mountPath) === posix.resolve('/', mountPath));
  for (const container of chosen) {
    container.volumeMounts &&= container.volumeMounts.filter((mount) => !isOperators(mount));
    if (hasDefaultSshd(container, operatorSsh)) serveInstead(container);
  }
  const mounts = [...spec.containers, ...(spec.initContainers ?? [])].flatMap(({ volumeMounts }) => volumeMounts ?? []);
  if (!mounts.some(({ name }) => name === volume)) spec.volumes &&= spec.volumes.filter(({ name }) => name !== volume);
}

/** Arguments with no command go through the image's entrypoint, and still do. */
function serveInstead(container: V1Container): void {
  const field = container.args?.length && !container.command?.length ? 'args' : 'command';
  delete container.args;
  container[field] = [`${LIVE_DIR}/serve`];
}
