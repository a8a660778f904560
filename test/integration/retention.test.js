// No keys are lost, and jobssh deletes only what is its own.
import { setTimeout as sleep } from 'node:timers/promises';
import { backUp, restore } from '../support/backup.js';
import { HOME } from '../support/chart.js';
import { startProxy } from '../support/faulty-proxy.js';
import { indexedJob, statefulSet, suspendedJob } from '../support/jobs.js';
import {
  appears,
  apply,
  create,
  disappears,
  eventOn,
  get,
  list,
  newNamespace,
  patch,
  remove,
  request,
  pathTo,
} from '../support/kube.js';
import { Replica, leaderAmong, stopReplicas, useJobssh } from '../support/replica.js';
import { eventually, must } from '../support/shell.js';

useJobssh({ defaults: { 'key-type': 'ecdsa' } }, 0);

const keysOf = (secrets) => secrets.map(({ data }) => [data.id_ecdsa, data.authority, data.ssh_host_ecdsa_key]);
const count = (plural, namespace, wanted) => eventually(async () => (await list(plural, namespace)).length === wanted);
const removePods = (namespace) => request('DELETE', pathTo('pods', namespace));

describe('with one replica', () => {
  let replica;
  beforeAll(async () => (replica = await Replica.start()));
  afterAll(stopReplicas);

  test.concurrent("copies of a job's Secret are left alone, and every deletion is logged", async () => {
    const namespace = await newNamespace();
    await create(namespace, suspendedJob('j'));
    const { metadata, data } = await appears('secrets', namespace, 'j-ssh');
    await appears('services', namespace, 'j-ssh');
    const { labels, annotations, ownerReferences } = metadata;
    const copies = [
      { name: 'backup', labels, annotations },
      { name: 'labels-only', labels, ownerReferences },
      { name: `j-0-ssh-key-${labels['jobssh.dev/job-id'].slice(0, 8)}`, labels, annotations, ownerReferences },
    ];
    const made = await Promise.all(
      copies.map((each) => create(namespace, { apiVersion: 'v1', kind: 'Secret', metadata: each, data })),
    );
    await patch('jobs', namespace, 'j', { metadata: { annotations: { 'jobssh.dev/enabled': 'false' } } });
    await Promise.all([disappears('secrets', namespace, 'j-ssh'), disappears('services', namespace, 'j-ssh')]);
    const deletions = () =>
      replica.lines
        .map((line) => JSON.parse(line))
        .filter((line) => line.msg === 'deleted' && line.namespace === namespace);
    await eventually(() =>
      expect(
        deletions()
          .map(({ type, name }) => `${type} ${name}`)
          .sort(),
      ).toEqual(['Secret j-ssh', 'Service j-ssh']),
    );
    await sleep(1000);
    for (const copy of made) expect(await get('secrets', namespace, copy.metadata.name)).toEqual(copy);
  });

  test.concurrent.each([
    ['StatefulSet', 'Velero', statefulSet('a', { 'key-scope': 'replica' }), ['pods', 'services', 'statefulsets']],
    ['StatefulSet', 'a script', statefulSet('a', { 'key-scope': 'replica' }), ['pods', 'services', 'statefulsets']],
    ['Job', 'Velero', suspendedJob('a', { 'key-scope': 'replica' }), ['services', 'jobs']],
  ])('a %s that %s restores step by step takes over its keys', async (_kind, tool, manifest, steps) => {
    const [from, to] = await Promise.all([newNamespace(), newNamespace()]);
    const { metadata } = await create(from, manifest);
    await Promise.all([
      count('secrets', from, 5),
      count('services', from, 1),
      count('pods', from, steps.includes('pods') ? 2 : 0),
    ]);
    const backup = await backUp(from);
    for (const plural of ['secrets', ...steps]) {
      await restore(to, backup, plural, { plain: tool !== 'Velero' });
      await sleep(1000);
    }
    const scripts = await list('secrets', to, 'jobssh.dev/scripts');
    expect(scripts.map(({ metadata }) => metadata.labels['velero.io/restore-name'])).toEqual([
      tool === 'Velero' ? 'nightly' : undefined,
    ]);
    const { uid } = (await get(steps.at(-1), to, 'a')).metadata;
    await eventually(async () => {
      const objects = [...(await list('secrets', to, 'jobssh.dev/job-id')), ...(await list('services', to))];
      expect(objects.map((each) => each.metadata.ownerReferences?.[0].uid)).toEqual(Array(5).fill(uid));
    });
    expect(keysOf(await list('secrets', to))).toEqual(keysOf(backup.secrets));
    expect((await get('services', to, 'a-ssh')).spec.selector).toEqual({ 'jobssh.dev/job-id': metadata.uid });

    // From now on they are the job's own, and go like any others.
    await remove(steps.at(-1), to, 'a', 'Orphan');
    await disappears(steps.at(-1), to, 'a');
    await removePods(to);
    await count('secrets', to, 0);
  });

  test.concurrent.each([
    ['is still there', false],
    ['was deleted by hand', true],
  ])("orphaned pods whose Secret %s never get a later Job's key", async (_name, deleteSecret) => {
    const namespace = await newNamespace();
    await create(namespace, indexedJob('j'));
    await Promise.all([count('pods', namespace, 2), appears('services', namespace, 'j-ssh')]);
    const old = await get('secrets', namespace, 'j-ssh');
    await remove('jobs', namespace, 'j', 'Orphan');
    await disappears('jobs', namespace, 'j');
    if (deleteSecret) await remove('secrets', namespace, 'j-ssh');

    expect(await apply(namespace, indexedJob('j'))).toMatchObject({
      code: 0,
      stderr: expect.stringContaining('orphaned pods of an earlier Job'),
    });
    expect((await eventOn(namespace, 'j', 'JobRefused')).message).toContain(old.metadata.labels['jobssh.dev/job-id']);
    await eventOn(namespace, 'j', 'FailedCreate');
    expect((await get('secrets', namespace, 'j-ssh'))?.data).toEqual(deleteSecret ? undefined : old.data);

    await removePods(namespace);
    await eventually(async () => (await appears('secrets', namespace, 'j-ssh')).data.id_ecdsa !== old.data.id_ecdsa);
    await count('pods', namespace, 2);
  });

  test.concurrent.each(['before', 'after'])(
    "pods orphaned %s the namespace's next job, of which nothing else is left, never get a later Job's key",
    async (when) => {
      const [namespace, job] = [await newNamespace(), indexedJob('j', {}, { pod: { subdomain: 'mine' } })];
      // A namespace's second job starts the survey of its pods, on which later ones rely.
      const survey = () =>
        create(namespace, suspendedJob('other')).then(() => appears('services', namespace, 'other-ssh'));
      await create(namespace, job);
      await count('pods', namespace, 2);
      if (when === 'after') await survey();
      await remove('jobs', namespace, 'j', 'Orphan');
      await disappears('jobs', namespace, 'j');
      await remove('secrets', namespace, 'j-ssh');
      if (when === 'before') await survey();
      await create(namespace, job);
      expect((await eventOn(namespace, 'j', 'JobRefused')).message).toContain('orphaned pods of an earlier Job');
      await eventOn(namespace, 'j', 'FailedCreate');
      expect(await get('secrets', namespace, 'j-ssh')).toBeUndefined();
      await removePods(namespace);
      await appears('secrets', namespace, 'j-ssh');
    },
  );
});

