import { readFileSync } from 'node:fs';

const [, names = ''] =
  /^LAUNCHERS='(.*)'$/m.exec(readFileSync(new URL('./parts/launchers.sh', import.meta.url), 'utf8')) ?? [];

/** The programs with which an author's command launches ranks. The pods' scripts read the same list. */
export const LAUNCHER_PROGRAMS = names.split(' ');
