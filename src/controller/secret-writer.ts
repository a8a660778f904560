import type { V1Secret } from '@kubernetes/client-node';
import type { Job } from '../jobs/job.js';
import { SECRETS, pathOf } from '../kube/resources.js';
import { KEY_MATERIAL, type Files } from '../plan/keys.js';
import { PORTS_FILE, SECRET_ANNOTATIONS, type PlannedSecret } from '../plan/secrets.js';
import { claim, confirmActive } from './claim.js';
import type { Context } from './context.js';
import { secretDigest, type Held } from './held.js';

export interface SecretRecipe {
  name: string;
  /** Given the keys that the Secret has or had, returns those to store: the same object to keep them. */
  keys: (kept: Files | undefined) => Promise<Files>;
  plan: (keys: Files) => PlannedSecret;
}

export interface Written {
  keys: Files;
  /** `made`: with new keys, since none were known. `renewed`: with some of the known keys replaced. */
  outcome: 'unchanged' | 'made' | 'restored' | 'adopted' | 'renewed' | 'updated';
}

/** Brings one of the job's Secrets to what the recipe says, and writes nothing if it is that already. */
export function ensureSecret(context: Context, job: Job, recipe: SecretRecipe): Promise<Written> {
  return claim(context, job, 'secrets', recipe.name, async (held): Promise<Written> => {
    const kept = held?.keys ?? context.store.rescued(job, recipe.name)?.keys;
    const keys = await recipe.keys(kept);
    const planned = recipe.plan(keys);
    if (held?.ownerUid === job.uid && held.digest === secretDigest(planned)) return { keys, outcome: 'unchanged' };
    // When a job is deleted, its Secret can be seen to go first.
    if (kept && !held) await confirmActive(context, job);
    context.store.wrote('secrets', await write(context, planned, held));
    if (!kept) return { keys, outcome: 'made' };
    if (!held?.keys) return { keys, outcome: 'restored' };
    return { keys, outcome: held.ownerUid !== job.uid ? 'adopted' : keys === kept ? 'updated' : 'renewed' };
  });
}

async function write({ api }: Context, { metadata, files }: PlannedSecret, held: Held | undefined): Promise<V1Secret> {
  const data = Object.fromEntries(
    Object.entries(files).map(([name, text]) => [name, Buffer.from(text).toString('base64')]),
  );
  if (!held) {
    const options = { body: { metadata, type: 'Opaque', data }, metadataOnly: true };
    return { ...(await api.call<V1Secret>('POST', pathOf(SECRETS, metadata.namespace), options)), data };
  }
  // A merge patch keeps the labels, annotations and files that others have added; null removes what is no longer ours.
  const nulls = (names: string[]): Record<string, null> => Object.fromEntries(names.map((name) => [name, null]));
  const annotations = { ...nulls(Object.values(SECRET_ANNOTATIONS)), ...metadata.annotations };
  return api.patch(pathOf(SECRETS, metadata.namespace, metadata.name), {
    metadata: { ...metadata, annotations, resourceVersion: held.resourceVersion },
    data: { ...nulls([...KEY_MATERIAL, PORTS_FILE]), ...data },
  });
}
