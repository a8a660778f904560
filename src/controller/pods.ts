import type { JobRef } from '../jobs/job.js';
import type { JobObject } from '../jobs/kind.js';
import { ID_LABEL, KIND_LABEL, NAME_LABEL } from '../jobs/labels.js';
import { PODS, pathOf, type List } from '../kube/resources.js';
import type { Context } from './context.js';

export const LIVE = 'status.phase!=Succeeded,status.phase!=Failed';
export const RUNNING = 'status.phase=Running';

/** The names of a job's pods, up to `limit`. Pods are not watched: that would cost memory for each, to serve rare cases. */
export async function podNames(
  { api }: Context,
  namespace: string,
  id: string,
  fieldSelector: string,
  limit: number,
): Promise<string[]> {
  const query = { labelSelector: `${ID_LABEL}=${id}`, fieldSelector, limit };
  const names: string[] = [];
  for await (const { items } of api.pages<JobObject>(pathOf(PODS, namespace), { query, metadataOnly: true })) {
    names.push(...items.map(({ metadata }) => metadata?.name ?? ''));
    if (names.length >= limit) break;
  }
  return names;
}

/** The id on a live pod with no owner that was made for an earlier job of this kind and name, if there is one. */
export async function orphanedPodsId(
  { api }: Context,
  { kind, namespace, name }: JobRef,
  ownId: string,
): Promise<string | undefined> {
  const labelSelector = `${KIND_LABEL}=${kind.id},${NAME_LABEL}=${name},${ID_LABEL},${ID_LABEL}!=${ownId}`;
  // Every new job asks this, and with version 0 the API server answers from its memory.
  const query = { labelSelector, fieldSelector: LIVE, resourceVersion: 0 };
  const { items } = await api.call<List<JobObject>>('GET', pathOf(PODS, namespace), { query, metadataOnly: true });
  return items?.find(({ metadata }) => !metadata?.ownerReferences?.length)?.metadata?.labels?.[ID_LABEL];
}
