import { createHash } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { HOME, NODE_24, installChart, uninstallChart } from '../support/chart.js';
import { installCrds, removeCrd } from '../support/crds.js';
import { annotations, indexedJob, statefulSet, suspendedJob, template, volcanoJob } from '../support/jobs.js';
import {
  appears,
  apply,
  create,
  disappears,
  eventOn,
  filesOf,
  get,
  list,
  newNamespace,
  patch,
  pathTo,
  remove,
  request,
  secretWith,
} from '../support/kube.js';
import { setStatus } from '../support/operators.js';
import { Replica, allLogs, tearDown } from '../support/replica.js';
import { eventually, jobssh, must, scratch } from '../support/shell.js';
import { runVolcano, volcanoPod } from '../support/volcano.js';

const directory = scratch();
let replica, early, lenient;

beforeAll(async () => {
  await uninstallChart();
  await Promise.all([installCrds('vcjob'), removeCrd('tfjob')]);
  early = await newNamespace();
  await eventually(() => create(early, indexedJob('early')));
  // As another release stored it, with an annotation and a mount that this one refuses in a new job.
  lenient = await newNamespace();
  const metadata = { labels: { app: 's', 'jobssh.dev/job-kind': 'statefulset' } };
  const container = { volumeMounts: [{ name: 'mine', mountPath: '/etc/jobssh-state/mine' }] };
  const pod = { metadata, container, volumes: [{ name: 'mine', emptyDir: {} }] };
  const set = statefulSet('s', { 'of-another-release': 'true' }, { replicas: 0, pod });
  await create(lenient, { ...set, metadata: { ...set.metadata, ...metadata } });
  await installChart();
  // Node 20 would spend over a minute on the 256 RSA keys below.
  replica = await Replica.start({ command: [NODE_24, 'dist/jobssh.js'] });
});
afterAll(tearDown);

async function started(manifest) {
  const namespace = await newNamespace();
  const job = await create(namespace, manifest);
  return { namespace, job, secret: await appears('secrets', namespace, `${job.metadata.name}-ssh`) };
}

const setPhase = ({ metadata }, phase, more) =>
  request('PATCH', `${pathTo('pods', metadata.namespace, metadata.name)}/status`, { status: { phase, ...more } });

test.concurrent("the Secret holds Volcano's four files and says whose it is", async () => {
  const { namespace, job, secret } = await started(volcanoJob('ring', {}, { plugins: { svc: [] } }));
  const files = filesOf(secret);
  writeFileSync(`${directory}/id`, files.id_rsa, { mode: 0o600 });
  const [bits, fingerprint] = (await must('ssh-keygen', ['-l', '-f', `${directory}/id`])).split(' ');
  expect([bits, files.id_rsa.split('\n')[0]]).toEqual(['2048', '-----BEGIN RSA PRIVATE KEY-----']);
  expect(await must('ssh-keygen', ['-y', '-f', `${directory}/id`])).toBe(files['id_rsa.pub']);
  expect(files).toMatchObject({
    authorized_keys: files['id_rsa.pub'],
    hostfile: 'ring-worker-0 slots=1\nring-worker-1 slots=1\n',
  });
  expect(secret.metadata).toMatchObject({
    labels: { 'app.kubernetes.io/managed-by': 'jobssh', 'jobssh.dev/job-kind': 'vcjob', 'jobssh.dev/job-name': 'ring' },
    annotations: { 'jobssh.dev/key-type': 'rsa', 'jobssh.dev/key-fingerprint': fingerprint },
    ownerReferences: [{ uid: job.metadata.uid }],
  });
  expect((await eventOn(namespace, 'ring', 'SecretCreated')).type).toBe('Normal');
  expect(await list('services', namespace)).toEqual([]);
});

