import { readFileSync } from 'node:fs';
import { HOME } from '../support/chart.js';
import { installCrds } from '../support/crds.js';
import {
  IMAGE,
  annotations,
  indexedJob,
  statefulSet,
  suspendedJob,
  template,
  unannotated,
  volcanoJob,
} from '../support/jobs.js';
import {
  appears,
  apply,
  create,
  filesOf,
  get,
  kubectl,
  list,
  newNamespace,
  patch,
  pathTo,
  request,
  secretWith,
} from '../support/kube.js';
import { useJobssh } from '../support/replica.js';
import { eventually, must, scratch } from '../support/shell.js';
import { volcanoPod } from '../support/volcano.js';

const replicas = useJobssh();
const directory = scratch();
let namespace;

async function keyFile(name, ...args) {
  await must('ssh-keygen', ['-q', '-f', `${directory}/${name}`, ...args]);
  return readFileSync(`${directory}/${name}`, 'utf8');
}

beforeAll(async () => {
  await installCrds('vcjob');
  namespace = await newNamespace();
  await create(
    namespace,
    secretWith('locked', { id_ed25519: await keyFile('locked', '-t', 'ed25519', '-N', 'secret words') }),
  );
  await create(namespace, secretWith('weak', { id_rsa: await keyFile('weak', '-t', 'rsa', '-b', '1024', '-N', '') }));
  await create(namespace, secretWith('public', { 'ssh-privatekey': readFileSync(`${directory}/weak.pub`, 'utf8') }));
  await create(namespace, secretWith('empty', { other: 'text' }));
  await create(namespace, {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { name: 'served-ssh' },
    spec: { clusterIP: 'None' },
  });
});

async function expectRefusal(manifest, sentence) {
  const { code, stderr } = await apply(namespace, manifest);
  expect(stderr.split('denied the request: ')[1]).toMatch(sentence);
  expect(stderr.split('denied the request: ')[1].trim()).not.toContain('\n');
  expect(code).toBe(1);
}

const misspelt = { ...suspendedJob('x'), metadata: { name: 'x', annotations: { 'jobssh.dev/enbaled': 'true' } } };

