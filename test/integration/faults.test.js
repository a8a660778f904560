// Each test ends with the ledger's check. docs/testing.md repeats the counts.
import { setTimeout as sleep } from 'node:timers/promises';
import { HOME } from '../support/chart.js';
import { installCrds } from '../support/crds.js';
import { startProxy } from '../support/faulty-proxy.js';
import { indexedJob, suspendedJob } from '../support/jobs.js';
import { appears, create, get, list, newNamespace, patch, remove } from '../support/kube.js';
import { Ledger } from '../support/ledger.js';
import { Replica, leaderAmong, stopReplicas, useJobssh } from '../support/replica.js';
import { eventually, inParallel, must, range, seeded } from '../support/shell.js';

useJobssh(
  {
    defaults: { 'key-type': 'ecdsa' },
    kinds: { jobset: false, leaderworkerset: false, pytorchjob: false, tfjob: false },
  },
  0,
);
beforeAll(() => installCrds('vcjob'));
afterEach(stopReplicas);

/** As a client does, it tries again when the webhook or the API server is away. */
function submit(namespace, job) {
  return eventually(() => create(namespace, job).catch((error) => (error.code === 409 ? true : Promise.reject(error))));
}

/** Makes `count` jobs, of which about a third have pods and a fifth are deleted again. Returns how many are left. */
async function burst(namespace, count, seed, midway = () => undefined) {
  const random = seeded(seed);
  const plans = range(count).map(() => ({ suspend: random() > 0.33, deleted: random() < 0.2 }));
  await inParallel(plans, 8, async ({ suspend, deleted }, index) => {
    if (index === count / 2) await midway();
    await submit(namespace, indexedJob(`j${index}`, {}, { suspend }));
    if (deleted) await eventually(() => remove('jobs', namespace, `j${index}`).catch((error) => error.code === 404));
  });
  return plans.filter(({ deleted }) => !deleted).length;
}

const startTwo = (options) => Promise.all([Replica.start(options), Replica.start(options)]);

test('kill -9 of the leader in a burst of 100 jobs', async () => {
  const [ledger, replicas] = await Promise.all([Ledger.open(), startTwo()]);
  const leader = await leaderAmong(replicas);
  await ledger.check(await burst(ledger.namespace, 100, 1, () => leader.stop('SIGKILL')));
  expect(await replicas.find((each) => each !== leader).leads()).toBe(true);
});

test('two replicas that both lead race on 100 jobs', async () => {
  // The second one's proxy moves it to a Lease of its own.
  const proxy = await startProxy();
  const admin = `Bearer ${JSON.parse(await must('kubectl', ['config', 'view', '--raw', '-o', 'json'])).users[0].user.token}`;
  proxy.decide = (request) => {
    if (!request.url.includes('/leases')) return;
    request.url = request.url.replace(HOME, 'default');
    request.headers.authorization = admin;
  };
  try {
    const [ledger, ...replicas] = await Promise.all([
      Ledger.open(),
      Replica.start(),
      Replica.start({ server: proxy.url }),
    ]);
    for (const replica of replicas) await leaderAmong([replica]);
    await ledger.check(await burst(ledger.namespace, 100, 2));
    const conflicts = await Promise.all(
      replicas.map((each) => each.metric('rest_client_requests_total{method="POST",code="409"}')),
    );
    expect(conflicts[0] + conflicts[1]).toBeGreaterThan(0);
  } finally {
    await stopReplicas();
    proxy.close();
  }
});

test('20 jobs are deleted and made again while the garbage collector has 2,000 objects to work through', async () => {
  const [ledger, junk] = await Promise.all([Ledger.open(), newNamespace(), startTwo()]);
  const configMap = (name, ownerReferences) =>
    create(junk, { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name, ownerReferences } });
  const { uid } = (await configMap('owner')).metadata;
  await inParallel(range(2000), 16, (index) =>
    configMap(`c${index}`, [{ apiVersion: 'v1', kind: 'ConfigMap', name: 'owner', uid }]),
  );
  const names = range(20).map((index) => `j${index}`);
  await inParallel(names, 8, (name) =>
    submit(ledger.namespace, indexedJob(name)).then(() => appears('secrets', ledger.namespace, `${name}-ssh`)),
  );
  // Kubernetes' Job controller stalls for minutes on a Job that is replaced while it is creating that Job's pods.
  await eventually(async () => (await list('jobs', ledger.namespace)).every(({ status }) => status.active === 2));

  await remove('configmaps', junk, 'owner');
  await inParallel(names, 20, (name) =>
    remove('jobs', ledger.namespace, name).then(() => create(ledger.namespace, indexedJob(name))),
  );
  expect((await list('configmaps', junk)).length).toBeGreaterThan(1);
  await eventually(async () => (await sleep(500), (await list('configmaps', junk)).length <= 1));
  const jobs = (await list('jobs', ledger.namespace)).map(({ metadata }) => metadata.uid);
  await eventually(async () => {
    const ids = (await list('pods', ledger.namespace)).map(({ metadata }) => metadata.labels['jobssh.dev/job-id']);
    expect(ids.sort()).toEqual([...jobs, ...jobs].sort());
  });
  await ledger.check(20);
  expect(ledger.keys.size).toBe(40);
});