describe('through a proxy', () => {
  let proxy, namespace;
  beforeEach(async () => ([proxy, namespace] = await Promise.all([startProxy(), newNamespace()])));
  afterEach(async () => {
    await stopReplicas();
    proxy.close();
  });

  // The replica first sees versions that are a billion too high. When that ends, they have gone back as in a restore.
  test.each(['cutWatches', 'endWatches'])(
    'after a restore of etcd (%s), the cache starts afresh',
    async (interrupt) => {
      // The gauge counts the whole cluster, where the Jobs of earlier tests may end at any time.
      await must('kubectl', ['delete', 'jobs', '--all', '--all-namespaces']);
      proxy.versionsAhead = 1e9;
      const replica = await Replica.start({ server: proxy.url });
      for (const name of ['ghost', 'again']) await create(namespace, suspendedJob(name));
      await count('services', namespace, 2);
      const liveJobs = () => replica.metric('jobssh_jobs{kind="job"');
      expect(await liveJobs()).toBe(2);

      proxy.silenceWatches();
      proxy.decide = ({ url }) => (url.includes('watch=true') ? 'stall' : undefined);
      for (const name of ['ghost', 'again']) await remove('jobs', namespace, name);
      await Promise.all(['ghost', 'again'].map((name) => disappears('secrets', namespace, `${name}-ssh`)));
      const { metadata } = await create(namespace, suspendedJob('again'));
      // The worst order: it starts to bring back the earlier job's Secret, and only then learns that the job has gone.
      let restoring = false;
      const decide = async ({ url }) => {
        if (url.includes('/v1/jobs?')) await eventually(() => restoring);
        if (!url.includes(`${namespace}/pods?`)) return;
        restoring = true;
        await eventually(async () => (await liveJobs()) === 1);
      };
      Object.assign(proxy, { versionsAhead: 0, decide })[interrupt]();

      expect((await appears('secrets', namespace, 'again-ssh')).metadata.ownerReferences[0].uid).toBe(metadata.uid);
      await eventually(async () => expect(await liveJobs()).toBe(1));
      const created = replica.lines.filter((line) => line.includes(namespace) && line.includes('SecretCreated'));
      expect(created).toHaveLength(3);
    },
  );

  test('a fresh leader leaves it to a follower to bring back the keys that only the follower remembers', async () => {
    const leader = await leaderAmong([await Replica.start()]);
    const follower = await Replica.start({ server: proxy.url });
    await create(namespace, suspendedJob('j', { 'key-scope': 'replica' }));
    await Promise.all([count('secrets', namespace, 5), count('services', namespace, 1)]);
    const before = await list('secrets', namespace);

    // The follower can neither lead nor write until the fresh replica has looked at the job.
    proxy.decide = ({ method }) => (method === 'GET' ? undefined : 500);
    await leader.stop();
    await request('DELETE', pathTo('secrets', namespace));
    const fresh = await Replica.start({ ready: false });
    await eventually(
      async () => (await fresh.metric('controller_runtime_reconcile_total{controller="jobssh",result="requeue"')) > 0,
    );
    proxy.decide = ({ method, url }) => (method !== 'GET' && url.includes(`${HOME}/leases`) ? 500 : undefined);

    await count('secrets', namespace, 5);
    expect(keysOf(await list('secrets', namespace))).toEqual(keysOf(before));
    expect([await fresh.leads(), await follower.leads()]).toEqual([true, false]);
  });
});
