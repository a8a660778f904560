import type { V1Job, V1PersistentVolumeClaim } from '@kubernetes/client-node';
import { NOT_TEXT, inline } from '../../inspect/problem.js';
import { findStore } from '../../inspect/store.js';
import { batchJob } from '../../jobs/batch-job.js';
import type { Api } from '../../kube/api.js';
import { hasCode } from '../../kube/errors.js';
import { PODS, pathOf, type Resource } from '../../kube/resources.js';
import { shapeOf, storeClaim, storeJob, type StorePlan } from '../../plan/store.js';
import { StoreDown } from './locate.js';
import { TryAgain } from './retry.js';

export const CLAIMS: Resource = { group: '', version: 'v1', plural: 'persistentvolumeclaims' };

const DRY_RUN = { dryRun: 'All' };
/** The codes with which a quota, a policy or a webhook refuses an object. */
const REFUSALS = [400, 403, 422];
const LIMIT_RANGE = /usage per (Container|Pod)|limit to request ratio/;

export interface Making {
  /** Called before anything is made. It may throw. */
  beforeMaking: () => Promise<void>;
  onOwnDisk: () => void;
}

/** Makes what is missing of the store's Job and its claim. */
export async function ensureStore(api: Api, plan: Omit<StorePlan, 'hasClaim'>, making: Making): Promise<void> {
  try {
    const found = await findStore(api, plan.job);
    const store = found ?? (await createStore(api, plan, making));
    const { hasClaim, size } = shapeOf(store);
    if (!hasClaim) return;
    const claim = storeClaim({ ...plan, size: found ? size : plan.size }, store.metadata?.uid);
    const present = found && (await api.get(pathOf(CLAIMS, plan.job.namespace, claim.metadata?.name)));
    if (!present) await api.create(pathOf(CLAIMS, plan.job.namespace), claim);
  } catch (error) {
    // Another submit is making it, an earlier one is being deleted, or a quota was updated by two at once.
    if (hasCode(error, 409)) throw new TryAgain(inline(error.message));
    throw hasCode(error, ...REFUSALS)
      ? new StoreDown(`the store cannot be made: ${error.wholeMessage.replace(NOT_TEXT, ' ')}`)
      : error;
  }
}

async function createStore(api: Api, plan: Omit<StorePlan, 'hasClaim'>, making: Making): Promise<V1Job> {
  const { namespace } = plan.job;
  await making.beforeMaking();
  const tried = await api.create<V1PersistentVolumeClaim>(pathOf(CLAIMS, namespace), storeClaim(plan), DRY_RUN);
  const hasClaim = Boolean(tried.spec?.storageClassName);
  const store = await api.create<V1Job>(pathOf(batchJob, namespace), await admissible(api, { ...plan, hasClaim }));
  if (!hasClaim) making.onOwnDisk();
  return store;
}

/**
 * The store's Job, without its resources or its fsGroup if the namespace refuses them. A policy may judge the user's pod
 * otherwise than the Job controller's, so a refusal here is no error.
 */
async function admissible(api: Api, plan: StorePlan): Promise<V1Job> {
  const [usual, unsized] = [storeJob(plan), storeJob(plan, { resources: false })];
  const refusal = await refusalOf(api, usual);
  if (refusal === undefined) return usual;
  const ungrouped = [true, false].map((resources) => storeJob(plan, { resources, fsGroup: false }));
  for (const other of [unsized, ...(plan.hasClaim ? ungrouped : [])])
    if ((await refusalOf(api, other)) === undefined) return other;
  return LIMIT_RANGE.test(refusal) ? unsized : usual;
}

async function refusalOf(api: Api, store: V1Job): Promise<string | undefined> {
  const { name, namespace } = store.metadata ?? {};
  const { metadata, spec } = store.spec?.template ?? {};
  const pod = { apiVersion: 'v1', kind: 'Pod', metadata: { ...metadata, name }, spec };
  try {
    await api.create(pathOf(PODS, namespace), pod, DRY_RUN);
    return undefined;
  } catch (error) {
    if (hasCode(error, ...REFUSALS)) return error.message;
    throw error;
  }
}
