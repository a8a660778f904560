import { hostsSecret } from '../../src/plan/secrets.js';
import { annotations, indexedJob, mpiJob, statefulSet, template, volcanoJob } from '../support/jobs.js';
import { admit, changedPod, jobOf, secretFiles } from '../support/planner.js';

const asking = (limits) => indexedJob('a', {}, { replicas: 1, pod: { container: { resources: { limits } } } });

test.each([
  'nvidia.com/gpu',
  'nvidia.com/gpu.shared',
  'nvidia.com/mig-1g.5gb',
  'amd.com/gpu',
  'huawei.com/Ascend910',
  'huawei.com/Ascend310P',
  'aws.amazon.com/neuron',
  'aws.amazon.com/neuroncore',
  'volcano.sh/vgpu-number',
  'volcano.sh/gpu-number',
  'google.com/tpu',
  'habana.ai/gaudi',
  'gpu.intel.com/i915',
  'cambricon.com/mlu370',
  'hygon.com/dcu',
])('%s gives a slot for each device', (resource) => {
  expect(secretFiles(asking({ [resource]: '8' })).hostfile).toBe('a-0 slots=8\n');
});

test("a device's memory and cores, and network devices, give no slots", () => {
  const others = ['volcano.sh/vgpu-memory', 'volcano.sh/vgpu-cores', 'nvidia.com/gpumem', 'nvidia.com/gpucores'];
  others.push(
    'huawei.com/Ascend910-memory',
    'cambricon.com/mlu.smlu.vcore',
    'vpc.amazonaws.com/efa',
    'rdma/hca',
    'cpu',
  );
  const limits = { 'volcano.sh/vgpu-number': '2', ...Object.fromEntries(others.map((name) => [name, '50'])) };
  expect(secretFiles(asking(limits)).hostfile).toBe('a-0 slots=2\n');
});

test('resource claims get a warning unless slots is set', () => {
  const pod = { resourceClaims: [{ name: 'gpus', resourceClaimTemplateName: 'gpus' }] };
  expect(admit(indexedJob('a', {}, { pod })).warnings).toEqual([
    expect.stringMatching(/resource claims.*jobssh.dev\/slots/),
  ]);
  expect(admit(indexedJob('a', { slots: '4' }, { pod })).warnings).toEqual([]);
});

test('a task that others wait on to complete, or that is called initializer, is not in the hostfile', () => {
  const waits = [
    { name: 'download', status: 'Complete' },
    { name: 'server', status: 'Ready' },
  ];
  const replicatedJobs = ['initializer', 'model-initializer', 'download', 'server', 'worker'].map((name) => ({
    name,
    dependsOn: name === 'worker' ? waits : undefined,
    template: { spec: { template: template() } },
  }));
  const metadata = { name: 's', annotations: annotations() };
  const files = secretFiles({
    apiVersion: 'jobset.x-k8s.io/v1alpha2',
    kind: 'JobSet',
    metadata,
    spec: { replicatedJobs },
  });
  expect(files).toMatchObject({ hosts: 's-server-0-0\ns-worker-0-0\n', roles: 's-server-0-0\n\n' });
});

const RUN = { container: { command: ['/etc/jobssh/run', 'mpirun'] } };

test.each([
  [
    'the first pod of the launcher task',
    {},
    { worker: 2, launcher: 2 },
    RUN,
    'a-launcher-0\na-launcher-0 a-launcher-1\n',
  ],
  ['the first host if the launcher has no pod', {}, { launcher: 0, worker: 2 }, RUN, 'a-worker-0\n\n'],
  ['a task that was left out and uses run', { 'hostfile-tasks': 'w' }, { w: 2, boss: 1 }, RUN, 'a-boss-0\na-boss-0\n'],
  ['the first host if that task does not', { 'hostfile-tasks': 'w' }, { board: 1, w: 2 }, {}, 'a-w-0\n\n'],
])('the leader is %s', (_name, options, tasks, pod, roles) => {
  expect(secretFiles(volcanoJob('a', options, { tasks, pod })).roles).toBe(roles);
});

test('a job whose Secret has no room for the names twice gets hosts from another', () => {
  const name = 'n'.repeat(50);
  const job = jobOf(statefulSet(name, {}, { replicas: 11_000 }));
  const { metadata, files } = hostsSecret(job, job.uid);
  expect(files.hosts.split('\n').slice(-2)).toEqual([`${name}-10999`, '']);
  const [{ projected }] = changedPod(job, template()).spec.volumes;
  const sources = projected.sources.filter(({ secret }) => secret?.items?.some(({ path }) => path === 'hosts'));
  expect(sources.map(({ secret }) => secret.name)).toEqual([metadata.name]);
});

test.each([
  [undefined, {}, {}, 'a-worker-0 slots=2'],
  ['MPICH', {}, {}, 'a-worker-0:2'],
  ['Intel', {}, { 'jobssh.dev/launcher': 'openmpi' }, 'a-worker-0:2'],
  ['MPICH', { launcher: 'deepspeed' }, {}, 'a-worker-0 slots=2'],
])(
  'mpiImplementation %s with %j and the defaults %j gives the line %s',
  (mpiImplementation, options, defaults, line) => {
    const manifest = mpiJob('a', options, { workers: 1, slotsPerWorker: 2, mpiImplementation });
    expect(secretFiles(manifest, { defaults }).hostfile).toBe(`${line}\n`);
  },
);
