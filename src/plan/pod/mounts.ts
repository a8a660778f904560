import { posix } from 'node:path';
import type { V1Container, V1PodSpec, V1VolumeMount } from '@kubernetes/client-node';
import { DEFAULT_SETTINGS } from '../../jobs/settings.js';
import { HOST_KEY, ISSUED_DIR, KEYS_DIR, LIVE_DIR } from '../../ssh/paths.js';
import { TOOLKIT_MOUNT } from './init-containers.js';
import { isCovered, isWithin, mountPointsOf, normalized } from './paths.js';
import { placedFiles } from './places.js';
import { hasReadOnlyRoot, isNonRoot, needsCopies, needsPasswdByPath } from './prepare.js';
import { VOLUMES, clientKeyFiles, fixedFile, preparedFile } from './volumes.js';
import type { PodPlan } from './plan.js';

const CLIENT_DROP_IN = '/etc/ssh/ssh_config.d/00-jobssh.conf';
const SERVER_DROP_IN = '/etc/ssh/sshd_config.d/00-jobssh.conf';
const TOOLKIT_PROGRAMS = ['ssh', 'scp', 'sftp', 'ssh-keygen', 'pdsh', 'rsync'];

/** Mounts that make sense only together: if the author's own mounts are in the way of one, all are left out. */
type Group = V1VolumeMount[];

/**
 * The mounts for one container; `prepared` is its directory of private copies, if it has one.
 * Fixed files are mounted one by one, since a whole volume has a mode that sshd refuses. What can change is only ever
 * read from the live volume.
 */
export function mountsFor(
  spec: V1PodSpec,
  container: V1Container,
  prepared: string | undefined,
  plan: PodPlan,
): V1VolumeMount[] {
  const { settings } = plan.job;
  const theirs = (container.volumeMounts ?? []).map((mount) => ({ ...mount, mountPath: normalized(mount.mountPath) }));
  const isFree = ({ mountPath }: V1VolumeMount): boolean => !isCovered(mountPath, container);
  const groups = prepared ? preparedGroups(spec, container, prepared, plan) : plainGroups(plan);
  // A key that is replaced is copied from the live volume at each login, so the container's user must be able to read it.
  const isShared = settings.keyLifetime && prepared && needsCopies(spec, container, settings);
  return [
    { name: isShared ? VOLUMES.source : VOLUMES.files, mountPath: LIVE_DIR, readOnly: true },
    ...(settings.keyLifetime ? [{ name: VOLUMES.issued, mountPath: ISSUED_DIR, subPath: container.name }] : []),
    ...(prepared ? [preparedFile(prepared, 'keys', KEYS_DIR)] : keysDirFiles(plan)),
    ...groups.filter((group) => group.every(isFree)).flat(),
    ...privilegeSeparationDirectory(spec, container, theirs),
  ];
}

function fixedKeyFiles(plan: PodPlan): string[] {
  return plan.job.settings.keyLifetime ? [] : clientKeyFiles(plan);
}

function keysDirFiles(plan: PodPlan): V1VolumeMount[] {
  const files = [...fixedKeyFiles(plan), HOST_KEY, 'known_hosts', 'authorized_keys'];
  return files.map((file) => fixedFile(file, `${KEYS_DIR}/${file}`));
}

function plainGroups(plan: PodPlan): Group[] {
  const { sshDir } = plan.job.settings;
  return [
    fixedKeyFiles(plan).map((file) => fixedFile(file, `${sshDir}/${file}`)),
    [fixedFile('authorized_keys', `${sshDir}/authorized_keys`)],
    [fixedFile('ssh_config', `${sshDir}/config`)],
    [HOST_KEY, `${HOST_KEY}.pub`].map((file) => fixedFile(file, `/etc/ssh/${file}`)),
    [fixedFile('ssh_config', CLIENT_DROP_IN)],
    [fixedFile('sshd_drop_in', SERVER_DROP_IN)],
  ];
}

function preparedGroups(spec: V1PodSpec, container: V1Container, dir: string, plan: PodPlan): Group[] {
  const { sshDir, toolkit } = plan.job.settings;
  const nonRoot = isNonRoot(spec, container);
  const passwdByPath = toolkit && needsPasswdByPath(spec, container);
  // Root may want to edit these files or add users, which a mount would prevent. The toolkit places them where needed.
  const systemFiles = [
    ...(nonRoot ? ['/etc/ssh/ssh_config', '/etc/ssh/sshd_config'] : []),
    ...(nonRoot || !isWithin(sshDir, '/root') ? ['/etc/passwd'] : []),
  ];
  return [
    ...preparedSshDir(container, dir, plan),
    [HOST_KEY, `${HOST_KEY}.pub`].map((file) => preparedFile(dir, `keys/${file}`, `/etc/ssh/${file}`)),
    [fixedFile('ssh_config', CLIENT_DROP_IN)],
    [preparedFile(dir, 'sshd_drop_in', SERVER_DROP_IN)],
    ...(toolkit ? [[TOOLKIT_MOUNT]] : systemFiles.map((path) => [preparedFile(dir, posix.basename(path), path)])),
    passwdByPath ? [{ ...preparedFile(dir, 'passwd', '/etc/passwd'), readOnly: true }] : [],
    placedFiles(
      dir,
      filesToPlace(container, nonRoot, plan).filter((file) => !passwdByPath || file !== 'passwd'),
      plan,
    ),
  ];
}

/** As a whole directory, ~/.ssh belongs to the user and can be written to, even under a read-only root. */
function preparedSshDir(container: V1Container, dir: string, plan: PodPlan): Group[] {
  const { sshDir } = plan.job.settings;
  const whole = sshDir.endsWith('/.ssh') && !mountPointsOf(container).some((mount) => isWithin(mount, sshDir));
  const files = [clientKeyFiles(plan), ['authorized_keys'], ['config']];
  if (!whole) return files.map((group) => group.map((file) => preparedFile(dir, `ssh/${file}`, `${sshDir}/${file}`)));
  return followsUser(plan) ? [] : [[preparedFile(dir, 'ssh', sshDir)]];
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
  return isNonRoot(spec, container) || theirs.some(blocks) ? [] : [fixedFile(`${HOST_KEY}.pub`, '/run/sshd/.jobssh')];
}
