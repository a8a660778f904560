import { installCrds } from '../support/crds.js';
import { annotations, indexedJob, suspendedJob, template, unannotated, volcanoJob } from '../support/jobs.js';
import { apply, create, newNamespace } from '../support/kube.js';
import { ownedBy } from '../support/operators.js';
import { useJobssh } from '../support/replica.js';
import { eventually } from '../support/shell.js';

useJobssh();
let namespace;

beforeAll(async () => {
  await installCrds('vcjob', 'cronvcjob', 'jobtemplate', 'trainjob', 'pytorchjob');
  namespace = await newNamespace();
  // The API server takes a moment to load a new policy.
  for (const probe of [unannotated(suspendedJob('probe', {}, { pod: onTemplate })), pod(annotated('probe'))])
    await eventually(async () => (await apply(namespace, probe, '--dry-run=server')).stderr.includes('no effect'));
});

const annotated = (name) => ({ name, annotations: annotations() });
const onTemplate = { metadata: { annotations: annotations() } };
const pod = (metadata) => ({ apiVersion: 'v1', kind: 'Pod', metadata, spec: template().spec });

function daemonSet(metadata, podAnnotations) {
  const labels = { app: metadata.name };
  const pods = {
    metadata: { labels, annotations: podAnnotations },
    spec: { ...template().spec, restartPolicy: 'Always' },
  };
  return {
    apiVersion: 'apps/v1',
    kind: 'DaemonSet',
    metadata,
    spec: { selector: { matchLabels: labels }, template: pods },
  };
}

function volcanoCronJob(metadata, jobTemplate) {
  return { apiVersion: 'batch.volcano.sh/v1alpha1', kind: 'CronJob', metadata, spec: { jobTemplate } };
}

test.concurrent.each([
  [
    'a Job that is not Indexed',
    suspendedJob('w1', {}, { completionMode: 'NonIndexed' }),
    /its pods have no stable names/,
  ],
  [
    'a Job whose pods do not all run at once',
    suspendedJob('w2', {}, { parallelism: 1 }),
    /runs only 1 of its 2 pods at a time/,
  ],
  [
    'a suspended Job that replaces pods while they end',
    indexedJob('w19', {}, { suspend: true }),
    /side by side; set spec.podReplacementPolicy: Failed/,
  ],
  [
    'hostNetwork on port 22',
    suspendedJob('w3', { port: '22' }, { pod: { hostNetwork: true } }),
    /set jobssh.dev\/port: auto/,
  ],
  [
    'options without enabled',
    { ...suspendedJob(''), metadata: { name: 'w4', annotations: { 'jobssh.dev/port': '2' } } },
    /no effect without/,
  ],
  [
    'a CronJob',
    {
      apiVersion: 'batch/v1',
      kind: 'CronJob',
      metadata: annotated('w5'),
      spec: { schedule: '0 0 29 2 *', jobTemplate: { spec: indexedJob('').spec } },
    },
    /move them to spec.jobTemplate/,
  ],
  [
    'a TrainJob',
    { apiVersion: 'trainer.kubeflow.org/v1alpha1', kind: 'TrainJob', metadata: annotated('w6'), spec: {} },
    /metadata of a TrainJob; move them to spec.runtimePatches.* before Trainer 2.2 to spec.annotations/,
  ],
  ['a bare Pod', pod(annotated('w13')), /metadata of a Pod; make the pods with an Indexed Job/],
  ['a DaemonSet', daemonSet(annotated('w14')), /metadata of a DaemonSet; use a StatefulSet/],
  ["a DaemonSet's pod template", daemonSet({ name: 'w15' }, annotations()), /no effect on a pod template/],
  [
    'a Volcano JobTemplate',
    {
      apiVersion: 'flow.volcano.sh/v1alpha1',
      kind: 'JobTemplate',
      metadata: annotated('w16'),
      spec: volcanoJob('').spec,
    },
    /metadata of a JobTemplate; a JobFlow gives its jobs no annotations/,
  ],
  [
    'a Volcano CronJob',
    volcanoCronJob(annotated('w17'), { spec: volcanoJob('').spec }),
    /move them to spec.jobTemplate/,
  ],
  [
    "a task's template in a Volcano CronJob",
    volcanoCronJob({ name: 'w18' }, { spec: volcanoJob('', {}, { pod: onTemplate }).spec }),
    /no effect on a pod template/,
  ],
  ["a Job's pod template", unannotated(suspendedJob('w7', {}, { pod: onTemplate })), /no effect on a pod template/],
  [
    "an option on an enabled Job's pod template",
    suspendedJob('w12', {}, { pod: { metadata: { annotations: { 'jobssh.dev/launcher': 'openmpi' } } } }),
    /no effect on a pod template/,
  ],
  ["a Volcano task's template", unannotated(volcanoJob('w8', {}, { pod: onTemplate })), /no effect on a pod template/],
  [
    "a PyTorchJob's template",
    {
      apiVersion: 'kubeflow.org/v1',
      kind: 'PyTorchJob',
      metadata: { name: 'w9' },
      spec: { pytorchReplicaSpecs: { Worker: { template: template(onTemplate) } } },
    },
    /no effect on a pod template/,
  ],
  [
    'a label in place of the annotation',
    { ...suspendedJob(''), metadata: { name: 'w10', labels: annotations() } },
    /no effect as a label/,
  ],
  [
    'another prefix',
    { ...suspendedJob(''), metadata: { name: 'w11', annotations: { 'jobssh.io/enabled': 'true' } } },
    /prefix is exactly/,
  ],
])('kubectl apply warns about %s', async (_name, manifest, warning) => {
  const { code, stderr } = await apply(namespace, manifest);
  expect({ code, lines: stderr.trim().split('\n') }).toEqual({ code: 0, lines: [expect.stringMatching(warning)] });
});

