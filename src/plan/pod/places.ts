import type { V1VolumeMount } from '@kubernetes/client-node';
import type { PodPlan } from './plan.js';
import { preparedFile } from './volumes.js';

const PLACES_DIR = '/etc/jobssh-places';

/** Runtimes mount in order of depth, so these come after every file, and a home comes before its ~/.ssh. */
const DIRECTORIES: Record<string, string> = { home: 'then/home', 'user-ssh': 'then/last/user-ssh' };

/**
 * Mounts prepared files where `prepare` finds that they belong, which can depend on the image. It makes each name here
 * a link to that path, and the runtime follows the link. A file with no link lands in this directory and has no effect.
 * crun makes the missing directories for a link to a file, but not for one to a directory. So each directory is
 * preceded by an empty file that is placed inside it. The scripts of 0.2.0 know nothing of that.
 */
export function placedFiles(prepared: string, files: string[], { heldScripts }: PodPlan): V1VolumeMount[] {
  if (files.length === 0) return [];
  const place = (file: string, name: string): V1VolumeMount => preparedFile(prepared, file, `${PLACES_DIR}/${name}`);
  const mounts = files.flatMap((file) => {
    const directory = heldScripts ? undefined : DIRECTORIES[file];
    if (directory) return [place('empty', `in-${file}`), place(file, directory)];
    // They belong to the container's user, who could otherwise write itself a way to root.
    return { ...place(file, file.replace('bin/', '')), ...(['passwd', 'shadow'].includes(file) && { readOnly: true }) };
  });
  return [preparedFile(prepared, 'places', PLACES_DIR), ...mounts];
}
