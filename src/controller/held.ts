import type { V1ObjectMeta, V1Secret, V1Service } from '@kubernetes/client-node';
import { jobKey, readJob, type Job, type JobRef } from '../jobs/job.js';
import type { JobObject, Kind } from '../jobs/kind.js';
import { kindById } from '../jobs/kinds.js';
import { ID_LABEL, KIND_LABEL, NAME_LABEL } from '../jobs/labels.js';
import { Refusal } from '../jobs/refusal.js';
import { isChild, isServed } from '../plan/admit-job.js';
import { KEY_MATERIAL, digestOf, type Files } from '../plan/keys.js';
import { MANAGED_BY } from '../plan/owned.js';
import { SECRET_ANNOTATIONS, isOwnFile, type PlannedSecret } from '../plan/secrets.js';

/** What the caches keep of a job. With neither `job` nor `refusal`, jobssh does not serve it. */
export interface HeldJob extends JobRef {
  uid: string;
  deleting: boolean;
  job?: Job;
  refusal?: string;
  /** When the watch delivered the new job; unset for one that a list found. */
  arrivedAt?: number;
}

/** What the caches keep of a Secret or Service. */
export interface Held {
  plural: 'secrets' | 'services';
  namespace: string;
  name: string;
  uid: string;
  resourceVersion: string;
  /** The key of the job that jobssh made it for; unset if it is someone else's. */
  owner?: string;
  id: string;
  /** Unset once it is orphaned. */
  ownerUid?: string;
  /** Of all that jobssh sets in it. */
  digest: string;
  /** A Secret's key material, unless it is not what jobssh wrote. */
  keys?: Files;
  /** For a key with a lifetime. */
  expires?: string;
}

export function holdJob(kind: Kind, object: JobObject): HeldJob {
  const { namespace = '', name = '', uid = '', deletionTimestamp } = object.metadata ?? {};
  const held = { kind, namespace, name, uid, deleting: deletionTimestamp !== undefined };
  try {
    return isServed(kind, object) && !isChild(kind, object) ? { ...held, job: readJob(kind, object).job } : held;
  } catch (error) {
    if (error instanceof Refusal) return { ...held, refusal: error.message };
    throw error;
  }
}

function hold(plural: Held['plural'], metadata: V1ObjectMeta | undefined, digest: string): Held {
  const { namespace = '', name = '', uid = '', resourceVersion = '', labels = {}, ownerReferences } = metadata ?? {};
  const [kind, jobName, id] = [kindById(labels[KIND_LABEL]), labels[NAME_LABEL], labels[ID_LABEL]];
  const ownerUid = ownerReferences?.find((each) => each.name === jobName && each.kind === kind?.kind)?.uid;
  const owner = kind && jobName && id ? jobKey({ kind, namespace, name: jobName }) : undefined;
  return { plural, namespace, name, uid, resourceVersion, owner, id: id ?? '', ownerUid, digest };
}

export function holdSecret({ metadata, data = {} }: V1Secret): Held {
  const own = Object.entries(data).filter(([name]) => isOwnFile(name));
  const files = Object.fromEntries(own.map(([name, text]) => [name, Buffer.from(text, 'base64').toString()]));
  const keys = Object.fromEntries(Object.entries(files).filter(([name]) => KEY_MATERIAL.includes(name)));
  const intact = digestOf(keys) === metadata?.annotations?.[SECRET_ANNOTATIONS.keysDigest];
  const held = hold('secrets', metadata, secretDigest({ metadata: { ...metadata, name: '' }, files }));
  return { ...held, keys: intact ? keys : undefined, expires: metadata?.annotations?.[SECRET_ANNOTATIONS.expires] };
}

export function holdService(service: V1Service): Held {
  return hold('services', service.metadata, serviceDigest(service));
}

function managedBy(metadata: V1ObjectMeta | undefined): string {
  return Object.keys(MANAGED_BY).map((label) => metadata?.labels?.[label])[0] ?? '';
}

export function secretDigest({ metadata, files }: PlannedSecret): string {
  const annotations = Object.values(SECRET_ANNOTATIONS).map((name) => metadata.annotations?.[name]);
  return digestOf({ ...files, '': JSON.stringify([managedBy(metadata), annotations]) });
}

export function serviceDigest({ metadata, spec }: V1Service): string {
  return digestOf({ '': JSON.stringify([managedBy(metadata), spec?.selector, spec?.publishNotReadyAddresses]) });
}
