import { readFileSync } from 'node:fs';
import { parse } from 'yaml';
import { SERVE, STOCK_SSHD, statefulSet, volcanoJob } from '../support/jobs.js';
import { create, disappears, eventOn, get, kubectl, list, newNamespace, patch, remove } from '../support/kube.js';
import { runJobSet, runKubeflow, runLeaderWorkerSet, setStatus } from '../support/operators.js';
import { ended, expectLogin, logOf, running, sh } from '../support/pods.js';
import { eventually, jobssh } from '../support/shell.js';
import { runVolcano } from '../support/volcano.js';
import { pair, useInstalledJobssh } from './installed.js';

useInstalledJobssh();

async function example(kind, change = () => undefined) {
  const namespace = await newNamespace();
  const manifest = parse(readFileSync(`examples/${kind}.yaml`, 'utf8'));
  change(manifest);
  return { namespace, job: await create(namespace, manifest) };
}

async function secretNames(namespace) {
  return (await list('secrets', namespace, 'jobssh.dev/job-id')).map(({ metadata }) => metadata.name);
}

const condition = (type) => ({ conditions: [{ type, status: 'True' }] });

test.concurrent.each([
  ['volcano', runVolcano, 'vc-launcher-0', 'vc-worker-1', { state: { phase: 'Completed' } }],
  ['jobset', runJobSet, 'set-launcher-0-0', 'set-worker-0-1', condition('Completed')],
  ['pytorchjob', runKubeflow, 'torch-master-0', 'torch-worker-0', condition('Succeeded')],
  ['tfjob', runKubeflow, 'tf-chief-0', 'tf-worker-0', condition('Failed')],
])(
  'examples/%s.yaml runs MPI, every pod ends by itself, and its one Secret goes with the job',
  async (kind, operator, launcher, worker, finished) => {
    const { namespace, job } = await example(kind);
    const secret = `${job.metadata.name}-ssh`;
    await operator(job);
    expect(await ended(namespace, launcher)).toEqual({
      phase: 'Succeeded',
      log: expect.stringContaining(`process 1 of 2 on ${worker}.`),
    });
    expect((await ended(namespace, worker)).phase).toBe('Succeeded');
    expect(await secretNames(namespace)).toEqual([secret]);
    await setStatus(job, finished);
    await disappears('secrets', namespace, secret);
  },
);

test.concurrent("a Volcano job with the svc plugin resolves its stanzas as Volcano's own Secret does", async () => {
  const namespace = await newNamespace();
  const manifest = volcanoJob(
    'ring',
    {},
    { tasks: { mpimaster: 1, worker: 2, chief: 1 }, plugins: { svc: [] }, pod: { container: { command: STOCK_SSHD } } },
  );
  manifest.spec.tasks[2].template.spec.hostname = 'boss';
  await runVolcano(await create(namespace, manifest));
  const [, pod] = await running(namespace, 'ring', 4);
  for (const host of ['ring-mpimaster-0', 'ring-worker-0', 'ring-worker-1', 'boss']) {
    expect((await sh(pod, `ssh -T -G ${host} | grep ^hostname`)).stdout).toBe(`hostname ${host}.ring\n`);
    await expectLogin(pod, host);
    await expectLogin(pod, `${host}.ring`, host);
  }
  expect((await list('services', namespace)).map(({ metadata }) => metadata.name)).toEqual(['ring']);
});

test.concurrent('a Volcano job with a dot in its name and no svc plugin gets host names and a Service', async () => {
  const namespace = await newNamespace();
  await runVolcano(await create(namespace, volcanoJob('llama3.1', {}, { tasks: { worker: 2 } })));
  const [pod] = await running(namespace, 'llama3.1', 2);
  await expectLogin(pod, 'llama3-1-worker-1');
  await expectLogin(pod, 'llama3.1-worker-1', 'llama3-1-worker-1');
});

test.concurrent("a job written for Volcano's plugin runs after migrate", async () => {
  const namespace = await newNamespace();
  const { stdout } = await jobssh(['migrate', '-f', 'test/e2e/volcano-plugin-job.yaml']);
  await runVolcano(await create(namespace, parse(stdout)));
  expect(await ended(namespace, 'old-mpimaster-0')).toEqual({
    phase: 'Succeeded',
    log: expect.stringContaining('process 1 of 2 on old-mpiworker-1'),
  });
});