describe('through a proxy', () => {
  let proxy, ledger, replica;
  beforeEach(async () => {
    proxy = await startProxy();
    [ledger, replica] = await Promise.all([Ledger.open(), Replica.start({ server: proxy.url })]);
    await leaderAmong([replica]);
  });
  afterEach(async () => {
    proxy.decide = () => undefined;
    await stopReplicas();
    proxy.close();
  });

  test('that stalls, resets, loses answers and answers 429 and 500, in a burst of 60 jobs', async () => {
    const random = seeded(3);
    const faults = ['stall', 'reset', 'lose-answer', 429, 500];
    let next = 0;
    proxy.decide = () => (random() < 0.05 ? faults[next++ % faults.length] : undefined);
    let left = await burst(ledger.namespace, 60, 4, proxy.cutWatches);
    // How many calls a burst takes varies, so more jobs follow until each fault has come three times.
    for (; next < 15; await sleep(1000)) await submit(ledger.namespace, suspendedJob(`more${left++}`));
    proxy.decide = () => undefined;
    await ledger.check(left);
  });

  test('whose watches go silent and then answer 410, the replica catches up on what it missed', async () => {
    for (const name of ['stays', 'goes']) await submit(ledger.namespace, suspendedJob(name));
    await appears('services', ledger.namespace, 'stays-ssh');
    proxy.silenceWatches();
    const expired = new Set();
    proxy.decide = ({ url }) =>
      url.includes('watch=true') && !expired.has(url.split('?')[0]) && expired.add(url.split('?')[0]) ? 410 : undefined;
    await remove('secrets', ledger.namespace, 'stays-ssh');
    await remove('jobs', ledger.namespace, 'goes');
    await submit(ledger.namespace, suspendedJob('comes'));
    await ledger.check(2);
    expect(proxy.counts[410]).toBeGreaterThan(0);
  });

  test('that answers 429, the replica sends nothing until Retry-After has passed', async () => {
    proxy.decide = ({ method, url }) =>
      method === 'POST' && url.endsWith('/secrets') && !proxy.counts[429] ? 429 : undefined;
    await submit(ledger.namespace, suspendedJob('j'));
    await ledger.check(1);
    const [refused, again] = proxy.requests.filter(
      ({ method, url }) => method === 'POST' && url.endsWith(`${ledger.namespace}/secrets`),
    );
    expect(again.at - refused.at).toBeGreaterThanOrEqual(2000);
  });

  test('that answers only 500, the replica stops leading and being ready, backs off, and recovers', async () => {
    proxy.decide = () => 500;
    proxy.cutWatches();
    await eventually(
      async () => (await replica.http('/readyz')).text === 'not ready: watches\n' && !(await replica.leads()),
    );
    expect((await replica.http('/healthz')).status).toBe(200);
    const watchesOfSecrets = proxy.requests.filter(({ fault, url }) => fault && url.startsWith('/api/v1/secrets'));
    expect(watchesOfSecrets.length).toBeLessThan(20);
    proxy.decide = () => undefined;
    await eventually(async () => (await replica.http('/readyz')).status === 200);
    await ledger.check(await burst(ledger.namespace, 10, 5));
  });

  test('a replica whose Lease is taken reconciles nothing', async () => {
    await patch('leases', HOME, 'jobssh', { spec: { holderIdentity: 'another', leaseDurationSeconds: 3600 } });
    await eventually(async () => !(await replica.leads()));
    await submit(ledger.namespace, suspendedJob('idle'));
    await submit(ledger.namespace, indexedJob('busy'));
    // Its pod webhook still makes the Secret that a pod needs.
    await appears('secrets', ledger.namespace, 'busy-ssh');
    expect(await get('secrets', ledger.namespace, 'idle-ssh')).toBeUndefined();
    await patch('leases', HOME, 'jobssh', { spec: { holderIdentity: '' } });
    await ledger.check(2);
  });
});

test('the API server is killed and restarted in a burst of 60 jobs', async () => {
  const [ledger] = await Promise.all([Ledger.open(), startTwo()]);
  await ledger.check(await burst(ledger.namespace, 60, 6, () => must('test/cluster/cluster', ['restart-apiserver'])));
});
