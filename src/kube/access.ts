import type { V1ResourceAttributes, V1SelfSubjectAccessReview } from '@kubernetes/client-node';
import type { Api } from './api.js';
import { pathOf } from './resources.js';

const REVIEWS = { group: 'authorization.k8s.io', version: 'v1', plural: 'selfsubjectaccessreviews' };

/** Asks the API server whether the user may do this, as `kubectl auth can-i` does. */
export async function isAllowed(api: Api, resourceAttributes: V1ResourceAttributes): Promise<boolean> {
  const { status } = await api.create<V1SelfSubjectAccessReview>(pathOf(REVIEWS), { spec: { resourceAttributes } });
  return status?.allowed === true;
}