test.concurrent(
  'an aborted job keeps its Secret; a finished one loses it with its last pod and never gets it back',
  async () => {
    const { namespace, job, secret } = await started(volcanoJob('v', {}, { tasks: { worker: 1 } }));
    await setStatus(job, { state: { phase: 'Aborted' } });
    await sleep(500);
    const [pod] = await runVolcano(job);
    await setStatus(job, { state: { phase: 'Completed' } });
    await sleep(1500);
    expect(await get('secrets', namespace, 'v-ssh')).toEqual(secret);
    await setPhase(pod, 'Succeeded');
    await eventOn(namespace, 'v', 'SecretDeleted');
    await disappears('services', namespace, 'v-ssh');
    await volcanoPod(job, 'worker', 1);
    expect(await list('secrets', namespace, 'jobssh.dev/job-id')).toEqual([]);
  },
);

test.concurrent('an orphaned Secret stays for its pods and goes with them', async () => {
  const { namespace } = await started(statefulSet('s', {}, { replicas: 1 }));
  await appears('pods', namespace, 's-0');
  await remove('statefulsets', namespace, 's', 'Orphan');
  await disappears('statefulsets', namespace, 's');
  await sleep(1000);
  expect((await get('secrets', namespace, 's-ssh')).metadata.ownerReferences).toBeUndefined();
  await remove('pods', namespace, 's-0');
  await disappears('secrets', namespace, 's-ssh');
  await disappears('services', namespace, 's-ssh');
});

test.concurrent('a namespace ends with jobs in it', async () => {
  const { namespace } = await started(indexedJob('j'));
  await remove('namespaces', undefined, namespace);
  await disappears('namespaces', undefined, namespace);
  expect(replica.lines.filter((line) => line.includes(namespace) && line.includes('"warn"'))).toEqual([]);
});

test.concurrent("edits by hand are undone with the same keys, and others' additions stay", async () => {
  const { namespace, secret } = await started(suspendedJob('j'));
  const extra = { notes: btoa('mine') };
  await patch('secrets', namespace, 'j-ssh', { metadata: { labels: { team: 'a' } }, data: extra });
  const edits = [
    { data: { config: btoa('Host *\n') } },
    { data: { id_rsa: null, hostfile: null } },
    { data: { id_rsa: btoa('junk'), id_ecdsa: btoa('more junk') } },
    { metadata: { labels: { 'app.kubernetes.io/managed-by': null }, annotations: null } },
    { metadata: { ownerReferences: null } },
  ];
  for (const edit of edits) {
    await patch('secrets', namespace, 'j-ssh', edit);
    await eventually(async () => {
      const { data, metadata } = await get('secrets', namespace, 'j-ssh');
      expect(data).toEqual({ ...secret.data, ...extra });
      const { labels, annotations: notes, ownerReferences } = secret.metadata;
      expect(metadata).toMatchObject({ labels: { ...labels, team: 'a' }, annotations: notes, ownerReferences });
    }, 20);
  }
  const { spec } = await appears('services', namespace, 'j-ssh');
  await patch('services', namespace, 'j-ssh', { spec: { selector: { app: 'x' }, publishNotReadyAddresses: false } });
  await eventually(async () => expect((await get('services', namespace, 'j-ssh')).spec).toEqual(spec), 20);
});

test('under a full Secret quota, pods are admitted, the job says why it waits, and other jobs go on', async () => {
  const namespace = await newNamespace();
  await create(namespace, {
    apiVersion: 'v1',
    kind: 'ResourceQuota',
    metadata: { name: 'q' },
    spec: { hard: { secrets: '0' } },
  });
  await eventually(async () => Boolean((await get('resourcequotas', namespace, 'q')).status.used));
  const job = await create(namespace, volcanoJob('v', { 'key-type': 'ecdsa' }));
  expect((await eventOn(namespace, 'v', 'SyncFailed')).message).toContain('exceeded quota');
  const waiting = await volcanoPod(job, 'worker', 0);
  expect(waiting.spec.volumes).toContainEqual(expect.objectContaining({ name: 'jobssh-files' }));
  await started(suspendedJob('elsewhere'));

  // Someone else takes the name meanwhile: no pod may mount their Secret.
  replica.child.kill('SIGSTOP');
  await patch('resourcequotas', namespace, 'q', { spec: { hard: { secrets: '1' } } });
  // Admission reads the status. The other tests cannot wait for the quota controller to copy it there.
  await request('PATCH', `${pathTo('resourcequotas', namespace, 'q')}/status`, { status: { hard: { secrets: '1' } } });
  const theirs = await eventually(() => create(namespace, secretWith('v-ssh', { a: 'b' })), 8).finally(() =>
    replica.child.kill('SIGCONT'),
  );
  await expect(volcanoPod(job, 'worker', 1)).rejects.toThrow('was not made by jobssh');
  expect(await get('secrets', namespace, 'v-ssh')).toEqual(theirs);
  await remove('secrets', namespace, 'v-ssh');
  await patch('resourcequotas', namespace, 'q', { spec: { hard: { secrets: '5' } } });
  expect((await appears('secrets', namespace, 'v-ssh')).data).toHaveProperty('id_ecdsa');
  await appears('secrets', namespace, `jobssh-scripts-${waiting.metadata.labels['jobssh.dev/scripts']}`);
});

