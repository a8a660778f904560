import type { V1Pod, V1Secret } from '@kubernetes/client-node';
import { hasAnnotatedTemplate, isAnnotated } from '../jobs/annotated.js';
import { NON_JOB_KINDS, ON_TEMPLATE, nonJobProblem } from '../jobs/non-job-kinds.js';
import { hostName, listHosts } from '../jobs/hosts.js';
import type { Job, Task } from '../jobs/job.js';
import type { JobObject, Replica } from '../jobs/kind.js';
import { kindOf } from '../jobs/kinds.js';
import { admitJob, templateAt } from '../plan/admit-job.js';
import { authorKeyIn } from '../plan/author-key.js';
import type { ClusterSettings } from '../plan/cluster-settings.js';
import { AUTHORITY_KEY, clientFiles, pairFiles, usesCertificates } from '../plan/keys.js';
import { authoritySecretName, replicaSecretName } from '../plan/owned.js';
import { withSsh } from '../plan/pod/with-ssh.js';
import { jobSecret, keyFileOf, keySecret, variablesSecret, type PlannedSecret } from '../plan/secrets.js';
import { jobService, neededServiceName } from '../plan/service.js';
import { KEY_FILES, generateKey, type KeyPair } from '../ssh/keys.js';
import { HOST_KEY } from '../ssh/paths.js';
import { asJobObject } from './metadata.js';
import type { ManifestObject } from './read.js';

export interface RenderOptions {
  cluster: ClusterSettings;
  namespace: string;
  showPrivateKeys: boolean;
}

export interface Rendered {
  objects: object[];
  warnings: string[];
}

/** Stands for the UID that the API server gives the job. */
const UID = '00000000-0000-0000-0000-000000000000';
const PRIVATE_FILES: string[] = [...KEY_FILES, HOST_KEY, AUTHORITY_KEY];

/** What jobssh would make for one object of a manifest. `all` is searched for the author's key. */
export async function renderObject(
  { value }: ManifestObject,
  all: ManifestObject[],
  options: RenderOptions,
): Promise<Rendered> {
  const nonJobKind = NON_JOB_KINDS.find(
    ({ group, version, kind }) => value.apiVersion === `${group}/${version}` && value.kind === kind,
  );
  const warnings = nonJobKind && isAnnotated(value) ? [`${nonJobProblem(nonJobKind)}; ${nonJobKind.fix}`] : [];
  const candidate = nonJobKind ? scheduledJob(value) : value;
  const kind = candidate && kindOf(candidate);
  if (!candidate || !kind) {
    if (!nonJobKind && isAnnotated(value) && value.kind !== 'Secret')
      warnings.push('jobssh does not serve this apiVersion and kind');
    return { objects: [], warnings };
  }
  if (!isAnnotated(candidate)) {
    if (hasAnnotatedTemplate(kind, candidate)) warnings.push(`${ON_TEMPLATE.problem}; ${ON_TEMPLATE.fix}`);
    return { objects: [], warnings };
  }
  const given = asJobObject(candidate);
  const metadata = { ...given.metadata, namespace: given.metadata?.namespace || options.namespace, uid: UID };
  const {
    object,
    newlyServed: job,
    warnings: more,
  } = admitJob(kind, { ...given, metadata }, undefined, options.cluster);
  warnings.push(...more);
  if (!job) return { objects: [], warnings };

  const secrets = await secretsFor(job, all, options, warnings);
  const keyFile = keyFileOf(job, secrets[0]?.files);
  const pods = kind
    .read(object, job.name)
    .tasks.map(({ path }, index) => examplePod(job, index, templateAt(object, path)));
  return {
    objects: [
      ...secrets.map((secret) => toManifest(secret, options.showPrivateKeys)),
      ...(neededServiceName(job) ? [jobService(job, UID)] : []),
      ...pods.map(({ pod, replica }) => withSsh(pod, { job, id: UID, keyFile, replica, cluster: options.cluster })),
    ],
    warnings,
  };
}

