import type { JobObject } from '../jobs/kind.js';
import { ID_LABEL } from '../jobs/labels.js';
import { PODS, pathOf } from '../kube/resources.js';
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
