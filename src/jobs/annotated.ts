import { nameOf } from './job.js';
import type { JobObject, Kind } from './kind.js';
import { KIND_LABEL, PREFIX } from './labels.js';
import { Refusal } from './refusal.js';
import { isEnabled } from './settings.js';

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

/** The controller watches the jobs that carry this label. */
export function isServed(kind: Kind, object: JobObject | undefined): boolean {
  return object?.metadata?.labels?.[KIND_LABEL] === kind.id && isEnabled(object.metadata.annotations);
}

/** An operator made this object from a template that we labelled: the parent's Secret serves its pods. */
export function isChild(kind: Kind, object: JobObject): boolean {
  if (!object.metadata?.ownerReferences?.length) return false;
  const labelOf = (holder: { metadata?: { labels?: Record<string, string> | null } | null }): string =>
    holder.metadata?.labels?.[KIND_LABEL] ?? kind.id;
  return (
    labelOf(object) !== kind.id || kind.read(object, nameOf(object)).tasks.some((t) => labelOf(t.template) !== kind.id)
  );
}
