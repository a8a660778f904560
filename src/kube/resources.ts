/** A kind of API object. The core group is the empty string. */
export interface Resource {
  group: string;
  version: string;
  plural: string;
}

export const SECRETS: Resource = { group: '', version: 'v1', plural: 'secrets' };
export const SERVICES: Resource = { group: '', version: 'v1', plural: 'services' };
export const NAMESPACES: Resource = { group: '', version: 'v1', plural: 'namespaces' };
export const PODS: Resource = { group: '', version: 'v1', plural: 'pods' };
export const EVENTS: Resource = { group: '', version: 'v1', plural: 'events' };
export const LEASES: Resource = { group: 'coordination.k8s.io', version: 'v1', plural: 'leases' };
export const DEPLOYMENTS: Resource = { group: 'apps', version: 'v1', plural: 'deployments' };
export const WEBHOOK_CONFIGURATIONS: Resource = {
  group: 'admissionregistration.k8s.io',
  version: 'v1',
  plural: 'mutatingwebhookconfigurations',
};

/** With no namespace: all namespaces, or a cluster-scoped object. */
export function pathOf({ group, version, plural }: Resource, namespace?: string, name?: string): string {
  const base = group ? `/apis/${group}/${version}` : `/api/${version}`;
  const scope = namespace ? `/namespaces/${encodeURIComponent(namespace)}` : '';
  return `${base}${scope}/${plural}${name === undefined ? '' : `/${encodeURIComponent(name)}`}`;
}

export interface KubeObject {
  metadata?: { name?: string; namespace?: string; uid?: string; resourceVersion?: string };
}

export interface List<Item> {
  metadata: { resourceVersion?: string; continue?: string };
  items: Item[];
}

/** A client type as it is on the wire, where times are strings. */
export type Wire<Type> = Type extends Date
  ? string
  : Type extends object
    ? { [Key in keyof Type]: Wire<Type[Key]> }
    : Type;
