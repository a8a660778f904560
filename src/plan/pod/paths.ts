import { posix } from 'node:path';
import type { V1Container } from '@kubernetes/client-node';

/** A path in a container, as the runtime reads it: absolute, with no dots and no trailing slash. */
export function normalized(path: string): string {
  return posix.resolve('/', path);
}

export function isWithin(path: string, directory: string): boolean {
  return path === directory || path.startsWith(`${directory}/`);
}

export function mountPointsOf({ volumeMounts = [] }: V1Container): string[] {
  return volumeMounts.map(({ mountPath }) => normalized(mountPath));
}

/** Whether one of the container's own mounts is at this path or above it. */
export function isCovered(path: string, container: V1Container): boolean {
  return mountPointsOf(container).some((mount) => isWithin(path, mount));
}