/** The Job that a CronJob makes, with a name of the length that it will have. */
function scheduledJob(cronJob: Record<string, unknown>): Record<string, unknown> | undefined {
  const { metadata, spec } = cronJob as JobObject & { spec?: { jobTemplate?: JobObject } };
  const named = { ...spec?.jobTemplate?.metadata, name: `${metadata?.name}-00000000`, namespace: metadata?.namespace };
  return spec?.jobTemplate && { ...spec.jobTemplate, apiVersion: 'batch/v1', kind: 'Job', metadata: named };
}

async function secretsFor(
  job: Job,
  all: ManifestObject[],
  { cluster }: RenderOptions,
  warnings: string[],
): Promise<PlannedSecret[]> {
  const { keyScope, keyType } = job.settings;
  const authority = usesCertificates(job) ? await generateKey('ecdsa') : undefined;
  const client = authorKey(job, all, cluster, warnings) ?? (await generateKey(keyType));
  const holder = keyScope === 'replica' ? job.tasks.flatMap(({ hosts }) => listHosts(hosts))[0] : undefined;
  const credential = clientFiles(job, client, authority, holder ?? job.name, new Date());
  const keys = { ...pairFiles(HOST_KEY, await generateKey('ecdsa')), ...(keyScope === 'job' && credential) };
  if (holder) warnings.push(`each replica gets a Secret with its own key; only that of ${holder} is shown`);
  return [
    jobSecret(job, UID, keys, authority, cluster),
    authority && keySecret(job, UID, authoritySecretName(job, UID), pairFiles(AUTHORITY_KEY, authority)),
    holder ? keySecret(job, UID, replicaSecretName(holder, UID), credential) : undefined,
    variablesSecret(job, UID),
  ].filter((secret) => secret !== undefined);
}

function authorKey(job: Job, all: ManifestObject[], cluster: ClusterSettings, warnings: string[]): KeyPair | undefined {
  const name = job.settings.privateKeySecret;
  if (!name) return undefined;
  const secret = all
    .map(({ value }) => value as V1Secret)
    .find(
      ({ kind, metadata }) =>
        kind === 'Secret' && metadata?.name === name && (metadata.namespace || job.namespace) === job.namespace,
    );
  if (!secret) {
    warnings.push(`the Secret ${name} is not in this manifest, so a new key stands in for yours`);
    return undefined;
  }
  const encoded = Object.entries(secret.stringData ?? {}).map(([entry, text]) => [
    entry,
    Buffer.from(String(text)).toString('base64'),
  ]);
  const entries = [...Object.entries(secret.data ?? {}), ...encoded].map(
    ([entry, text]) => [String(entry), String(text)] as const,
  );
  return authorKeyIn(job, Object.fromEntries(entries), cluster);
}

function toManifest({ metadata, files }: PlannedSecret, showPrivateKeys: boolean): V1Secret {
  const shown = Object.entries(files).map(([name, text]): [string, string] => [
    name,
    PRIVATE_FILES.includes(name) && !showPrivateKeys ? '(left out; --show-private-keys prints it)' : text,
  ]);
  return { apiVersion: 'v1', kind: 'Secret', metadata, type: 'Opaque', stringData: Object.fromEntries(shown) };
}

/** A task's first pod, before jobssh changes it. */
function examplePod(job: Job, index: number, template: V1Pod): { pod: V1Pod; replica: Replica } {
  const task = job.tasks[index] as Task;
  const numbers = task.hosts?.ranges.map(({ start }) => start);
  const name = task.hosts ? hostName(task.hosts, numbers ?? []) : `${job.name}-xxxxx`;
  const pod = {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { ...template.metadata, name, namespace: job.namespace },
    spec: template.spec,
  };
  return { pod, replica: { task, numbers } };
}
