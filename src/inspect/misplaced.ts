import { ON_TEMPLATE } from '../jobs/carriers.js';
import type { JobObject, Kind } from '../jobs/kind.js';
import { PREFIX } from '../jobs/labels.js';
import { Refusal, quote } from '../jobs/refusal.js';
import { annotationFor, ownAnnotations } from '../jobs/settings.js';
import { templateAt } from '../plan/admit-job.js';
import type { Problem } from './problems.js';

export function isAnnotated(object: JobObject | undefined): boolean {
  return Object.keys(ownAnnotations(object?.metadata?.annotations)).length > 0;
}

/** Where the author meant to enable jobssh and missed. The chart's warning policy knows the same three mistakes. */
export function misplacedIn(kind: Kind, object: JobObject): Problem | undefined {
  if (templatesOf(kind, object).some(isAnnotated)) return ON_TEMPLATE;
  const { labels, annotations } = object.metadata ?? {};
  const enabled = annotationFor('enabled');
  if (labels?.[enabled] !== undefined)
    return { problem: `${enabled} has no effect as a label`, fix: 'make it an annotation' };
  const stray = Object.keys(annotations ?? {}).find((name) => /^jobssh/i.test(name) && !name.startsWith(PREFIX));
  return stray === undefined
    ? undefined
    : { problem: `the annotation ${quote(stray)} has no effect`, fix: `start its name with exactly ${PREFIX}` };
}

function templatesOf(kind: Kind, object: JobObject): JobObject[] {
  try {
    return kind.read(object, '').tasks.map(({ path }) => templateAt(object, path) as JobObject);
  } catch (error) {
    if (error instanceof Refusal) return [];
    throw error;
  }
}
