import type { V1PodTemplateSpec } from '@kubernetes/client-node';
import { isChild, isServed } from '../jobs/annotated.js';
import { recordEarlierContainers } from '../jobs/earlier-containers.js';
import { nameOf, readJob, readJobOfAnySize, type Job } from '../jobs/job.js';
import type { JobObject, Kind } from '../jobs/kind.js';
import { DEFAULTS_ANNOTATION, EARLIER_CONTAINERS_ANNOTATION, KIND_LABEL, STORE_ANNOTATION } from '../jobs/labels.js';
import { Refusal } from '../jobs/refusal.js';
import { checkRules } from '../jobs/rules.js';
import {
  annotationFor,
  isEnabled,
  ownAnnotations,
  readAnnotations,
  readKnownAnnotations,
  type Annotations,
} from '../jobs/settings.js';
import { needsStore, type StoreImage } from '../jobs/store.js';
import { agentWarnings, type JobVersion } from './agent-warnings.js';
import { checkChange } from './change.js';
import type { ClusterSettings } from './cluster-settings.js';
import { defaultPort } from './default-port.js';
import { checkPolicyAllowed } from './network-policy.js';
import { checkSize } from './size.js';
import { overlapWarnings, warningsFor } from './warnings.js';

export interface JobDecision {
  /** The job as it should be stored. */
  object: JobObject;
  /** Set when jobssh starts to serve the job, so that the names and the key that it needs can be checked. */
  newlyServed?: Job;
  warnings: string[];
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

  const previous = old && wasServed ? readIfValid(kind, old) : undefined;
  const object = marked(kind, given, recordsFor(kind, given, old, cluster));
  const { job, spec } = readJob(kind, object);
  const own = readKnownAnnotations(annotations);
  checkRules(spec, own, previous && [previous.spec, previous.own]);
  checkSize(job, cluster);
  if (job.settings.networkPolicy !== previous?.job.settings.networkPolicy) checkPolicyAllowed(job, cluster);
  if (previous) {
    checkChange(previous.job, job);
    if (kind.longLived) recordEarlierContainers(object, previous.job.tasks, job.tasks);
  }
  const ofAgent = agentWarnings({ job, spec, own }, previous);
  if (wasServed) return { object, warnings: [...ofAgent, ...overlapWarnings(kind, spec, old, given)] };
  if (cluster.fips && job.settings.keyType === 'ed25519' && !job.settings.privateKeySecret) {
    throw new Refusal("jobssh.dev/key-type is ed25519, which this cluster's FIPS setting refuses", 'use rsa or ecdsa');
  }
  return { object, newlyServed: job, warnings: [...ofAgent, ...warningsFor(job, spec, given)] };
}

const AGAIN = 'delete it and create it again';

/** A stored job can be invalid, and the update that repairs it must go through. */
function readIfValid(kind: Kind, object: JobObject): JobVersion | undefined {
  try {
    return { ...readJobOfAnySize(kind, object), own: readKnownAnnotations(object.metadata?.annotations) };
  } catch (error) {
    if (error instanceof Refusal) return undefined;
    throw error;
  }
}

/** What jobssh notes on a served job. One that arrives with its label, as from a backup, keeps the notes that it has. */
function recordsFor(
  kind: Kind,
  given: JobObject,
  old: JobObject | undefined,
  { defaults, toolkitImage, toolkitPullPolicy = 'IfNotPresent' }: ClusterSettings,
): Annotations {
  if (isServed(kind, old)) return old?.metadata?.annotations ?? {};
  const spec = kind.read(given, nameOf(given));
  const port = defaultPort(spec, ownAnnotations(given.metadata?.annotations), defaults);
  const applied = { ...defaults, ...(port && { [annotationFor('port')]: String(port) }) };
  const current: Annotations =
    Object.keys(applied).length > 0 ? { [DEFAULTS_ANNOTATION]: JSON.stringify(applied) } : {};
  const store = JSON.stringify({ image: toolkitImage, imagePullPolicy: toolkitPullPolicy } satisfies StoreImage);
  return {
    ...current,
    ...(!old && isServed(kind, given) && given.metadata?.annotations),
    ...(needsStore(spec.tasks) && { [STORE_ANNOTATION]: store }),
  };
}

/** A copy with jobssh's marks on the job and its templates, or with none. */
function marked(kind: Kind, given: JobObject, records: Annotations | undefined): JobObject {
  const object = structuredClone(given);
  const set = (holder: JobObject, field: 'labels' | 'annotations', name: string, value: string | undefined): void => {
    if (value === undefined) delete holder.metadata?.[field]?.[name];
    else ((holder.metadata ??= {})[field] ??= {})[name] = value;
  };
  for (const name of [DEFAULTS_ANNOTATION, EARLIER_CONTAINERS_ANNOTATION, STORE_ANNOTATION])
    set(object, 'annotations', name, records?.[name]);
  if (!records && given.metadata?.labels?.[KIND_LABEL] === undefined) return object;
  const templates = kind.read(object, nameOf(object)).tasks.map(({ path }) => templateAt(object, path));
  for (const holder of [object, ...templates]) set(holder as JobObject, 'labels', KIND_LABEL, records && kind.id);
  return object;
}

/** The whole template, where an adapter's result holds only the fields that it reads. */
export function templateAt(object: JobObject, path: (string | number)[]): V1PodTemplateSpec {
  return path.reduce<unknown>((node, step) => (node as Record<string, unknown>)[step], object) as V1PodTemplateSpec;
}