test.concurrent.each([
  ['a misspelt enabled', misspelt, /"jobssh.dev\/enbaled" is unknown; did you mean jobssh.dev\/enabled\?/],
  ['a bad value', suspendedJob('x', { 'key-type': 'dsa' }), /key-type is "dsa" but must be one of rsa, rsa-3072/],
  [
    'a path with a line break',
    suspendedJob('x', { 'ssh-dir': '/a\nProxyCommand evil' }),
    /ssh-dir is "\/a\\nProxyCommand evil" but/,
  ],
  [
    'a host name with a line break',
    volcanoJob('x', {}, { pod: { hostname: 'h\nProxyCommand evil' } }),
    /host name "h\\nProxy/,
  ],
  ['a subdomain with a space', volcanoJob('x', {}, { pod: { subdomain: 'a b' } }), /subdomain "a b"/],
  ['a task name with a quote', volcanoJob('x', {}, { tasks: { "w'": 1 } }), /task name "w'"/],
  [
    'a host name of 64 characters',
    volcanoJob('x'.repeat(54), {}, { tasks: { worker: 11 } }),
    /has 64 characters but 63 is the limit/,
  ],
  [
    "an annotation against a flag of Volcano's ssh plugin",
    volcanoJob('x', { port: '22' }, { plugins: { ssh: ['--ssh-port=2222'] } }),
    /port is "22", which contradicts --ssh-port in spec.plugins.ssh; remove the annotation/,
  ],
  ['an unknown container', suspendedJob('x', { containers: 'mian' }), /containers names "mian", .* it has "main"/],
  ['an unknown task', volcanoJob('x', { 'hostfile-tasks': 'workers' }), /hostfile-tasks names "workers"/],
  ['two billion replicas', statefulSet('x', {}, { replicas: 2e9 }), /2000000000 replicas but the limit is 11000/],
  [
    'too many replica keys',
    statefulSet('x', { 'key-scope': 'replica' }, { replicas: 1025 }),
    /limit with key-scope: replica is 1024/,
  ],
  [
    'a key with a passphrase',
    suspendedJob('x', { 'private-key-secret': 'locked' }),
    /id_ed25519 in the Secret locked .* has a passphrase/,
  ],
  ['a weak key', suspendedJob('x', { 'private-key-secret': 'weak' }), /is a weak key \(RSA of 1024 bits\)/],
  ['a public key', suspendedJob('x', { 'private-key-secret': 'public' }), /is a public key/],
  [
    'a Secret with no key',
    suspendedJob('x', { 'private-key-secret': 'empty' }),
    /holds no key; store the private key under/,
  ],
  ['a missing Secret', suspendedJob('x', { 'private-key-secret': 'nope' }), /nope .* does not exist/],
  [
    'an own key with a lifetime',
    suspendedJob('x', { 'private-key-secret': 'a', 'key-lifetime': '1h' }),
    /fixes one key .*key-lifetime/,
  ],
  [
    'an own key for each replica',
    suspendedJob('x', { 'private-key-secret': 'a', 'key-scope': 'replica' }),
    /fixes one key .*key-scope/,
  ],
  [
    'a NetworkPolicy that the operator has not allowed',
    suspendedJob('x', { 'network-policy': 'ingress' }),
    /set the chart value jobNetworkPolicies/,
  ],
  ['a short lifetime', suspendedJob('x', { 'key-lifetime': '9m' }), /must be a duration from 10m/],
  [
    'replica keys with no names',
    suspendedJob('x', { 'key-scope': 'replica' }, { completionMode: 'NonIndexed' }),
    /needs pods with stable names/,
  ],
  ["someone else's Service", suspendedJob('served'), /the Service served-ssh exists and was not made by jobssh/],
])('kubectl apply refuses %s', (_name, manifest, sentence) => expectRefusal(manifest, sentence));

test('a Secret that is not ours is never changed, and secret-name is the way out', async () => {
  const theirs = await create(namespace, secretWith('taken-ssh', { id_rsa: 'theirs' }));
  await expectRefusal(
    suspendedJob('taken'),
    /the Secret taken-ssh exists and was not made by jobssh; set jobssh.dev\/secret-name/,
  );
  await create(namespace, suspendedJob('taken', { 'secret-name': 'other' }));
  await appears('secrets', namespace, 'other');
  await expectRefusal(statefulSet('second', { 'secret-name': 'other' }), /the Secret other belongs to job\/taken/);
  await kubectl(namespace, 'delete', 'job.batch', 'taken');
  expect(await get('secrets', namespace, 'taken-ssh')).toEqual(theirs);
});

test('a running Job can be neither enabled, turned off nor given another port; a suspended one can be enabled', async () => {
  await apply(namespace, unannotated(indexedJob('runs')));
  await expectRefusal(indexedJob('runs'), /cannot be enabled on a Job that already runs/);
  await apply(namespace, indexedJob('on'));
  await expectRefusal(indexedJob('on', { enabled: 'false' }), /cannot be turned off/);
  await expectRefusal(unannotated(indexedJob('on')), /cannot be turned off/);
  await expectRefusal(indexedJob('on', { port: '2222' }), /jobssh.dev\/port cannot change/);
  expect(await apply(namespace, indexedJob('on', { port: ' 22 ', 'key-type': 'RSA', slots: '4' }))).toMatchObject({
    code: 0,
  });
  await eventually(async () =>
    expect(filesOf(await get('secrets', namespace, 'on-ssh')).hostfile).toBe('on-0 slots=4\non-1 slots=4\n'),
  );

  await apply(namespace, unannotated(suspendedJob('waits')));
  expect(await apply(namespace, suspendedJob('waits'))).toMatchObject({ code: 0 });
  await appears('secrets', namespace, 'waits-ssh');
});

