import type { V1VolumeMount } from '@kubernetes/client-node';
import { VOLUMES } from './volumes.js';

const PLACES_DIR = '/etc/jobssh-places';

/**
 * Mounts prepared files where `prepare` finds that they belong, which can depend on the image. It makes each name here
 * a link to that path, and the runtime follows the link. A file with no link lands in this directory and has no effect.
 */
export function placedFiles(prepared: string, files: string[]): V1VolumeMount[] {
  if (files.length === 0) return [];
  const mounts = files.map((file) => ({
    name: VOLUMES.prepared,
    mountPath: `${PLACES_DIR}/${file.replace('bin/', '')}`,
    subPath: `${prepared}/${file}`,
    // They belong to the container's user, who could otherwise write itself a way to root.
    ...(['passwd', 'shadow'].includes(file) && { readOnly: true }),
  }));
  return [{ name: VOLUMES.prepared, mountPath: PLACES_DIR, subPath: `${prepared}/places` }, ...mounts];
}
