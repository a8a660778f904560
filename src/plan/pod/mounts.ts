import { posix } from 'node:path';
import type { V1Container, V1PodSpec, V1VolumeMount } from '@kubernetes/client-node';
import { DEFAULT_SETTINGS } from '../../jobs/settings.js';
import { launcherFor } from '../../ssh/launchers.js';
import { HOST_KEY, ISSUED_DIR, KEYS_DIR, LIVE_DIR } from '../../ssh/paths.js';
import { TOOLKIT_MOUNT } from './init-containers.js';
import { isCovered, isWithin, mountPointsOf, normalized } from './paths.js';
import { placedFiles } from './places.js';
import { hasReadOnlyRoot, isNonRoot } from './prepare.js';
import { VOLUMES, clientKeyFiles } from './volumes.js';
import type { PodPlan } from './plan.js';

const CLIENT_DROP_IN = '/etc/ssh/ssh_config.d/00-jobssh.conf';
const SERVER_DROP_IN = '/etc/ssh/sshd_config.d/00-jobssh.conf';
const TOOLKIT_PROGRAMS = ['ssh', 'scp', 'sftp', 'ssh-keygen', 'pdsh'];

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
  const isFree = ({ mountPath }: V1VolumeMount): boolean => !isCovered(mountPath, container);
  const hostfilePath = launcherFor(launcher).hostfilePath;
  const groups = [
    ...(prepared ? preparedGroups(spec, container, prepared, plan) : plainGroups(plan)),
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

function preparedGroups(spec: V1PodSpec, container: V1Container, dir: string, plan: PodPlan): Group[] {
  const { sshDir, toolkit } = plan.job.settings;
  const nonRoot = isNonRoot(spec, container);
  // Root may want to edit these files or add users, which a mount would prevent. The toolkit places them where needed.
  const systemFiles = [
    ...(nonRoot ? ['/etc/ssh/ssh_config', '/etc/ssh/sshd_config'] : []),
    ...(nonRoot || !isWithin(sshDir, '/root') ? ['/etc/passwd'] : []),
  ];
  return [
    ...preparedSshDir(container, dir, plan),
    [HOST_KEY, `${HOST_KEY}.pub`].map((file) => copy(dir, `keys/${file}`, `/etc/ssh/${file}`)),
    [secretFile('config', CLIENT_DROP_IN)],
    [copy(dir, 'sshd_drop_in', SERVER_DROP_IN)],
    ...(toolkit ? [[TOOLKIT_MOUNT]] : systemFiles.map((path) => [copy(dir, posix.basename(path), path)])),
    placedFiles(dir, filesToPlace(container, nonRoot, plan)),
  ];
}

/** As a whole directory, ~/.ssh belongs to the user and can be written to, even under a read-only root. */
function preparedSshDir(container: V1Container, dir: string, plan: PodPlan): Group[] {
  const { sshDir } = plan.job.settings;
  const whole = sshDir.endsWith('/.ssh') && !mountPointsOf(container).some((mount) => isWithin(mount, sshDir));
  if (!whole) return sshDirGroups(plan, (file, path) => copy(dir, `ssh/${file}`, path));
  return followsUser(plan) ? [] : [[copy(dir, 'ssh', sshDir)]];
}

/** With the toolkit and no ssh-dir, the files go to the ~/.ssh of whichever user the image has. */
function followsUser({ job: { settings } }: PodPlan): boolean {
  return settings.toolkit && settings.sshDir === DEFAULT_SETTINGS.sshDir;
}

function filesToPlace(container: V1Container, nonRoot: boolean, plan: PodPlan): string[] {
  const { sshDir, toolkit } = plan.job.settings;
  const wanted = {
    home: sshDir.endsWith('/.ssh') && !isWithin(sshDir, '/root'),
    'user-ssh': followsUser(plan),
    shadow: !nonRoot && hasReadOnlyRoot(container),
    passwd: toolkit,
    ssh_config: toolkit || (!nonRoot && isCovered(`${sshDir}/config`, container)),
    sshd_config: toolkit,
    ...Object.fromEntries(TOOLKIT_PROGRAMS.map((program) => [`bin/${program}`, toolkit])),
  };
  return Object.entries(wanted).flatMap(([file, isWanted]) => (isWanted ? [file] : []));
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
