import { posix } from 'node:path';

/** A path in a container, as the runtime reads it: absolute, with no dots and no trailing slash. */
export function normalized(path: string): string {
  return posix.resolve('/', path);
}

export function isWithin(path: string, directory: string): boolean {
  return path === directory || path.startsWith(`${directory}/`);
}
