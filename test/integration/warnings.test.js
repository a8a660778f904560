import { installCrds } from '../support/crds.js';
import { annotations, indexedJob, suspendedJob, template, unannotated, volcanoJob } from '../support/jobs.js';
import { apply, newNamespace } from '../support/kube.js';
import { useJobssh } from '../support/replica.js';
import { eventually } from '../support/shell.js';

useJobssh();
let namespace;

beforeAll(async () => {
  await installCrds('vcjob', 'trainjob', 'pytorchjob');
  namespace = await newNamespace();
  // The API server takes a moment to load a new policy.
  const probe = unannotated(suspendedJob('probe', {}, { pod: onTemplate }));
  await eventually(async () => (await apply(namespace, probe, '--dry-run=server')).stderr.includes('no effect'));
});

const annotated = (name) => ({ name, annotations: annotations() });
const onTemplate = { metadata: { annotations: annotations() } };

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
  ['hostNetwork on port 22', suspendedJob('w3', {}, { pod: { hostNetwork: true } }), /set jobssh.dev\/port: auto/],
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
    /metadata of a TrainJob; move them/,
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
