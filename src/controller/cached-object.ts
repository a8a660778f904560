import type { V1ObjectMeta, V1Secret } from '@kubernetes/client-node';
import { jobKey } from '../jobs/job.js';
import { kindById } from '../jobs/kinds.js';
import { ID_LABEL, KIND_LABEL, NAME_LABEL } from '../jobs/labels.js';
import { KEY_MATERIAL, digestOf, type Files } from '../plan/keys.js';
import type { OwnedType, PlannedObject } from '../plan/needs.js';
import { SECRET_ANNOTATIONS, isOwnFile } from '../plan/secrets.js';
import { objectDigest, secretDigest } from './digest.js';

/** An object of one of the owned types, as the API server gives it. */
export type StoredObject = V1Secret & PlannedObject;

/** What the caches keep of such an object. */
export interface CachedObject {
  type: OwnedType;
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

export function trimObject(type: OwnedType, object: StoredObject): CachedObject {
  const content = type === 'Secret' ? contentOf(object) : { digest: objectDigest(object) };
  return { type, ...identityOf(object.metadata), ...content };
}

function identityOf(metadata: V1ObjectMeta = {}): Omit<CachedObject, 'type' | 'digest'> {
  const { namespace = '', name = '', uid = '', resourceVersion = '', labels = {}, ownerReferences } = metadata;
  const [kind, jobName, id] = [kindById(labels[KIND_LABEL]), labels[NAME_LABEL], labels[ID_LABEL]];
  const ownerUid = ownerReferences?.find((each) => each.name === jobName && each.kind === kind?.kind)?.uid;
  const owner = kind && jobName && id ? jobKey({ kind, namespace, name: jobName }) : undefined;
  return { namespace, name, uid, resourceVersion, owner, id: id ?? '', ownerUid };
}

function contentOf({ metadata = {}, data = {} }: V1Secret): Partial<CachedObject> & { digest: string } {
  const { annotations = {} } = metadata;
  const own = Object.entries(data).filter(([name]) => isOwnFile(name));
  const files = Object.fromEntries(own.map(([name, text]) => [name, Buffer.from(text, 'base64').toString()]));
  const keys = Object.fromEntries(Object.entries(files).filter(([name]) => KEY_MATERIAL.includes(name)));
  const intact = digestOf(keys) === annotations[SECRET_ANNOTATIONS.keysDigest];
  return {
    digest: secretDigest(metadata, files),
    keys: intact ? keys : undefined,
    expires: annotations[SECRET_ANNOTATIONS.expires],
  };
}
