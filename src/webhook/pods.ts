import { setTimeout as sleep } from 'node:timers/promises';
import type { V1Pod } from '@kubernetes/client-node';
import { checkNotTaken } from '../controller/claim.js';
import type { Context } from '../controller/context.js';
import type { CachedJob } from '../controller/cached-job.js';
import type { CachedObject } from '../controller/cached-object.js';
import { idOf, provisionSecrets } from '../controller/provision.js';
import { servedAs } from '../controller/served.js';
import { hasOtherKeySettings } from '../controller/succession.js';
import { NotYet } from '../controller/write.js';
import type { Job, JobRef } from '../jobs/job.js';
import type { Replica } from '../jobs/kind.js';
import { kindById } from '../jobs/kinds.js';
import { ID_LABEL, KIND_LABEL } from '../jobs/labels.js';
import { isDnsName } from '../jobs/names.js';
import { ApiError, ConnectionError } from '../kube/errors.js';
import type { Files } from '../plan/keys.js';
import { secretNameOf } from '../plan/owned.js';
import { withSsh } from '../plan/pod/with-ssh.js';
import { keyFileOf } from '../plan/secrets.js';
import type { AdmissionRequest, Admitted } from './review.js';

/** The leader has keys made ahead and is probably writing the Secret at this moment. */
const WAIT_FOR_LEADER_MS = 150;
/** Well inside the webhook's time-out. */
const WAIT_FOR_SECRET_MS = 4000;

/** Finds a labelled pod's job, makes sure of that job's Secret, and adds the mounts. */
export async function handlePod(context: Context, request: AdmissionRequest): Promise<Admitted> {
  const pod: V1Pod = request.object;
  const without = (why: string): Admitted => ({ object: pod, warnings: [`this pod gets no keys: ${why}`] });
  const kind = kindById(pod.metadata?.labels?.[KIND_LABEL]);
  const parent = kind && context.store.kinds.includes(kind) ? kind.jobOf(pod) : undefined;
  // A pod from a backup has its mounts already, and its job may come later.
  if (!parent && pod.metadata?.labels?.[ID_LABEL]) return { object: pod };
  // Anyone can write an owner's name, and the API server reads an escaped slash in a path as a slash.
  if (!kind || !parent || !isDnsName(parent.name)) return without('it belongs to no job that jobssh serves');

  const found = await findJob(context, { kind, namespace: request.namespace, name: parent.name }, parent.uid, pod);
  // It must not get the keys of a later job of the same name, and the garbage collector is about to remove it.
  if (!found || (parent.uid && found.uid !== parent.uid)) return without(`its ${kind.kind} no longer exists`);
  if (found.refusal) throw found.refusal;
  if (!found.job) return without(`its ${kind.kind} does not have jobssh enabled`);
  const { job, excess } = servedAs(context, found.job);
  const replica = kind.replicaOf(pod, job.tasks);
  if (!replica || (replica.task.hosts && !replica.numbers)) return without(`it is no replica of its ${kind.kind}`);
  if (excess && !isInRange(replica)) throw excess;

  let keys = secretOf(context, job)?.keys;
  if (!keys && (found.deleting || job.phase === 'finished')) return without(`its ${kind.kind} has ended`);
  if (!keys && !request.dryRun) keys = await awaitKeys(context, job);
  const plan = { job, id: idOf(context, job), keyFile: keyFileOf(job, keys), replica, cluster: context.cluster };
  return { object: withSsh(pod, plan) };
}

/** The cache is trusted only if it shows the very job that the pod names, with room for this replica. */
async function findJob(
  { store }: Context,
  ref: JobRef,
  uid: string | undefined,
  pod: V1Pod,
): Promise<CachedJob | undefined> {
  const cached = store.job(ref);
  const fits = cached?.job && cached.uid === uid && isInRange(ref.kind.replicaOf(pod, cached.job.tasks));
  return fits ? cached : store.liveJob(ref);
}

function isInRange(replica: Replica | undefined): boolean {
  const ranges = replica?.task.hosts?.ranges ?? [];
  return replica !== undefined && ranges.every(({ start, count }, i) => (replica.numbers?.[i] ?? 0) < start + count);
}

function secretOf({ store }: Context, job: Job): CachedObject | undefined {
  const found = store.owned('Secret', job.namespace, secretNameOf(job));
  return isUsable(job, found) ? found : undefined;
}

function isUsable(job: Job, secret: CachedObject | undefined): boolean {
  return secret?.ownerUid === job.uid && secret.owner !== undefined && !hasOtherKeySettings(job, secret);
}

/** Undefined if the Secret is not there yet and the pod can safely wait for it. */
async function awaitKeys(context: Context, job: Job): Promise<Files | undefined> {
  for (let waited = 0; waited < WAIT_FOR_LEADER_MS; waited += 5) {
    await sleep(5);
    const keys = secretOf(context, job)?.keys;
    if (keys) return keys;
  }
  try {
    const patience = sleep(WAIT_FOR_SECRET_MS, undefined, { ref: false });
    const provisioned = await Promise.race([provisionSecrets(context, job, true), patience]);
    if (provisioned) return provisioned.keys;
  } catch (error) {
    if (!(error instanceof ApiError || error instanceof ConnectionError || error instanceof NotYet)) throw error;
  }
  // Volcano ends a job whose pods are refused for long. If the name is free, as under a full quota, the kubelet waits.
  const holder = await context.store.liveOwned('Secret', job.namespace, secretNameOf(job));
  checkNotTaken(job, holder);
  if (holder?.keys && isUsable(job, holder)) return holder.keys;
  if (holder || job.settings.privateKeySecret) throw new Error(`the Secret ${secretNameOf(job)} is not ready`);
  return undefined;
}
