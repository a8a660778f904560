// A stand-in for Volcano's job controller with its ssh, mpi and svc plugins, in the manner of those in operators.js.
import { generateKey } from '../../src/ssh/keys.js';
import { create } from './kube.js';
import { headless, ownedBy, pod, withMetadata } from './operators.js';
import { range } from './shell.js';

/** Only the spelling --name=value. */
function flagOf(flags, name, fallback) {
  return flags.findLast((flag) => flag.startsWith(`--${name}=`))?.replace(/^.*?=/, '') ?? fallback;
}

/** Volcano's webhook adds these two to a job with the mpi plugin. */
function pluginsOf({ spec: { plugins = {} } }) {
  return plugins.mpi ? { ssh: [], svc: [], ...plugins } : plugins;
}

function volcanoHosts({ metadata: { name } }, task) {
  return range(task.replicas).map((index) => `${name}-${task.name}-${index}.${name}`);
}

const SSH_FILES = ['id_rsa', 'id_rsa.pub', 'authorized_keys', 'config'];

function applySshPlugins(job, taskName, spec) {
  const { ssh, mpi } = pluginsOf(job);
  if (!ssh) return;
  const name = `${job.metadata.name}-ssh`;
  const mountPath = flagOf(ssh, 'ssh-key-file-path', '/root/.ssh');
  const items = SSH_FILES.map((key) => ({ key, path: `.ssh/${key}` }));
  const defaultMode = mountPath === '/root/.ssh' ? 0o600 : 0o644;
  (spec.volumes ??= []).push({ name, secret: { secretName: name, items, defaultMode } });
  const workers = mpi && job.spec.tasks.find((task) => task.name === flagOf(mpi, 'worker', 'worker'));
  for (const container of [...spec.containers, ...(spec.initContainers ?? [])]) {
    (container.volumeMounts ??= []).push({ name, mountPath, subPath: '.ssh' });
    if (workers && taskName === flagOf(mpi, 'master', 'master'))
      (container.env ??= []).push({ name: 'MPI_HOST', value: volcanoHosts(job, workers).join(',') });
  }
}

async function volcanoSecret(job) {
  const { privateKey, publicKey } = await generateKey('ecdsa');
  const texts = [privateKey, publicKey, publicKey, 'StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n'];
  await create(job.metadata.namespace, {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name: `${job.metadata.name}-ssh`, ownerReferences: ownedBy(job) },
    stringData: Object.fromEntries(SSH_FILES.map((file, index) => [file, texts[index]])),
  });
}

export function volcanoPod(job, taskName, index) {
  const { name, namespace } = job.metadata;
  const marks = { 'volcano.sh/job-name': name, 'volcano.sh/task-spec': taskName };
  const task = job.spec.tasks.find((each) => each.name === taskName);
  const template = structuredClone(
    withMetadata(task.template, { ...marks, 'volcano.sh/job-namespace': namespace }, marks),
  );
  const podName = `${name}-${taskName}-${index}`;
  applySshPlugins(job, taskName, template.spec);
  if (pluginsOf(job).svc) {
    template.spec.hostname ??= podName;
    template.spec.subdomain ??= name;
    template.spec.volumes = [...(template.spec.volumes ?? []), { name: 'svc', configMap: { name: `${name}-svc` } }];
    for (const container of template.spec.containers)
      (container.volumeMounts ??= []).push({ name: 'svc', mountPath: '/etc/volcano' });
  }
  return pod(job, podName, template);
}

export async function runVolcano(job, skip = []) {
  const { name, namespace } = job.metadata;
  if (pluginsOf(job).ssh) await volcanoSecret(job);
  if (pluginsOf(job).svc) {
    await headless(job, name, { 'volcano.sh/job-name': name }, false);
    const data = Object.fromEntries(
      job.spec.tasks.map((task) => [`${task.name}.host`, volcanoHosts(job, task).join('\n')]),
    );
    await create(namespace, { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: `${name}-svc` }, data });
  }
  const replicas = job.spec.tasks.flatMap((task) => range(task.replicas).map((index) => [task.name, index]));
  return Promise.all(
    replicas.filter((replica) => !skip.includes(replica.join('-'))).map((replica) => volcanoPod(job, ...replica)),
  );
}
