import type { V1KeyToPath, V1PodSpec, V1Volume, V1VolumeProjection } from '@kubernetes/client-node';
import { hostName } from '../../jobs/hosts.js';
import { SCRIPT_NAMES } from '../../pod-scripts/scripts.js';
import { HOST_KEY } from '../../ssh/paths.js';
import { hasManyHosts } from '../hostfile.js';
import { usesCertificates } from '../keys.js';
import { hostsSecretName, replicaSecretName, secretNameOf } from '../owned.js';
import type { OwnFile } from './own-files.js';
import type { PodPlan } from './plan.js';
import { DERIVED_FILES, PORTS_FILE } from '../secrets.js';

export const VOLUMES = {
  /** The Secret, with private keys for root alone. */
  files: 'jobssh-files',
  /** The same, readable by any user, for the step that makes private copies. */
  source: 'jobssh-source',
  prepared: 'jobssh-prepared',
  issued: 'jobssh-issued',
  toolkit: 'jobssh-toolkit',
};

/** The client key's files, the private one first. */
export function clientKeyFiles({ job, keyFile }: PodPlan): string[] {
  return [keyFile, `${keyFile}.pub`, ...(usesCertificates(job) ? [`${keyFile}-cert.pub`] : [])];
}

/** The volumes that the pod's mounts name. */
export function volumesFor(spec: V1PodSpec, own: OwnFile[], plan: PodPlan): V1Volume[] {
  const mounted = [...spec.containers, ...(spec.initContainers ?? [])].flatMap((c) => c.volumeMounts ?? []);
  return [
    secretVolume(VOLUMES.files, 0o600, own, plan),
    secretVolume(VOLUMES.source, 0o644, own, plan),
    { name: VOLUMES.prepared, emptyDir: { medium: 'Memory' } },
    { name: VOLUMES.issued, emptyDir: { medium: 'Memory' } },
    // On disk, since a memory volume counts against the pod's limit.
    { name: VOLUMES.toolkit, emptyDir: {} },
  ].filter((volume) => mounted.some(({ name }) => name === volume.name));
}

function secretVolume(name: string, privateMode: number, own: OwnFile[], plan: PodPlan): V1Volume {
  const { job, id, keyFile, replica } = plan;
  const items = (files: string[]): V1KeyToPath[] =>
    files.map((key) => {
      if (key === keyFile || key === HOST_KEY) return { key, path: key, mode: privateMode };
      return SCRIPT_NAMES.some((script) => script === key) ? { key, path: key, mode: 0o755 } : { key, path: key };
    });
  const hostsApart = hasManyHosts(job);
  const perReplica = job.settings.keyScope === 'replica';
  const shared = items([
    ...(perReplica ? [] : clientKeyFiles(plan)),
    ...[HOST_KEY, `${HOST_KEY}.pub`, ...SCRIPT_NAMES],
    ...DERIVED_FILES.filter((file) => !own.some(({ path }) => path === file) && !(hostsApart && file === 'hosts')),
    ...(job.settings.port === 'auto' ? [PORTS_FILE] : []),
  ]);
  // Files that are not secret are 0644: a 0600 client config stops every other user's ssh.
  const defaultMode = 0o644;
  if (!perReplica && !hostsApart && own.length === 0)
    return { name, secret: { secretName: secretNameOf(job), defaultMode, items: shared } };

  const sources: V1VolumeProjection[] = [{ secret: { name: secretNameOf(job), items: shared } }];
  if (perReplica && replica.task.hosts) {
    const host = hostName(replica.task.hosts, replica.numbers ?? []);
    sources.push({ secret: { name: replicaSecretName(host, id), items: items(clientKeyFiles(plan)) } });
  }
  if (hostsApart) sources.push({ secret: { name: hostsSecretName(job, id), items: items(['hosts']) } });
  const fields = own.map(({ path, annotation }) => ({
    path,
    fieldRef: { apiVersion: 'v1', fieldPath: `metadata.annotations['${annotation}']` },
  }));
  if (fields.length > 0) sources.push({ downwardAPI: { items: fields } });
  return { name, projected: { defaultMode, sources } };
}
