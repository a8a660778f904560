import { jobKey, type Job } from '../jobs/job.js';
import { AUTHORITY_KEY, pairFiles, pairIn, type Files } from '../plan/keys.js';
import { neededObjects, withRole, type NeedIn } from '../plan/needs.js';
import { secretNameOf } from '../plan/owned.js';
import { jobSecret, keySecret } from '../plan/secrets.js';
import type { KeyPair } from '../ssh/keys.js';
import { announce, announceLoss } from './announce.js';
import { claim, continuesWith, withRetries, type Source } from './claim.js';
import { report, type Context } from './context.js';
import { mainKeys } from './job-keys.js';
import { RUNNING, podNames } from './pods.js';
import { saveObject, saveSecret, type Found } from './write.js';

export interface Provisioned {
  id: string;
  keys: Files;
  authority?: KeyPair;
}

const underWay = new Map<string, Promise<unknown>>();

/** Makes or mends the job's Secret. The controller and the pod webhook both call it; in one process they take turns. */
export function provisionSecrets(context: Context, job: Job, urgent: boolean): Promise<Provisioned> {
  const key = jobKey(job);
  const work = (): Promise<Provisioned> => withRetries((source) => provision(context, job, urgent, source));
  const result = underWay.get(key)?.then(work, work) ?? work();
  const done = (): void => void (underWay.get(key) === result && underWay.delete(key));
  underWay.set(key, result);
  result.then(done, done);
  return result;
}

export async function provisionNetwork(context: Context, job: Job, need: NeedIn<'network'>): Promise<void> {
  const outcome = await withRetries(async (source) =>
    saveObject(context, job, await claim(context, job, need, source), need.plan()),
  );
  if (outcome === 'made') report(context, job, 'ServiceCreated', `Created the headless Service ${need.name}`);
}

/** The id on the job's pods and on all that jobssh makes for it. */
export function idOf({ store }: Context, job: Job): string {
  const main = store.owned('Secret', job.namespace, secretNameOf(job));
  if (main && continuesWith(job, main)) return main.id;
  const other =
    store.rescue.find(job, secretNameOf(job)) ?? store.ownedBy(job).find((each) => each.ownerUid === job.uid);
  return other?.id ?? job.uid;
}

export async function findSecret(context: Context, job: Job, name: string, source: Source): Promise<Found> {
  const existing = await claim(context, job, { type: 'Secret', name }, source);
  return { existing, kept: existing?.keys ?? context.store.rescue.find(job, name)?.keys };
}

/** The main Secret is written last, since a pod starts as soon as it is there. */
async function provision(context: Context, job: Job, urgent: boolean, source: Source): Promise<Provisioned> {
  const name = secretNameOf(job);
  const main = await findSecret(context, job, name, source);
  const id = main.existing?.id ?? idOf(context, job);
  const needs = neededObjects(job, id);
  const lost = !main.kept && (await hasPodsWithKeys(context, job, id, main));

  const [authorityNeed] = withRole(needs, 'authority');
  const authority = authorityNeed && (await provisionAuthority(context, job, id, authorityNeed.name, main, source));
  for (const need of withRole(needs, 'files'))
    await saveSecret(context, job, await findSecret(context, job, need.name, source), need.plan());

  const keys = await mainKeys(context, job, main.kept, authority, urgent);
  const outcome = await saveSecret(context, job, main, jobSecret(job, id, keys, authority, context.cluster));
  if (lost) announceLoss(context, job, id, name);
  else announce(context, job, name, outcome);
  return { id, keys, authority };
}

/** A pod cannot run without having mounted the Secret, so running pods mean that there were keys before. */
async function hasPodsWithKeys(context: Context, job: Job, id: string, main: Found): Promise<boolean> {
  const isNew = context.store.job(job)?.arrivedAt !== undefined && !main.existing;
  return !isNew && (await podNames(context, job.namespace, id, RUNNING, 1)).length > 0;
}

async function provisionAuthority(
  context: Context,
  job: Job,
  id: string,
  name: string,
  main: Found,
  source: Source,
): Promise<KeyPair | undefined> {
  const found = await findSecret(context, job, name, source);
  const keys = found.kept ?? pairFiles(AUTHORITY_KEY, await context.keys.take('ecdsa'));
  const outcome = await saveSecret(context, job, found, keySecret(job, id, name, keys));
  if (outcome === 'made' && main.existing) announceLoss(context, job, id, name);
  if (outcome === 'restored') announce(context, job, name, outcome);
  return pairIn(keys, AUTHORITY_KEY);
}
