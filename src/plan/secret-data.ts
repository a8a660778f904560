// The scripts are most of a small job's Secret and the same in each, so they are encoded once and never hashed.
import { SCRIPTS } from '../pod-scripts/scripts.js';
import type { Files } from './keys.js';

const base64 = (text: string): string => Buffer.from(text).toString('base64');
const SCRIPT_DATA = new Map(Object.entries(SCRIPTS).map(([name, text]) => [name, base64(text)]));

/** Files as a Secret's `data`. */
export function encoded(files: Files): Record<string, string> {
  const encode = (name: string, text: string): string =>
    (SCRIPTS[name] === text && SCRIPT_DATA.get(name)) || base64(text);
  return Object.fromEntries(Object.entries(files).map(([name, text]) => [name, encode(name, text)]));
}

/** A Secret's `data`, with a short mark in place of each script that is this release's. */
export function withScriptsAbridged(data: Record<string, string>): Record<string, string> {
  return Object.fromEntries(
    Object.entries(data).map(([name, text]) => [name, SCRIPT_DATA.get(name) === text ? '(script)' : text]),
  );
}
