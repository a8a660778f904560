// Backs up and restores a namespace as Velero does: in its order, with new UIDs, no owners and no status.
import { create, list, patch } from './kube.js';

const KINDS = {
  secrets: ['v1', 'Secret'],
  pods: ['v1', 'Pod'],
  services: ['v1', 'Service'],
  statefulsets: ['apps/v1', 'StatefulSet'],
  jobs: ['batch/v1', 'Job'],
};

export async function backUp(namespace) {
  const entries = Object.keys(KINDS).map(async (plural) => [plural, await list(plural, namespace)]);
  return Object.fromEntries(await Promise.all(entries));
}

/** Restores one type of object. With `plain`, it leaves no trace of itself, as a script around kubectl would. */
export async function restore(namespace, backup, plural, { plain = false } = {}) {
  const [apiVersion, kind] = KINDS[plural];
  for (const { metadata, spec, data, type, immutable } of structuredClone(backup[plural])) {
    const { name, annotations, managedFields } = metadata;
    const labels = { ...metadata.labels, ...(!plain && { 'velero.io/restore-name': 'nightly' }) };
    if (kind === 'Pod') delete spec.nodeName;
    if (kind === 'Job') {
      delete spec.selector;
      for (const each of [labels, spec.template.metadata.labels])
        for (const label of ['controller-uid', 'batch.kubernetes.io/controller-uid']) delete each[label];
    }
    await create(namespace, { apiVersion, kind, metadata: { name, labels, annotations }, spec, data, type, immutable });
    if (!plain) await patch(plural, namespace, name, { metadata: { managedFields } });
  }
}