test.concurrent('a JobSet without DNS host names keeps one key across its child Jobs and a restart', async () => {
  const { namespace, job } = await example('jobset', ({ spec }) => {
    spec.network = { enableDNSHostnames: false };
    for (const { template } of spec.replicatedJobs) template.spec.template.spec.containers[0].command = SERVE;
    Object.assign(spec.replicatedJobs[1], { replicas: 2 }).template.metadata = {
      annotations: { 'jobssh.dev/enabled': 'true' },
    };
    Object.assign(spec.replicatedJobs[1].template.spec, { completions: 1, parallelism: 1 });
  });
  const keys = [];
  for (const attempt of [0, 1]) {
    await kubectl(namespace, 'delete', 'jobs.batch', '--all', '--cascade=foreground');
    await runJobSet(job, attempt);
    const [pod] = await running(namespace, 'set', 3);
    await expectLogin(pod, 'set-worker-1-0');
    keys.push((await sh(pod, 'cat ~/.ssh/id_rsa.pub')).stdout);
  }
  expect(keys[1]).toBe(keys[0]);
  expect(await secretNames(namespace)).toEqual(['set-ssh']);
});

test.concurrent.each(['Shared', 'UniquePerReplica'])(
  'examples/leaderworkerset.yaml with %s subdomains runs MPI in each group, a surge group too',
  async (subdomainPolicy) => {
    const { namespace, job } = await example('leaderworkerset', ({ spec }) =>
      Object.assign(spec, {
        replicas: 1,
        networkConfig: { subdomainPolicy },
        rolloutStrategy: { rollingUpdateConfiguration: { maxSurge: '50%' } },
      }),
    );
    await runLeaderWorkerSet(job, 2);
    const [first, , surge, surgeWorker] = await running(namespace, 'infer', 4);
    for (const leader of [first, surge]) {
      await eventually(async () =>
        expect(await logOf(leader)).toContain(`process 1 of 2 on ${leader.metadata.name}-1.`),
      );
    }
    expect((await sh(surgeWorker, 'cat /etc/jobssh/hostfile')).stdout).toBe('infer-1 slots=1\ninfer-1-1 slots=1\n');
    await expectLogin(surgeWorker, 'infer-0');
    await expectLogin(first, `infer-1-1.${surgeWorker.spec.subdomain}.${namespace}.svc`, 'infer-1-1');
    expect(await secretNames(namespace)).toEqual(['infer-ssh']);
  },
);

test.concurrent('a StatefulSet keeps its keys through a rolling update and --cascade=orphan', async () => {
  const [before] = await pair();
  const { namespace } = before.metadata;
  const { data } = await get('secrets', namespace, 'a-ssh');
  await kubectl(namespace, 'set', 'env', 'statefulset/a', 'ROUND=2');
  await eventually(async () => (await running(namespace, 'a', 2)).every(({ spec }) => spec.containers[0].env));
  const [pod] = await running(namespace, 'a', 2);

  await remove('statefulsets', namespace, 'a', 'Orphan');
  await disappears('statefulsets', namespace, 'a');
  await expectLogin(pod, 'a-1');
  const successor = statefulSet('a', {}, { replicas: 3, pod: { container: { env: [{ name: 'ROUND', value: '2' }] } } });
  const { metadata } = await create(namespace, successor);
  await eventOn(namespace, 'a', 'SecretAdopted');
  await expectLogin(pod, 'a-2');
  await expectLogin((await running(namespace, 'a', 3))[2], 'a-0');
  const secret = await get('secrets', namespace, 'a-ssh');
  expect([secret.metadata.ownerReferences[0].uid, secret.data.id_rsa]).toEqual([metadata.uid, data.id_rsa]);

  await patch('statefulsets', namespace, 'a', {
    metadata: { annotations: { 'jobssh.dev/enabled': null } },
    spec: { replicas: 0 },
  });
  await disappears('secrets', namespace, 'a-ssh');
});