test.concurrent('a job from before the installation gets an Event, and can still be updated', async () => {
  expect((await eventOn(early, 'early', 'NotServed')).message).toContain('delete it and create it again');
  expect(await apply(early, indexedJob('early', {}, { parallelism: 1 }))).toMatchObject({
    code: 0,
    stderr: expect.stringContaining('made without jobssh'),
  });
  expect(await list('secrets', early)).toEqual([]);
});

test.concurrent('a stored job that would be refused as a new one is still served, and can be changed', async () => {
  await appears('secrets', lenient, 's-ssh');
  const { metadata, spec } = await patch('statefulsets', lenient, 's', { spec: { replicas: 1 } });
  expect((await appears('pods', lenient, 's-0')).spec.volumes.map(({ name }) => name)).toContain('jobssh-files');
  const another = { apiVersion: 'apps/v1', kind: 'StatefulSet', spec };
  const copyWith = (notes) => create(lenient, { ...another, metadata: { name: 't', annotations: notes } });
  await expect(copyWith(metadata.annotations)).rejects.toThrow('is unknown');
  await expect(copyWith(annotations())).rejects.toThrow('a directory that jobssh fills');
});

test.concurrent('a scale past the limit, which no webhook sees, gets an Event and keeps the keys', async () => {
  const { namespace, secret } = await started(
    statefulSet('s', {}, { replicas: 1, podManagementPolicy: 'OrderedReady' }),
  );
  await request('PATCH', `${pathTo('statefulsets', namespace, 's')}/scale`, { spec: { replicas: 11_001 } });
  expect((await eventOn(namespace, 's', 'JobRefused')).message).toContain('the limit is 11000');
  expect(await get('secrets', namespace, 's-ssh')).toEqual(secret);
});

test('a CRD that comes later is picked up, and one that goes causes no errors', async () => {
  const served = () => replica.metric('jobssh_kind_served{kind="tfjob"}');
  const from = replica.lines.length;
  expect(await served()).toBe(0);
  await installCrds('tfjob');
  const spec = { tfReplicaSpecs: { Worker: { replicas: 2, template: template() } } };
  const { namespace } = await started({
    apiVersion: 'kubeflow.org/v1',
    kind: 'TFJob',
    metadata: { name: 'tf', annotations: annotations() },
    spec,
  });
  await removeCrd('tfjob');
  await disappears('secrets', namespace, 'tf-ssh');
  await eventually(async () => (await served()) === 0);
  await sleep(4000);
  expect(replica.lines.slice(from).filter((line) => line.includes('tfjob') && !line.includes('"info"'))).toEqual([]);
  expect((await replica.http('/readyz')).status).toBe(200);
});

test('256 replicas each get an RSA key, and no admission waits for them', async () => {
  const { namespace, job } = await started(volcanoJob('big', { 'key-scope': 'replica' }, { tasks: { worker: 256 } }));
  const keys = async () => (await list('secrets', namespace)).flatMap(({ data }) => data['id_rsa.pub'] ?? []);
  await volcanoPod(job, 'worker', 255);
  expect((await keys()).length).toBeLessThan(256);
  await started(suspendedJob('small'));
  expect((await keys()).length).toBeLessThan(256);
  await eventually(async () => (await sleep(2000), new Set(await keys()).size === 256), 240);
}, 300_000);

