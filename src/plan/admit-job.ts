import { isDeepStrictEqual } from 'node:util';
import type { V1PodTemplateSpec } from '@kubernetes/client-node';
import { countHosts } from '../jobs/hosts.js';
import { countReplicas, nameOf, readJob, type Job } from '../jobs/job.js';
import type { JobObject, JobSpec, Kind } from '../jobs/kind.js';
import { DEFAULTS_ANNOTATION, KIND_LABEL } from '../jobs/labels.js';
import { obstaclesIn } from '../jobs/obstacles.js';
import { Refusal, sentenceOf } from '../jobs/refusal.js';
import {
  SETTING_KEYS,
  annotationFor,
  isEnabled,
  ownAnnotations,
  readAnnotations,
  type Annotations,
} from '../jobs/settings.js';
import type { ClusterSettings } from './cluster-settings.js';
import { portsPerTask } from './peers.js';
import { jobSecret } from './secrets.js';

export interface JobDecision {
  /** The job as it should be stored. */
  object: JobObject;
  /** Set when jobssh starts to serve the job, so that the names and the key that it needs can be checked. */
  newlyServed?: Job;
  warnings: string[];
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

/** Decides on a created or updated job, and throws a Refusal for one that must not be stored. Idempotent. */
export function admitJob(
  kind: Kind,
  given: JobObject,
  old: JobObject | undefined,
  cluster: ClusterSettings,
): JobDecision {
  const unchanged = { object: given, warnings: [] };
  if (isChild(kind, given)) return unchanged;
  const annotations = ownAnnotations(given.metadata?.annotations);
  const before = ownAnnotations(old?.metadata?.annotations);
  readAnnotations(Object.fromEntries(Object.entries(annotations).filter(([name, value]) => before[name] !== value)));

  const wasServed = isServed(kind, old);
  const frozen = old !== undefined && !kind.longLived && kind.read(old, nameOf(old)).phase !== 'waiting';
  if (!isEnabled(annotations)) {
    if (wasServed && frozen)
      throw new Refusal(`jobssh cannot be turned off for a ${kind.kind} that has started`, AGAIN);
    const idle = !(annotationFor('enabled') in annotations) && Object.keys(annotations).length > 0;
    const warnings = idle ? ['its annotations have no effect without jobssh.dev/enabled: "true"'] : [];
    return { object: frozen ? given : marked(kind, given, undefined), warnings };
  }
  if (old && !wasServed) {
    if (frozen && !isEnabled(before)) {
      throw new Refusal(
        `jobssh cannot be enabled on a ${kind.kind} that already runs, since its pods cannot change`,
        AGAIN,
      );
    }
    // An update by a controller must go through, also for a job that was annotated before jobssh was there.
    if (frozen)
      return { object: given, warnings: [`this ${kind.kind} was made without jobssh and has no keys; ${AGAIN}`] };
  }

  const recorded = wasServed ? old?.metadata?.annotations?.[DEFAULTS_ANNOTATION] : defaultsText(cluster);
  const object = marked(kind, given, { defaults: recorded });
  const { job, spec } = readJob(kind, object);
  checkPorts(job);
  checkSecretSize(job, cluster);
  if (old && wasServed) {
    checkChange(readJob(kind, old).job, job);
    return { object, warnings: [] };
  }
  if (cluster.fips && job.settings.keyType === 'ed25519' && !job.settings.privateKeySecret) {
    throw new Refusal("jobssh.dev/key-type is ed25519, which this cluster's FIPS setting refuses", 'use rsa or ecdsa');
  }
  return { object, newlyServed: job, warnings: warningsFor(job, spec, annotations) };
}

const AGAIN = 'delete it and create it again';

function defaultsText({ defaults }: ClusterSettings): string | undefined {
  return Object.keys(defaults).length > 0 ? JSON.stringify(defaults) : undefined;
}

/** A copy with jobssh's marks on the job and its templates, or with none. */
function marked(kind: Kind, given: JobObject, marks: { defaults?: string } | undefined): JobObject {
  const object = structuredClone(given);
  const set = (holder: JobObject, field: 'labels' | 'annotations', name: string, value: string | undefined): void => {
    if (value === undefined) delete holder.metadata?.[field]?.[name];
    else ((holder.metadata ??= {})[field] ??= {})[name] = value;
  };
  set(object, 'annotations', DEFAULTS_ANNOTATION, marks?.defaults);
  if (!marks && given.metadata?.labels?.[KIND_LABEL] === undefined) return object;
  const templates = kind.read(object, nameOf(object)).tasks.map(({ path }) => templateAt(object, path));
  for (const holder of [object, ...templates]) set(holder as JobObject, 'labels', KIND_LABEL, marks && kind.id);
  return object;
}

/** The whole template, where an adapter's result holds only the fields that it reads. */
export function templateAt(object: JobObject, path: (string | number)[]): V1PodTemplateSpec {
  return path.reduce<unknown>((node, step) => (node as Record<string, unknown>)[step], object) as V1PodTemplateSpec;
}

function checkPorts(job: Job): void {
  const crowded = job.settings.port === 'auto' && job.tasks.find((task) => countHosts(task.hosts) > portsPerTask(job));
  if (!crowded) return;
  throw new Refusal(
    `with port: auto, each of this job's tasks can have ${portsPerTask(job)} replicas`,
    `shrink task ${crowded.name}`,
  );
}

/** A Secret's 1 MiB, less room for the largest keys. */
const MAX_DERIVED_BYTES = (1024 - 32) * 1024;

/** Each limit alone leaves room, but many tasks with long names can add up. */
function checkSecretSize(job: Job, cluster: ClusterSettings): void {
  // A small job is far from it, and need not wait for its files to be made twice.
  if (job.tasks.length <= 8 && countReplicas(job) <= 256) return;
  const { files } = jobSecret(job, job.uid, {}, undefined, cluster);
  if (Object.values(files).reduce((sum, text) => sum + text.length, 0) <= MAX_DERIVED_BYTES) return;
  throw new Refusal("the job's host lists do not fit a Secret's 1 MiB", 'shorten its names, or split the job');
}

/** Running pods follow only what is in the live volume. A group's hostfile is fixed when its pod is made. */
function checkChange(before: Job, after: Job): void {
  const live = ['waitTimeout', ...(after.groups ? [] : ['slots', 'hostfileTasks'])];
  if (before.settings.keyLifetime && after.settings.keyLifetime) live.push('keyLifetime');
  const fixed = SETTING_KEYS.find(
    (key) => !live.includes(key) && !isDeepStrictEqual(before.settings[key], after.settings[key]),
  );
  if (fixed) {
    throw new Refusal(
      `${annotationFor(fixed)} cannot change, since running pods could not follow`,
      'keep it, or delete the job and create it again',
    );
  }
}

function warningsFor(job: Job, spec: JobSpec, annotations: Annotations): string[] {
  const warnings = obstaclesIn(job, spec).map(sentenceOf);
  if (job.settings.privateKeySecret && annotationFor('keyType') in annotations) {
    warnings.push('jobssh.dev/key-type has no effect with jobssh.dev/private-key-secret; remove it');
  }
  const claiming = spec.tasks.find(({ template }) => template.spec.resourceClaims?.length);
  if (claiming && job.settings.slots === undefined) {
    warnings.push(
      `task ${claiming.name} gets devices through resource claims, which jobssh cannot count; set jobssh.dev/slots to the ranks for each pod`,
    );
  }
  return warnings;
}
