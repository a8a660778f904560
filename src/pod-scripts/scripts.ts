import { readdirSync, readFileSync } from 'node:fs';

/** Every `NAME.sh` beside this file is a script. What is in `parts` is only ever joined into one of them. */
export const SCRIPT_NAMES = readdirSync(new URL('.', import.meta.url))
  .filter((file) => file.endsWith('.sh'))
  .map((file) => file.slice(0, -'.sh'.length))
  .sort();

function read(file: string): string {
  return readFileSync(new URL(file, import.meta.url), 'utf8');
}

/** A script with its parts in place. Only its opening comment stays, which is its usage. */
function joined(name: string): string {
  const [, header = '', body = ''] = /^((?:#.*\n)*)([^]*)$/.exec(read(`./${name}.sh`)) ?? [];
  const whole = body.replace(/^\. (parts\/[\w-]+\.sh)\n/gm, (_line, part: string) => read(`./${part}`));
  return header + whole.replace(/^ *(#.*)?\n/gm, '');
}

/** This release's shell scripts, by their names in the pod. */
export const SCRIPTS: Record<string, string> = Object.fromEntries(SCRIPT_NAMES.map((name) => [name, joined(name)]));
