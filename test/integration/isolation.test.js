// One bad namespace, resource, job or tenant stops nobody else.
import { setTimeout as sleep } from 'node:timers/promises';
import { HOME, MEMORY_LIMIT_MIB, installChart } from '../support/chart.js';
import { installCrds, removeCrd } from '../support/crds.js';
import { startProxy } from '../support/faulty-proxy.js';
import { annotations, indexedJob, suspendedJob, template, volcanoJob } from '../support/jobs.js';
import {
  appears,
  create,
  disappears,
  eventOn,
  filesOf,
  get,
  kubectl,
  list,
  newNamespace,
  patch,
  pathTo,
  remove,
  request,
} from '../support/kube.js';
import { jobWithLargeTemplate, jobWithManyReplicas, jobWithSlowKeys } from '../support/large.js';
import { Replica, asInImage, leaderAmong, residentMiB, stopReplicas, useJobssh } from '../support/replica.js';
import { eventually, inParallel, must, range } from '../support/shell.js';
import { volcanoPod } from '../support/volcano.js';

const METADATA_ONLY = { Accept: 'application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1' };
const VALUES = { defaults: { 'key-type': 'ecdsa' } };
useJobssh(VALUES, 0);
beforeAll(() => installCrds('vcjob', 'pytorchjob', 'jobset'));
afterEach(stopReplicas);

/** One by one, since a call for the whole collection answers with every job in it. */
const removeJobs = (namespace, names) => inParallel(names, 4, (name) => remove('jobs', namespace, name));

test.each(['/apis/batch.volcano.sh/v1alpha1/', '/services'])(
  'while %s answers 429 for 30 s, other jobs and pods are served',
  async (part) => {
    const [proxy, namespace] = await Promise.all([startProxy(), newNamespace()]);
    try {
      const replica = await Replica.start({ server: proxy.url });
      // The look for unserved jobs lists the kind too, and a call that is under way cannot know of another's 429.
      await eventually(() =>
        proxy.requests.some(({ url }) => url.includes('volcano.sh/v1alpha1/jobs?labelSelector=%21')),
      );
      proxy.retryAfter = 30;
      proxy.decide = ({ url }) => (url.includes(part) ? 429 : undefined);
      proxy.cutWatches();
      await eventually(() => proxy.counts[429] > 0);
      // Longer than a failing watch still counts as current.
      for (const index of range(6)) {
        await create(namespace, indexedJob(`j${index}`, {}, { replicas: 1 }));
        await Promise.all([appears('secrets', namespace, `j${index}-ssh`), sleep(part === '/services' ? 2000 : 0)]);
      }
      await eventually(async () => (await list('pods', namespace, 'jobssh.dev/job-id')).length === 6);
      expect((await replica.http('/readyz')).status).toBe(200);
      expect(await replica.metric('jobssh_admissions_total{webhook="jobs",result="error"')).toBe(0);
      // The resource itself does wait.
      const [first, ...later] = proxy.requests.filter(({ fault, url }) => fault && !url.includes('/namespaces/'));
      expect(later.filter(({ at }) => at - first.at < 30_000)).toEqual([]);
    } finally {
      proxy.decide = () => undefined;
      await stopReplicas();
      proxy.close();
    }
  },
);

test('with many namespaces, an idle replica asks for absent CRDs less than once a second, and finds a new one', async () => {
  const [proxy, namespace] = await Promise.all([startProxy(), newNamespace(), removeCrd('tfjob')]);
  try {
    const namespaces = [namespace, ...range(9).map((index) => `other-${index}`)];
    const replica = await Replica.start({
      server: proxy.url,
      args: [`--namespaces=${namespaces}`, '--kinds=job,tfjob,leaderworkerset'],
    });
    const asked = (path) => proxy.requests.filter(({ url }) => path.test(url));
    await eventually(() => asked(/^\/apis$/).length >= 3);
    expect(asked(/tfjobs/)).toHaveLength(10);
    const looks = asked(/^\/apis(\/[^/]+\/[^/]+)?$/);
    expect(looks.length).toBeLessThan((looks.at(-1).at - looks[0].at) / 1000);

    await installCrds('tfjob');
    const before = asked(/^\/apis$/).length;
    await eventually(async () => (await replica.metric('jobssh_kind_served{kind="tfjob"}')) === 1);
    expect(asked(/^\/apis$/).length - before).toBeLessThanOrEqual(2);
  } finally {
    await stopReplicas();
    proxy.close();
  }
});

