import type { V1Container, V1PodSpec, V1VolumeMount } from '@kubernetes/client-node';
import { launcherFor } from '../../ssh/launchers.js';
import { HOST_KEY, ISSUED_DIR, KEYS_DIR, LIVE_DIR } from '../../ssh/paths.js';
import { isWithin, normalized } from './paths.js';
import { isNonRoot } from './prepare.js';
import { VOLUMES, clientKeyFiles } from './volumes.js';
import type { PodPlan } from './plan.js';

const CLIENT_DROP_IN = '/etc/ssh/ssh_config.d/00-jobssh.conf';
const SERVER_DROP_IN = '/etc/ssh/sshd_config.d/00-jobssh.conf';

/** Mounts that make sense only together: if the author's own mounts are in the way of one, all are left out. */
type Group = V1VolumeMount[];

/**
 * The mounts for one container; `prepared` is its directory of private copies, if it has one.
 * Files of the Secret are mounted one by one. A subPath of a directory would go empty when the Secret changes, and the
 * whole volume has a mode that sshd refuses.
 */
export function mountsFor(
  spec: V1PodSpec,
  container: V1Container,
  prepared: string | undefined,
  plan: PodPlan,
): V1VolumeMount[] {
  const { keyLifetime, launcher } = plan.job.settings;
  const theirs = (container.volumeMounts ?? []).map((mount) => ({ ...mount, mountPath: normalized(mount.mountPath) }));
  const isFree = ({ mountPath }: V1VolumeMount): boolean =>
    !theirs.some((mount) => isWithin(mountPath, mount.mountPath));
  const hostfilePath = launcherFor(launcher).hostfilePath;
  const groups = [
    ...(prepared ? preparedGroups(spec, container, prepared, theirs, plan) : plainGroups(plan)),
    hostfilePath ? [secretFile('hostfile', hostfilePath)] : [],
  ];
  // A key that is replaced is copied from the live volume at each login, so the container's user must be able to read it.
  const live = keyLifetime && prepared ? VOLUMES.source : VOLUMES.files;
  return [
    { name: live, mountPath: LIVE_DIR, readOnly: true },
    ...(keyLifetime ? [{ name: VOLUMES.issued, mountPath: ISSUED_DIR, subPath: container.name }] : []),
    ...(prepared ? [copy(prepared, 'keys', KEYS_DIR)] : keysDirFiles(plan)),
    ...groups.filter((group) => group.every(isFree)).flat(),
    ...privilegeSeparationDirectory(spec, container, theirs),
  ];
}

function secretFile(file: string, mountPath: string): V1VolumeMount {
  return { name: VOLUMES.files, mountPath, subPath: file, readOnly: true };
}

function copy(prepared: string, file: string, mountPath: string): V1VolumeMount {
  return { name: VOLUMES.prepared, mountPath, subPath: `${prepared}/${file}` };
}

function keysDirFiles(plan: PodPlan): V1VolumeMount[] {
  const files = [...clientKeyFiles(plan), HOST_KEY, 'known_hosts', 'authorized_keys'];
  return files.map((file) => secretFile(file, `${KEYS_DIR}/${file}`));
}

function sshDirGroups(plan: PodPlan, mount: (file: string, mountPath: string) => V1VolumeMount): Group[] {
  const files = [clientKeyFiles(plan), ['authorized_keys'], ['config']];
  return files.map((group) => group.map((file) => mount(file, `${plan.job.settings.sshDir}/${file}`)));
}

function plainGroups(plan: PodPlan): Group[] {
  return [
    ...sshDirGroups(plan, secretFile),
    [HOST_KEY, `${HOST_KEY}.pub`].map((file) => secretFile(file, `/etc/ssh/${file}`)),
    [secretFile('config', CLIENT_DROP_IN)],
    [secretFile('sshd_config', SERVER_DROP_IN)],
  ];
}

function preparedGroups(
  spec: V1PodSpec,
  container: V1Container,
  dir: string,
  theirs: V1VolumeMount[],
  plan: PodPlan,
): Group[] {
  const { sshDir } = plan.job.settings;
  // As a whole directory, ~/.ssh belongs to the user and can be written to, even under a read-only root.
  const whole = sshDir.endsWith('/.ssh') && !theirs.some(({ mountPath }) => isWithin(mountPath, sshDir));
  const nonRoot = isNonRoot(spec, container);
  // Root may want to edit these files or add users, which a mount would prevent.
  const maybeNonRoot = nonRoot || !isWithin(sshDir, '/root');
  return [
    ...(whole ? [[copy(dir, 'ssh', sshDir)]] : sshDirGroups(plan, (file, path) => copy(dir, `ssh/${file}`, path))),
    [HOST_KEY, `${HOST_KEY}.pub`].map((file) => copy(dir, `keys/${file}`, `/etc/ssh/${file}`)),
    [secretFile('config', CLIENT_DROP_IN)],
    [copy(dir, 'sshd_drop_in', SERVER_DROP_IN)],
    ...(nonRoot ? ['ssh_config', 'sshd_config'].map((file) => [copy(dir, file, `/etc/ssh/${file}`)]) : []),
    ...(maybeNonRoot ? [[copy(dir, 'passwd', '/etc/passwd')]] : []),
  ];
}

/**
 * sshd as root exits without /run/sshd, and refuses the mode of any volume there. Mounting a file inside it has the
 * runtime make the directory, also under a read-only root or in an emptyDir at /run.
 */
function privilegeSeparationDirectory(
  spec: V1PodSpec,
  container: V1Container,
  theirs: V1VolumeMount[],
): V1VolumeMount[] {
  const isScratch = ({ name, readOnly }: V1VolumeMount): boolean =>
    !readOnly && spec.volumes?.find((volume) => volume.name === name)?.emptyDir !== undefined;
  const blocks = (mount: V1VolumeMount): boolean =>
    /^(\/var)?\/run\/sshd(\/|$)/.test(mount.mountPath) ||
    (/^(\/var)?\/run$/.test(mount.mountPath) && !isScratch(mount));
  return isNonRoot(spec, container) || theirs.some(blocks) ? [] : [secretFile(`${HOST_KEY}.pub`, '/run/sshd/.jobssh')];
}
