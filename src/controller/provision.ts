import type { V1Secret, V1Service } from '@kubernetes/client-node';
import { jobKey, type Job } from '../jobs/job.js';
import { SECRETS, SERVICES, pathOf } from '../kube/resources.js';
import { authorKeyIn } from '../plan/author-key.js';
import {
  AUTHORITY_KEY,
  clientFiles,
  isCurrent,
  pairFiles,
  pairIn,
  usesCertificates,
  type Files,
} from '../plan/keys.js';
import { authoritySecretName, restartCommand, secretNameOf } from '../plan/owned.js';
import { jobSecret, keySecret, variablesSecret } from '../plan/secrets.js';
import { jobService, neededServiceName } from '../plan/service.js';
import type { KeyPair } from '../ssh/keys.js';
import { HOST_KEY } from '../ssh/paths.js';
import { claim, continuesWith } from './claim.js';
import { report, type Context } from './context.js';
import { serviceDigest } from './held.js';
import { RUNNING, podNames } from './pods.js';
import { ensureSecret, type Written } from './secret-writer.js';

export interface Provisioned {
  id: string;
  keys: Files;
  authority?: KeyPair;
}

const underWay = new Map<string, Promise<unknown>>();

/** Makes or mends the job's Secret. The controller and the pod webhook both call it; in one process they take turns. */
export function provisionSecrets(context: Context, job: Job, urgent: boolean): Promise<Provisioned> {
  const key = jobKey(job);
  const work = (): Promise<Provisioned> => provision(context, job, urgent);
  const result = underWay.get(key)?.then(work, work) ?? work();
  const done = (): void => void (underWay.get(key) === result && underWay.delete(key));
  underWay.set(key, result);
  result.then(done, done);
  return result;
}

/** The id on the job's pods, Secrets and Service. */
export function idOf({ store }: Context, job: Job): string {
  const held = store.owned('secrets', job.namespace, secretNameOf(job));
  if (held && continuesWith(job, held)) return held.id;
  return (
    store.rescued(job, secretNameOf(job))?.id ??
    store.ownedBy(job).find((each) => each.ownerUid === job.uid)?.id ??
    job.uid
  );
}

export async function fetchAuthorKey({ api, cluster }: Context, job: Job): Promise<KeyPair> {
  const secret = await api.get<V1Secret>(pathOf(SECRETS, job.namespace, job.settings.privateKeySecret));
  return authorKeyIn(job, secret && (secret.data ?? {}), cluster);
}

async function provision(context: Context, job: Job, urgent: boolean): Promise<Provisioned> {
  const id = idOf(context, job);
  const authority = usesCertificates(job) ? await ensureAuthority(context, job, id) : undefined;
  const variables = variablesSecret(job, id);
  if (variables) {
    await ensureSecret(context, job, {
      name: variables.metadata.name,
      keys: (kept) => Promise.resolve(kept ?? {}),
      plan: () => variables,
    });
  }
  let stranded: string[] = [];
  const written = await ensureSecret(context, job, {
    name: secretNameOf(job),
    keys: async (kept) => {
      // A pod cannot run without having mounted the Secret, so running pods mean that there were keys before.
      const isNew =
        context.store.job(job)?.arrivedAt !== undefined &&
        !context.store.owned('secrets', job.namespace, secretNameOf(job));
      if (!kept && !isNew) stranded = await podNames(context, job.namespace, id, RUNNING, 1);
      return jobKeys(context, job, kept, authority, urgent);
    },
    plan: (keys) => jobSecret(job, id, keys, authority, context.cluster),
  });
  announce(context, job, id, written, stranded.length > 0);
  return { id, keys: written.keys, authority };
}

async function jobKeys(
  context: Context,
  job: Job,
  kept: Files | undefined,
  authority: KeyPair | undefined,
  urgent: boolean,
): Promise<Files> {
  const { keyScope, keyType, privateKeySecret } = job.settings;
  if (
    kept &&
    (keyScope === 'replica' ? Object.keys(kept).length === 2 : isCurrent(job, kept, authority, context.now()))
  )
    return kept;
  const clientKey = (): Promise<KeyPair> =>
    privateKeySecret ? fetchAuthorKey(context, job) : context.keys.take(keyType, urgent);
  const [host, client] = await Promise.all([
    pairIn(kept ?? {}, HOST_KEY) ?? context.keys.take('ecdsa'),
    keyScope === 'job' ? clientKey() : undefined,
  ]);
  return { ...pairFiles(HOST_KEY, host), ...(client && clientFiles(job, client, authority, job.name, context.now())) };
}

async function ensureAuthority(context: Context, job: Job, id: string): Promise<KeyPair | undefined> {
  const name = authoritySecretName(job, id);
  const inUse = context.store.owned('secrets', job.namespace, secretNameOf(job))?.id === id;
  const { keys, outcome } = await ensureSecret(context, job, {
    name,
    keys: async (kept) => kept ?? pairFiles(AUTHORITY_KEY, await context.keys.take('ecdsa')),
    plan: (files) => keySecret(job, id, name, files),
  });
  if (outcome === 'made' && inUse) reportLoss(context, job, id, name);
  if (outcome === 'restored') report(context, job, 'SecretRestored', `Restored the Secret ${name} with the same keys`);
  return pairIn(keys, AUTHORITY_KEY);
}

function announce(context: Context, job: Job, id: string, { outcome }: Written, hadKeys: boolean): void {
  const name = secretNameOf(job);
  if (outcome === 'made' && hadKeys) reportLoss(context, job, id, name);
  else if (outcome === 'made') {
    report(context, job, 'SecretCreated', `Created the Secret ${name}`);
    const arrivedAt = context.store.job(job)?.arrivedAt;
    if (arrivedAt !== undefined) context.metrics.jobToSecret.observe((performance.now() - arrivedAt) / 1000);
  } else if (outcome === 'restored')
    report(context, job, 'SecretRestored', `Restored the Secret ${name} with the same keys`);
  else if (outcome === 'adopted')
    report(context, job, 'SecretAdopted', `Took over the Secret ${name}, which running pods use`);
  else if (outcome === 'updated')
    report(context, job, 'SecretUpdated', `Updated the Secret ${name}; its keys are the same`);
  else if (outcome === 'renewed') report(context, job, 'KeyRenewed', `Replaced the client key in the Secret ${name}`);
}

function reportLoss(context: Context, job: Job, id: string, secret: string): void {
  context.metrics.keysLost.inc();
  report(
    context,
    job,
    'KeysLost',
    `The keys in the Secret ${secret} were lost, and new ones were made. Running pods still hold the old ones; restart them all: ${restartCommand(job, id)}`,
  );
}

export async function provisionService(context: Context, job: Job, id: string): Promise<void> {
  const name = neededServiceName(job);
  if (!name) return;
  const { api, store } = context;
  const service = jobService(job, id);
  await claim(context, job, 'services', name, async (held) => {
    if (held?.ownerUid === job.uid && held.digest === serviceDigest(service)) return;
    if (!held) {
      store.wrote('services', await api.create<V1Service>(pathOf(SERVICES, job.namespace), service));
      return report(context, job, 'ServiceCreated', `Created the headless Service ${name}`);
    }
    // A strategic merge keeps what others added, and replaces the selector whole.
    const spec = { ...service.spec, selector: { ...service.spec?.selector, $patch: 'replace' } };
    const body = { metadata: { ...service.metadata, resourceVersion: held.resourceVersion }, spec };
    const options = { body, contentType: 'application/strategic-merge-patch+json' };
    store.wrote('services', await api.call<V1Service>('PATCH', pathOf(SERVICES, job.namespace, name), options));
  });
}
