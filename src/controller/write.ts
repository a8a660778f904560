// Every write of an owned object. Each is conditional on what was read.
import type { Job } from '../jobs/job.js';
import { hasCode } from '../kube/errors.js';
import { pathOf } from '../kube/resources.js';
import { KEY_MATERIAL, type Files } from '../plan/keys.js';
import { OWNED_TYPES, type OwnedType, type PlannedObject } from '../plan/needs.js';
import { PORTS_FILE, type PlannedSecret } from '../plan/secrets.js';
import type { CachedObject, StoredObject } from './cached-object.js';
import type { Context } from './context.js';
import { OWN_ANNOTATIONS, objectDigest, secretDigest } from './digest.js';

/** The job that the work was for is gone, ending or replaced. Its watch brings the next step. */
export class Outdated extends Error {}

/** The object went between the read and the write. */
export class Conflict extends Error {}

/** A cache can be behind, so whatever destroys or brings back keys asks the API server first. */
export async function confirmActive({ store }: Context, job: Job): Promise<void> {
  const live = await store.liveJob(job);
  if (live?.uid !== job.uid || live.deleting || live.job?.phase === 'finished') throw new Outdated('the job has ended');
}

/** What was read for one Secret. */
export interface Found {
  existing?: CachedObject;
  /** The keys that it has, or had before it was deleted or damaged. */
  kept?: Files;
}

/** `made`: with new keys, since none were known. `renewed`: with some of the known keys replaced. */
export type Outcome = 'unchanged' | 'made' | 'restored' | 'adopted' | 'renewed' | 'updated';

/** Brings a Secret to the plan, and writes nothing if it is that already. */
export async function saveSecret(
  context: Context,
  job: Job,
  found: Found,
  { metadata, files }: PlannedSecret,
): Promise<Outcome> {
  const { existing, kept } = found;
  if (isAsPlanned(job, existing, secretDigest(metadata, files))) return 'unchanged';
  // When a job is deleted, its Secret can be seen to go first.
  if (kept && !existing) await confirmActive(context, job);
  const data = Object.fromEntries(
    Object.entries(files).map(([name, text]) => [name, Buffer.from(text).toString('base64')]),
  );
  const stored = existing
    ? await patch(context, existing, { metadata, data: { ...nulls([...KEY_MATERIAL, PORTS_FILE]), ...data } })
    : await create(context, 'Secret', { metadata, type: 'Opaque', data });
  context.store.wrote('Secret', { ...stored, data });
  return outcomeOf(job, found, files);
}

/** The same for an object that is not a Secret. */
export async function saveObject(
  context: Context,
  job: Job,
  existing: CachedObject | undefined,
  planned: PlannedObject,
): Promise<Outcome> {
  if (isAsPlanned(job, existing, objectDigest(planned))) return 'unchanged';
  const type = planned.kind as OwnedType;
  const { metadata, spec } = planned;
  const change = { ...spec, selector: { ...spec?.selector, $patch: 'replace' } };
  const stored = existing
    ? await patch(context, existing, { metadata, spec: change })
    : await create(context, type, planned);
  context.store.wrote(type, { ...stored, spec });
  return existing ? 'updated' : 'made';
}

export async function remove({ api, store }: Context, object: CachedObject): Promise<void> {
  const { type, namespace, name, uid, resourceVersion } = object;
  await api.delete(pathOf(OWNED_TYPES[type], namespace, name), { uid, resourceVersion });
  store.deleted(object);
}

function isAsPlanned(job: Job, existing: CachedObject | undefined, digest: string): boolean {
  return existing?.ownerUid === job.uid && existing.digest === digest;
}

function outcomeOf(job: Job, { existing, kept }: Found, files: Files): Outcome {
  if (!kept) return 'made';
  if (!existing?.keys) return 'restored';
  if (existing.ownerUid !== job.uid) return 'adopted';
  return KEY_MATERIAL.every((name) => files[name] === kept[name]) ? 'updated' : 'renewed';
}

type Body = Pick<StoredObject, 'metadata'>;

function create<Whole extends Body>({ api }: Context, type: OwnedType, body: Whole): Promise<StoredObject> {
  return api.call('POST', pathOf(OWNED_TYPES[type], body.metadata?.namespace), { body, metadataOnly: true });
}

/** A strategic merge keeps the labels, annotations and files that others have added; null removes what is no longer ours. */
async function patch<Change extends Body>(
  { api }: Context,
  existing: CachedObject,
  change: Change,
): Promise<StoredObject> {
  const { type, namespace, name, resourceVersion } = existing;
  const annotations = { ...nulls(OWN_ANNOTATIONS), ...change.metadata?.annotations };
  const body = { ...change, metadata: { ...change.metadata, annotations, resourceVersion } };
  const options = { body, contentType: 'application/strategic-merge-patch+json', metadataOnly: true };
  try {
    return await api.call('PATCH', pathOf(OWNED_TYPES[type], namespace, name), options);
  } catch (error) {
    throw hasCode(error, 404) ? new Conflict(error.message) : error;
  }
}

function nulls(names: string[]): Record<string, null> {
  return Object.fromEntries(names.map((name) => [name, null]));
}
