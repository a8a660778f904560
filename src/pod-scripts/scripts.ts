import { readFileSync } from 'node:fs';

/**
 * A running pod's volume lists its files by name and gets each new version of them. So no name may leave this list,
 * and a script may need no file that the first pods to have that script lack.
 */
export const SCRIPT_NAMES = [
  ...['serve', 'wait', 'check', 'prepare', 'before-login'],
  ...['run', 'each', 'discover', 'is-peer'],
];

function read(file: string): string {
  return readFileSync(new URL(file, import.meta.url), 'utf8');
}

/** One file that needs no other. Only its opening comment stays, since every job's Secret carries it. */
function joined(name: string): string {
  const [, header = '', body = ''] = /^((?:#.*\n)*)([^]*)$/.exec(read(`./${name}.sh`)) ?? [];
  const whole = body.replace(/^\. (parts\/[\w-]+\.sh)\n/gm, (_line, part: string) => read(`./${part}`));
  return header + whole.replace(/^ *(#.*)?\n/gm, '');
}

/** The shell scripts that every job's Secret carries, by their names in the pod. */
export const SCRIPTS: Record<string, string> = Object.fromEntries(SCRIPT_NAMES.map((name) => [name, joined(name)]));