test("a pod whose owner's name is a path belongs to no job", async () => {
  const [namespace] = await Promise.all([newNamespace(), Replica.start()]);
  const job = await create(namespace, volcanoJob('a'));
  const { metadata } = await volcanoPod(job, 'worker', 0);
  const labels = { 'jobssh.dev/job-kind': 'vcjob', 'volcano.sh/task-spec': 'worker' };
  const volumesWith = async (name) => {
    const ownerReferences = [{ ...metadata.ownerReferences[0], name }];
    const pod = { metadata: { name: 'a-worker-1', labels, ownerReferences }, spec: template().spec };
    return (await request('POST', `${pathTo('pods', namespace)}?dryRun=All`, pod)).spec.volumes.map(
      (each) => each.name,
    );
  };
  expect(await volumesWith('a')).toContain('jobssh-files');
  for (const name of ['a/status', 'a/', '..', 'a%2Fstatus'])
    expect(await volumesWith(name)).not.toContain('jobssh-files');
});

test('while jobssh is down, a queue can suspend a job, but nobody can resume it or change its settings', async () => {
  const [namespace] = await Promise.all([newNamespace(), Replica.start()]);
  const custom = (apiVersion, kind, spec) => ({
    apiVersion,
    kind,
    metadata: { name: kind.toLowerCase(), annotations: annotations() },
    spec,
  });
  await create(namespace, indexedJob('j', {}, { pod: { nodeSelector: { flavor: 'spot' } } }));
  await create(
    namespace,
    custom('kubeflow.org/v1', 'PyTorchJob', { pytorchReplicaSpecs: { Worker: { template: template() } } }),
  );
  await create(
    namespace,
    custom('jobset.x-k8s.io/v1alpha2', 'JobSet', {
      replicatedJobs: [{ name: 'w', template: { spec: { template: template() } } }],
    }),
  );
  await eventually(async () => (await get('jobs', namespace, 'j')).status.active === 2);
  await stopReplicas();

  // Kueue's three steps for a Job.
  const change = (body) => patch('jobs', namespace, 'j', body);
  const stopping = (value) => ({ annotations: { 'kueue.x-k8s.io/stopping': value } });
  await change({ metadata: stopping('true'), spec: { suspend: true } });
  await eventually(async () => !(await get('jobs', namespace, 'j')).status.active);
  await request('PATCH', `${pathTo('jobs', namespace, 'j')}/status`, { status: { startTime: null } });
  await change({ metadata: stopping(null), spec: { template: { spec: { nodeSelector: null } } } });
  await change({ metadata: { labels: { team: 'a' } } });
  const merge = (object, spec) => kubectl(namespace, 'patch', object, '--type=merge', '-p', JSON.stringify({ spec }));
  await merge('pytorchjob/pytorchjob', { runPolicy: { suspend: true } });
  await merge('jobset/jobset', { suspend: true });

  for (const body of [
    { spec: { suspend: false } },
    { spec: { completions: 20_000, parallelism: 20_000 } },
    { metadata: { annotations: { 'jobssh.dev/port': '2222' } } },
    { metadata: { annotations: { 'applied.jobssh.dev/defaults': null } } },
    { metadata: { labels: { 'jobssh.dev/job-kind': null } } },
  ])
    await expect(change(body)).rejects.toThrow('failed calling webhook');
  await expect(merge('jobset/jobset', { suspend: false })).rejects.toThrow('failed calling webhook');
});

test('a second release with other podNetworks follows the first, and any other rival is given way to', async () => {
  const [namespace, proxy, first] = await Promise.all([newNamespace(), startProxy(), Replica.start()]);
  await create(namespace, suspendedJob('j'));
  const secret = await appears('secrets', namespace, 'j-ssh');
  // Its own Lease and certificate are not among the rights that the chart gave the first.
  const admin = `Bearer ${JSON.parse(await must('kubectl', ['config', 'view', '--raw', '-o', 'json'])).users[0].user.token}`;
  proxy.decide = (call) => void (call.headers.authorization = admin);
  try {
    const args = ['--name=second', `--namespace=${namespace}`, '--pod-networks=10.88.0.0/16'];
    const second = await Replica.start({ server: proxy.url, args, ready: false });
    await leaderAmong([second]);
    await eventually(
      async () =>
        (await second.metric('controller_runtime_reconcile_total')) > 0 &&
        (await second.metric('workqueue_depth')) === 0,
    );
    await sleep(1000);
    expect(await get('secrets', namespace, 'j-ssh')).toEqual(secret);

    // It still serves the job, with the settings of the first.
    first.child.kill('SIGSTOP');
    await remove('secrets', namespace, 'j-ssh');
    const again = await appears('secrets', namespace, 'j-ssh').finally(() => first.child.kill('SIGCONT'));
    expect(again.data).toEqual(secret.data);
    await second.stop();
  } finally {
    proxy.close();
  }

  const config = btoa('Host *\n');
  const undone = async () => (await get('secrets', namespace, 'j-ssh')).data.config !== config;
  for (const round of range(4)) {
    await patch('secrets', namespace, 'j-ssh', { data: { config } });
    if (round < 3) await eventually(undone);
  }
  expect((await eventOn(namespace, 'j', 'SyncFailed')).message).toContain('Something keeps changing the Secret j-ssh');
  expect(await undone()).toBe(false);
});

