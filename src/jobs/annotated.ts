import { nameOf } from './job.js';
import type { JobObject, Kind } from './kind.js';
import { PREFIX } from './labels.js';
import { Refusal } from './refusal.js';

/** Whether an object or a template has an annotation of ours. It may come unchecked from a file. */
export function isAnnotated(value: unknown): boolean {
  const annotations = (value as JobObject | null | undefined)?.metadata?.annotations;
  return Object.keys(annotations ?? {}).some((name) => name.startsWith(PREFIX));
}

export function hasAnnotatedTemplate(kind: Kind, object: JobObject): boolean {
  try {
    return kind.read(object, nameOf(object)).tasks.some(({ template }) => isAnnotated(template));
  } catch (error) {
    // A job that does not ask for jobssh is not ours to judge.
    if (error instanceof Refusal) return false;
    throw error;
  }
}
