import { readFileSync } from 'node:fs';

export const SCRIPT_NAMES = ['serve', 'wait', 'check', 'prepare', 'before-login'] as const;

/** The shell scripts that every job's Secret carries, by their names in the pod. */
export const SCRIPTS: Record<string, string> = Object.fromEntries(
  SCRIPT_NAMES.map((name) => [name, readFileSync(new URL(`./${name}.sh`, import.meta.url), 'utf8')]),
);