const SILENT = { code: 0, stderr: '' };

test.concurrent.each([
  ['a Pod with other annotations', pod({ name: 's1', annotations: { 'example.com/jobssh.dev': 'true' } })],
  [
    "a Volcano CronJob's job template",
    volcanoCronJob({ name: 's2' }, { metadata: { annotations: annotations() }, spec: volcanoJob('').spec }),
  ],
  [
    "a TrainJob's annotations for its JobSet",
    {
      apiVersion: 'trainer.kubeflow.org/v1alpha1',
      kind: 'TrainJob',
      metadata: { name: 's3' },
      spec: { annotations: annotations() },
    },
  ],
])('kubectl apply does not warn about %s', async (_name, manifest) => {
  expect(await apply(namespace, manifest)).toMatchObject(SILENT);
});

test.concurrent('a bare Pod gets the warning when it is annotated later', async () => {
  expect(await apply(namespace, pod({ name: 'later' }))).toMatchObject(SILENT);
  expect((await apply(namespace, pod(annotated('later')))).stderr).toContain('metadata of a Pod');
});

test.concurrent('a pod that an operator makes from an annotated template gets no warning', async () => {
  const job = await create(namespace, unannotated(volcanoJob('owner')));
  expect(await apply(namespace, pod({ ...annotated('owned'), ownerReferences: ownedBy(job) }))).toMatchObject(SILENT);
});

test.concurrent('a pod that jobssh serves gets no warning', async () => {
  const job = await create(namespace, volcanoJob('served', {}, { pod: onTemplate }));
  const [{ name, template: stored }] = job.spec.tasks;
  const labels = { ...stored.metadata.labels, 'volcano.sh/task-spec': name };
  const served = pod({ ...stored.metadata, name: `served-${name}-0`, labels, ownerReferences: ownedBy(job) });
  expect(await apply(namespace, served, '-o', 'json')).toMatchObject({
    ...SILENT,
    stdout: expect.stringContaining('/etc/jobssh'),
  });
});