test.each([[[]], [['--server-side']]])('a second kubectl apply %j keeps the label and the keys', async (flags) => {
  const name = `twice${flags.length}`;
  for (const manifest of [
    (count) => volcanoJob(name, {}, { tasks: { worker: count } }),
    () => indexedJob(`${name}-job`),
  ]) {
    expect(await apply(namespace, manifest(1), ...flags)).toMatchObject({ code: 0, stderr: '' });
    const { data } = await appears('secrets', namespace, `${manifest(1).metadata.name}-ssh`);
    expect(await apply(namespace, manifest(2), ...flags)).toMatchObject({ code: 0, stderr: '' });
    expect((await get('secrets', namespace, `${manifest(1).metadata.name}-ssh`)).data.id_rsa).toBe(data.id_rsa);
  }
  const pod = await volcanoPod(
    await request('GET', pathTo('jobs', namespace, name, 'batch.volcano.sh/v1alpha1')),
    'worker',
    1,
  );
  expect(pod.spec.containers[0].volumeMounts).toContainEqual(
    expect.objectContaining({ mountPath: '/root/.ssh/id_rsa' }),
  );
});

test('a dry run of a job or a pod makes nothing, where a real pod has the Secret made', async () => {
  const empty = await newNamespace();
  // With the Lease taken away, only an admission can make a Secret.
  await patch('leases', HOME, 'jobssh', { spec: { holderIdentity: 'another', leaseDurationSeconds: 3600 } });
  try {
    await eventually(async () => !(await replicas[0].leads()));
    expect(await apply(empty, indexedJob('dry'), '--dry-run=server')).toMatchObject({ code: 0, stderr: '' });
    const job = await create(empty, volcanoJob('real', { 'key-type': 'ecdsa' }));
    const { apiVersion, kind, metadata } = job;
    const pod = {
      metadata: {
        name: 'real-worker-1',
        labels: { 'jobssh.dev/job-kind': 'vcjob', 'volcano.sh/task-spec': 'worker' },
        ownerReferences: [{ apiVersion, kind, name: 'real', uid: metadata.uid, controller: true }],
      },
      spec: template().spec,
    };
    const { spec } = await request('POST', `${pathTo('pods', empty)}?dryRun=All`, pod);
    expect(spec.volumes.map(({ name }) => name)).toContain('jobssh-files');
    expect(await list('secrets', empty)).toEqual([]);
    await volcanoPod(job, 'worker', 0);
    await appears('secrets', empty, 'real-ssh');
  } finally {
    await patch('leases', HOME, 'jobssh', { spec: { holderIdentity: '' } });
  }
});

test("generateName and a CronJob's jobs get their Secrets", async () => {
  const { metadata } = await create(namespace, {
    ...indexedJob(''),
    metadata: { generateName: 'gen-', annotations: annotations() },
  });
  expect(filesOf(await appears('secrets', namespace, `${metadata.name}-ssh`)).config).toContain(
    `Host ${metadata.name}-1\n`,
  );
  const jobTemplate = { metadata: { annotations: annotations() }, spec: indexedJob('').spec };
  const cronJob = {
    apiVersion: 'batch/v1',
    kind: 'CronJob',
    metadata: { name: 'nightly' },
    spec: { schedule: '0 0 29 2 *', jobTemplate },
  };
  expect(await apply(namespace, cronJob)).toMatchObject({ code: 0, stderr: '' });
  await kubectl(namespace, 'create', 'job', 'nightly-1', '--from=cronjob/nightly');
  await appears('secrets', namespace, 'nightly-1-ssh');
});

test('a pod that only carries the label gets no keys', async () => {
  const labels = { 'jobssh.dev/job-kind': 'job' };
  const pod = {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name: 'stray', labels },
    spec: { containers: [{ name: 'main', image: IMAGE }] },
  };
  expect((await apply(namespace, pod)).stderr).toContain('this pod gets no keys');
  expect((await get('pods', namespace, 'stray')).spec.volumes.map(({ name }) => name)).toEqual([
    expect.stringMatching(/^kube-api/),
  ]);
});