test("40 jobs of 1,024 slow keys hold up neither another namespace's job nor a renewal, and the work ends with them", async () => {
  const [greedy, other, replica] = await Promise.all([newNamespace(), newNamespace(), Replica.start(asInImage())]);
  const renewing = { 'key-type': 'rsa', 'key-lifetime': '10m', 'key-scope': 'replica' };
  const replicaKeys = async (namespace, job) =>
    (await list('secrets', namespace, `jobssh.dev/job-name=${job}`)).flatMap(({ data }) => data['id_rsa.pub'] ?? []);
  for (const namespace of [greedy, other]) {
    await create(namespace, suspendedJob('renews', renewing));
    await eventually(async () => (await replicaKeys(namespace, 'renews')).length === 2);
  }
  const before = [...(await replicaKeys(greedy, 'renews')), ...(await replicaKeys(other, 'renews'))];
  await inParallel(range(40), 8, (index) => create(greedy, jobWithSlowKeys(`slow${index}`)));

  // Progress is counted in the slow keys that were begun meanwhile, which depends little on the machine's load.
  const slowKeys = () => replica.metric('jobssh_keys_generated_total{type="rsa-4096"');
  const beforeRenewal = await eventually(async () => (await slowKeys()) || false);
  // With a longer lifetime, the keys are due at once.
  for (const namespace of [greedy, other])
    await patch('jobs', namespace, 'renews', { metadata: { annotations: { 'jobssh.dev/key-lifetime': '1h' } } });
  await eventually(async () => {
    const now = [...(await replicaKeys(greedy, 'renews')), ...(await replicaKeys(other, 'renews'))];
    return now.every((key) => !before.includes(key));
  });
  const start = await slowKeys();
  expect(start - beforeRenewal).toBeLessThan(12);
  await create(other, suspendedJob('new', { 'key-type': 'rsa' }));
  await appears('secrets', other, 'new-ssh');
  expect((await slowKeys()) - start).toBeLessThan(12);

  await removeJobs(
    greedy,
    range(40).map((index) => `slow${index}`),
  );
  await eventually(
    async () =>
      (await replica.metric('jobssh_jobs{kind="job"')) ===
      (await list('jobs', undefined, 'jobssh.dev/job-kind')).length,
  );
  const atEnd = await slowKeys();
  await sleep(4000);
  expect(await slowKeys()).toBe(atEnd);
});

test('a restart with 100 jobs of 1 MB and 300 jobs of 11,000 replicas stays within the memory limit', async () => {
  const [namespace] = await Promise.all([newNamespace(), Replica.start(asInImage())]);
  const jobs = [
    ...range(100).map((index) => jobWithLargeTemplate(`large${index}`)),
    ...range(300).map((index) => jobWithManyReplicas(`many${index}-`)),
  ];
  await inParallel(jobs, 2, (job) => create(namespace, job, METADATA_ONLY));
  await stopReplicas();
  const replica = await Replica.start(asInImage());
  await eventually(async () => (await list('services', namespace)).length === 400, 200);
  await eventually(async () => (await replica.metric('workqueue_depth')) === 0 && (await replica.leads()));
  expect(residentMiB(replica.child, 'VmHWM')).toBeLessThan(MEMORY_LIMIT_MIB);
  await removeJobs(
    namespace,
    jobs.map(({ metadata }) => metadata.name),
  );
  await eventually(async () => (await list('services', namespace)).length === 0);
}, 480_000);

test('with listed namespaces, one that is deleted stops neither a running replica nor a new one', async () => {
  const [kept, deleted] = await Promise.all([newNamespace(), newNamespace()]);
  await installChart({ ...VALUES, namespaces: [kept, deleted] });
  const running = await Replica.start();
  const served = (replica) =>
    Promise.all([kept, deleted].map((name) => replica.metric(`jobssh_namespace_served{job_namespace="${name}"}`)));
  await eventually(async () => expect(await served(running)).toEqual([1, 1]));
  await remove('namespaces', undefined, deleted);
  await disappears('namespaces', undefined, deleted);
  const fresh = await Replica.start();
  for (const replica of [running, fresh]) {
    await eventually(async () => expect(await served(replica)).toEqual([1, 0]));
    expect((await replica.http('/readyz')).status).toBe(200);
  }
  await running.stop();
  await eventually(() => create(kept, suspendedJob('j')));
  expect(filesOf(await appears('secrets', kept, 'j-ssh'))).toHaveProperty('id_ecdsa');
  expect((await get('leases', HOME, 'jobssh')).spec.holderIdentity).not.toBe('');
});