test('after a restart nothing is written; a Secret of format 1 keeps its keys; lost keys are replaced with a warning', async () => {
  const kept = await started(suspendedJob('kept', { 'key-lifetime': '1h' }));
  const stored = await started(suspendedJob('stored'));
  const lost = await started(volcanoJob('lost', {}, { tasks: { worker: 1 } }));
  const state = { running: { startedAt: new Date(Date.now() - 5000).toISOString() } };
  await setPhase((await runVolcano(lost.job))[0], 'Running', { containerStatuses: [{ name: 'main', state }] });
  const before = await list('secrets', kept.namespace);
  expect(await replica.stop()).toBe(0);
  expect((await get('leases', HOME, 'jobssh')).spec.holderIdentity).toBe('');

  // Written as docs/secrets.md describes the format, with keys from ssh-keygen.
  for (const [name, type] of Object.entries({ id_rsa: 'rsa', ssh_host_ecdsa_key: 'ecdsa' }))
    await must('ssh-keygen', ['-q', '-t', type, '-m', 'PEM', '-N', '', '-C', '', '-f', `${directory}/${name}`]);
  const names = ['id_rsa', 'id_rsa.pub', 'ssh_host_ecdsa_key', 'ssh_host_ecdsa_key.pub'];
  const keys = Object.fromEntries(names.map((name) => [name, readFileSync(`${directory}/${name}`, 'utf8')]));
  const digest = createHash('sha256')
    .update(names.map((name) => `${name}\0${keys[name]}\0`).join(''))
    .digest('base64url');
  const { labels, ownerReferences } = stored.secret.metadata;
  await remove('secrets', stored.namespace, 'stored-ssh');
  await create(
    stored.namespace,
    secretWith('stored-ssh', keys, {
      labels,
      ownerReferences,
      annotations: { 'jobssh.dev/format': '1', 'jobssh.dev/keys-digest': digest },
    }),
  );
  await remove('secrets', lost.namespace, 'lost-ssh');

  replica = await Replica.start();
  expect((await eventOn(lost.namespace, 'lost', 'KeysLost')).message).toContain(
    `kubectl delete pod -n ${lost.namespace} -l jobssh.dev/job-id=${lost.job.metadata.uid}`,
  );
  for (const words of [['lost'], ['-o', 'json']]) {
    expect(await jobssh(['status', '-n', lost.namespace, ...words])).toMatchObject({
      code: 1,
      stdout: expect.stringContaining('1 of its pods still holds the old ones'),
    });
  }
  await eventOn(stored.namespace, 'stored', 'SecretUpdated');
  expect(filesOf(await get('secrets', stored.namespace, 'stored-ssh'))).toMatchObject({
    ...keys,
    config: expect.stringContaining('Host stored-1'),
  });
  await eventually(async () => (await replica.metric('workqueue_depth')) === 0);
  expect(await list('secrets', kept.namespace)).toEqual(before);
  expect(await replica.metric('jobssh_keys_generated_total')).toBe(2);
  expect(await replica.metric('rest_client_requests_total{method="PATCH"')).toBe(1);
});

test('every log line is JSON, and no log line, Event or pod holds key material', async () => {
  const secrets = (await list('secrets')).filter(({ data }) => data);
  const keys = secrets
    .flatMap((secret) => Object.values(filesOf(secret)))
    .filter((text) => text.includes('PRIVATE KEY-----'));
  const seen = JSON.stringify([allLogs.map((line) => JSON.parse(line)), await list('events'), await list('pods')]);
  expect(keys.length).toBeGreaterThan(256);
  expect(seen).not.toContain('PRIVATE KEY');
  const samples = keys.flatMap((key) => [key.split('\n')[1].slice(20, 50), btoa(key).slice(80, 120)]);
  expect(samples.filter((sample) => seen.includes(sample))).toEqual([]);
});
