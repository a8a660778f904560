import type { V1MutatingWebhookConfiguration } from '@kubernetes/client-node';
import type { Kind } from '../jobs/kind.js';
import type { Api } from '../kube/api.js';
import { WEBHOOK_CONFIGURATIONS, pathOf } from '../kube/resources.js';

/** Each installation of jobssh has one webhook configuration, which tells what it serves. */
export type Installation = V1MutatingWebhookConfiguration;

export function listInstallations(api: Api): Promise<Installation[]> {
  const query = { labelSelector: 'app.kubernetes.io/name=jobssh' };
  return api.list<Installation>(pathOf(WEBHOOK_CONFIGURATIONS), { query });
}

export function servesKind({ webhooks = [] }: Installation, { group, plural }: Kind): boolean {
  return webhooks
    .flatMap(({ rules = [] }) => rules)
    .some(({ apiGroups, resources }) => apiGroups?.includes(group) && resources?.includes(plural));
}

/** Undefined if it serves all. Some providers add expressions of their own to every webhook's selector. */
export function servedNamespaces({ webhooks = [] }: Installation): string[] | undefined {
  return webhooks[0]?.namespaceSelector?.matchExpressions?.find(
    ({ key, operator }) => key === 'kubernetes.io/metadata.name' && operator === 'In',
  )?.values;
}
