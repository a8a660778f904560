import { writeFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { parse } from 'yaml';
import { installCrds } from '../support/crds.js';
import { annotations, indexedJob, statefulSet, suspendedJob, template, unannotated } from '../support/jobs.js';
import {
  SERVER,
  appears,
  create,
  eventOn,
  filesOf,
  get,
  kubeconfigFor,
  kubectl,
  list,
  newNamespace,
  patch,
  pathTo,
  remove,
  request,
} from '../support/kube.js';
import { runJobSet, runKubeflow } from '../support/operators.js';
import { Replica, stopReplicas, useJobssh } from '../support/replica.js';
import { eventually, jobssh, must, run, scratch } from '../support/shell.js';

useJobssh();
const directory = scratch();
let namespace, broken, files;

function file(name, text) {
  writeFileSync(`${directory}/${name}`, text, { mode: 0o700 });
  return `${directory}/${name}`;
}

const status = (...args) => jobssh(['status', '-n', namespace, ...args]);

beforeAll(async () => {
  [namespace, broken] = await Promise.all([newNamespace(), newNamespace()]);
  await create(namespace, indexedJob('ring'));
  await create(namespace, suspendedJob('twin', { 'key-type': 'ecdsa' }));
  await create(
    namespace,
    statefulSet(
      'twin',
      { 'secret-name': 'twin-keys', 'key-scope': 'replica', 'key-lifetime': '24h', 'key-type': 'ed25519' },
      { serviceName: 'twin' },
    ),
  );
  await create(namespace, unannotated(suspendedJob('unrelated')));
  files = filesOf(await appears('secrets', namespace, 'ring-ssh'));
  await eventOn(namespace, 'ring', 'SecretCreated');
  await eventually(
    async () =>
      (await list('pods', namespace)).length === 4 &&
      (await list('secrets', namespace, 'jobssh.dev/job-id')).length === 6,
  );
});

test('status shows the fingerprints as ssh-keygen does, the hosts, pods and Events, and no private key', async () => {
  const fingerprint = async (name) =>
    (await must('ssh-keygen', ['-l', '-f', file('key.pub', files[name])])).split(' ')[1];
  const text = await status('ring');
  expect(text).toMatchObject({ code: 0, stderr: '' });
  for (const part of [
    await fingerprint('id_rsa.pub'),
    await fingerprint('ssh_host_ecdsa_key.pub'),
    'ring-0, ring-1',
    'keys mounted',
    'SecretCreated',
  ]) {
    expect(text.stdout).toContain(part);
  }
  const [json, yaml] = await Promise.all([status('Job/ring', '-o', 'json'), status('jobs.batch/ring', '-o', 'yaml')]);
  expect(parse(yaml.stdout)).toMatchObject({ ...JSON.parse(json.stdout), events: expect.any(Array) });
  expect(JSON.parse(json.stdout)).toMatchObject({
    state: 'Ready',
    port: 22,
    secret: { keyType: 'rsa' },
    pods: [{ mounted: true }, { mounted: true }],
  });
  expect(text.stdout + json.stdout).not.toContain('PRIVATE');
  expect((await jobssh(['-n', namespace, 'status', 'sts', 'twin'])).stdout).toMatch(
    /twin-0 +SHA256:\S+ +ends \S+ \(in 23h5\dm\)\n +twin-1 /,
  );
});

test('status prints public files and refuses others', async () => {
  for (const name of ['config', 'authorized_keys', 'hostfile'])
    expect((await status('ring', '--file', name)).stdout).toBe(files[name]);
  expect(await status('ring', '--file', 'id_rsa')).toEqual({
    code: 2,
    stdout: '',
    stderr: expect.stringContaining('never a private key'),
  });
});

test('status lists the annotated jobs of a namespace, or of all', async () => {
  const cells = ({ stdout }) =>
    stdout
      .trim()
      .split('\n')
      .map((line) => line.split(/ +/));
  expect(cells(await status())).toEqual([
    ['NAME', 'HOSTS', 'AGE', 'RUNTIME', 'EXIT', 'STATE'],
    ['job/ring', '2', expect.any(String), '-', '-', 'Starting'],
    ['job/twin', '2', expect.any(String), '-', '-', 'Suspended'],
    ['statefulset/twin', '2', expect.any(String), '-', '-', 'Starting'],
  ]);
  expect(cells(await status('-o', 'wide')).map((row) => row.slice(3, 7))).toEqual([
    ['SECRET', 'KEY', 'PORT', 'MOUNTED'],
    ['ring-ssh', 'rsa', '22', '2/2'],
    ['twin-ssh', 'ecdsa', '22', '0/0'],
    ['twin-keys', 'ed25519', '22', '2/2'],
  ]);
  expect(cells(await status('-A', '-o', 'wide'))).toContainEqual(
    expect.arrayContaining([namespace, 'job/ring', expect.stringMatching(/^SHA256:/)]),
  );
});

test.each([
  [['status', 'twin'], 2, /ambiguous; name one of job\/twin, statefulset\/twin/],
  [['doctor', 'nope'], 1, /the job nope was not found/],
  [['status', 'job/ring', 'job/twin'], 2, /name one job/],
  [['render', '-f', 'a', '-f', 'b'], 2, /one file at a time/],
  [['status', 'pod/ring'], 2, /knows no kind "pod"/],
  [['status', '-o', 'xml'], 2, /Allowed choices/],
  [['status', '--context', 'nope'], 2, /no context "nope"; it has test/],
  [['doctor', '--kubeconfig', '/no/such/file'], 2, /no kubeconfig found at \/no\/such\/file/],
  [['exec', 'ring', 'hostname'], 2, /a command goes after --/],
  [['exec', 'ring'], 2, /give a command after --/],
  [['exec', 'ring', '--parallel=0', '--', 'true'], 2, /a number from 1 to 1024/],
  [['ssh', 'nope'], 1, /the job nope was not found/],
  [['ssh', 'ring'], 1, /host ring-0 is pending; the job's hosts are ring-0 \(pending\), ring-1 \(pending\)/],
  [['ssh-config', 'unrelated'], 1, /job\/unrelated has no SSH: jobssh is not enabled/],
  [['controller', '--webhook-port', 'x'], 2, /--webhook-port must be a number/],
])('%j exits with %d and one sentence', async (args, code, sentence) => {
  const result = await jobssh(['-n', namespace, ...args]);
  expect(result).toEqual({ code, stdout: '', stderr: expect.stringMatching(sentence) });
  expect(result.stderr.trim()).not.toContain('\n');
});

test('doctor says where a misplaced annotation belongs, and the status table lists the job', async () => {
  await create(broken, unannotated(suspendedJob('inner', {}, { pod: { metadata: { annotations: annotations() } } })));
  const spec = { schedule: '0 0 29 2 *', jobTemplate: { spec: suspendedJob('').spec } };
  await create(broken, {
    apiVersion: 'batch/v1',
    kind: 'CronJob',
    metadata: { name: 'cron', annotations: annotations() },
    spec,
  });
  await kubectl(broken, 'create', 'job', 'cron-1', '--from=cronjob/cron');
  await create(broken, { ...suspendedJob(''), metadata: { name: 'label', labels: annotations() } });
  await create(broken, {
    ...suspendedJob(''),
    metadata: { name: 'prefix', annotations: { 'jobssh.io/enabled': 'true' } },
  });
  expect(await jobssh(['status', '-n', broken])).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/\njob\/inner .* Problem\njob\/label .* Problem\njob\/prefix .* Problem\n$/),
  });
  for (const [name, fix] of [
    ['inner', "move them to the job's own metadata"],
    ['cronjob/cron', 'move them to spec.jobTemplate'],
    ['cron-1', 'move them to spec.jobTemplate'],
    ['label', 'make it an annotation'],
    ['prefix', 'start its name with exactly jobssh.dev/'],
  ]) {
    const { code, stdout, stderr } = await jobssh(['doctor', '-n', broken, name]);
    expect({ code, text: stdout + stderr }).toEqual({
      code: 1,
      text: expect.stringContaining(`Fix: ${fix}`),
    });
  }
});

test('the status table sees pods from before jobssh was enabled, and blames no child and no unused Service', async () => {
  const where = await newNamespace();
  await installCrds('jobset', 'pytorchjob');
  await create(where, unannotated(statefulSet('old', {}, { updateStrategy: { type: 'OnDelete' } })));
  await appears('pods', where, 'old-1');
  await patch('statefulsets', where, 'old', { metadata: { annotations: annotations() } });

  const inner = { spec: suspendedJob('', {}, { pod: { metadata: { annotations: annotations() } } }).spec };
  const spec = { replicatedJobs: [{ name: 'worker', replicas: 2, template: inner }] };
  await runJobSet(
    await create(where, { apiVersion: 'jobset.x-k8s.io/v1alpha2', kind: 'JobSet', metadata: { name: 'set' }, spec }),
  );

  const torch = { pytorchReplicaSpecs: { Worker: { replicas: 1, template: template({ subdomain: 'unused' }) } } };
  const metadata = { name: 'torch', annotations: annotations() };
  await runKubeflow(await create(where, { apiVersion: 'kubeflow.org/v1', kind: 'PyTorchJob', metadata, spec: torch }));
  await request('PATCH', `${pathTo('pods', where, 'torch-worker-0')}/status`, { status: { phase: 'Running' } });

  await Promise.all(['old-ssh', 'torch-ssh'].map((name) => appears('secrets', where, name)));
  const { items } = JSON.parse((await jobssh(['status', '-n', where, '-o', 'json'])).stdout);
  expect(items.map(({ name, problems }) => [name, ...problems.map(({ problem }) => problem)])).toEqual([
    ['old', ...[0, 1].map((index) => expect.stringContaining(`pod old-${index} has no keys: it was made before`))],
    ['set', expect.stringContaining('no effect on a pod template')],
    ['torch'],
  ]);
});

test("KUBECONFIG lists, the context's namespace and a credential plugin work, and what may not be read is said", async () => {
  await kubectl(namespace, 'create', 'role', 'viewer', '--verb=get,list', '--resource=jobs.batch,pods,events');
  await kubectl(namespace, 'create', 'rolebinding', 'viewer', '--role=viewer', `--serviceaccount=${namespace}:default`);
  const token = (await kubectl(namespace, 'create', 'token', 'default')).trim();
  const apiVersion = 'client.authentication.k8s.io/v1';
  const plugin = file(
    'plugin',
    `#!/bin/sh\necho '${JSON.stringify({ apiVersion, kind: 'ExecCredential', status: { token } })}'\n`,
  );
  const viewer = file('viewer', kubeconfigFor({ exec: { apiVersion, command: plugin } }, SERVER, namespace));
  const env = { KUBECONFIG: ['/no/such/file', file('empty', ''), viewer, process.env.KUBECONFIG].join(':') };
  const result = await eventually(async () => {
    const attempt = await jobssh(['status', 'ring'], { env });
    return attempt.code === 0 && attempt;
  }, 20);
  expect(result.stdout).toMatch(/ring-ssh, not seen\n[^]*keys mounted[^]*not seen: you may not read Secrets/);
});

test.each([
  [
    'a server that is not there',
    () => kubeconfigFor(undefined, { ...SERVER, server: 'https://127.0.0.1:1' }),
    /cannot reach the API server at https:\/\/127.0.0.1:1/,
  ],
  ['a bad token', () => kubeconfigFor({ token: 'nope' }), /refused the kubeconfig's credentials/],
  [
    'a missing credential plugin',
    () => kubeconfigFor({ exec: { apiVersion: 'client.authentication.k8s.io/v1', command: '/no/plugin' } }),
    /cannot get credentials/,
  ],
  ['broken YAML', () => 'users:\n- token: hunter2\n  [', /not valid YAML \(line \d\)\n$/],
])('%s exits with 2', async (_name, config, sentence) => {
  expect(await jobssh(['status', '--kubeconfig', file('config', config())])).toEqual({
    code: 2,
    stdout: '',
    stderr: expect.stringMatching(sentence),
  });
});

test('colour comes only on a terminal, and not with NO_COLOR', async () => {
  const onTerminal = (env) =>
    must('script', ['-qec', `node dist/jobssh.js status -n ${namespace} ring`, '/dev/null'], {
      env: { TERM: 'xterm', NO_COLOR: '', ...env },
    });
  expect(await onTerminal()).toContain('\x1b[32mReady');
  expect((await onTerminal({ NO_COLOR: '1' })) + (await status('ring')).stdout).not.toContain('\x1b');
});

test('doctor names a served namespace that is gone or lost its RoleBinding, and a release that serves the same jobs', async () => {
  const [gone, unbound] = await Promise.all([newNamespace(), newNamespace()]);
  const binding = (where) => kubectl(where, 'create', 'rolebinding', 'second-jobs', '--role=any', '--user=any');
  await Promise.all([binding(gone), binding(namespace)]);
  await remove('namespaces', undefined, gone);
  const { metadata, webhooks, ...rest } = await get('mutatingwebhookconfigurations', undefined, 'jobssh');
  const values = [gone, unbound, namespace];
  const namespaceSelector = { matchExpressions: [{ key: 'kubernetes.io/metadata.name', operator: 'In', values }] };
  await create(undefined, {
    ...rest,
    metadata: { name: 'second', labels: metadata.labels },
    webhooks: webhooks.map((webhook) => ({ ...webhook, namespaceSelector })),
  });
  try {
    const { ok, problems, passed } = JSON.parse((await jobssh(['doctor', '-n', gone, '-o', 'json'])).stdout);
    expect(ok).toBe(false);
    expect(passed).toContain(`namespaces served: ${namespace}`);
    expect(problems.map(({ problem }) => problem)).toEqual(
      expect.arrayContaining([
        expect.stringContaining(`the releases jobssh and second both serve the namespaces ${gone}, `),
        expect.stringMatching(`^the namespace ${gone} is in the chart's .* (is being deleted|does not exist)$`),
        expect.stringContaining(`jobssh has no rights in the namespace ${unbound}`),
      ]),
    );
    expect((await status('ring')).stdout).toContain('the releases jobssh and second both serve');
  } finally {
    await remove('mutatingwebhookconfigurations', undefined, 'second');
  }
});

test('status names each object that a job needs and lacks, and does not take a copy for it', async () => {
  const where = await newNamespace();
  const { metadata } = await create(where, suspendedJob('j', { 'key-lifetime': '24h' }));
  const authority = `j-ssh-ca-${metadata.uid.slice(0, 8)}`;
  const [secret] = await Promise.all([appears('secrets', where, authority), appears('services', where, 'j-ssh')]);
  await stopReplicas();
  await create(where, { ...secret, metadata: { name: 'copy', labels: secret.metadata.labels } });
  await Promise.all([remove('secrets', where, authority), remove('services', where, 'j-ssh')]);
  const { problems } = JSON.parse((await jobssh(['status', '-n', where, 'j', '-o', 'json'])).stdout);
  await Replica.start();
  expect(problems.map(({ problem }) => problem)).toEqual([
    `the Secret ${authority} is missing`,
    'the Service j-ssh is missing',
  ]);
});

describe('installed outside the checkout', () => {
  // npm needs the machine's network, which the cluster's namespace lacks. The parent process is still on it.
  const npm = (args, cwd) =>
    must('nsenter', ['-t', String(process.ppid), '--net', 'npm', '--prefer-offline', ...args], { cwd });

  // test/release installs from a git URL too.
  test("from npm pack's file, jobssh and kubectl jobssh work", async () => {
    const prefix = `${directory}/prefix`;
    const file = await npm(['pack', '--silent', '--ignore-scripts', '--pack-destination', directory], resolve('.'));
    await npm(['install', '--global', '--prefix', prefix, `${directory}/${file.trim()}`], directory);
    const options = { cwd: directory, env: { PATH: `${prefix}/bin:${process.env.PATH}` } };
    expect(await must('kubectl', ['jobssh', 'status', '-n', namespace, 'ring'], options)).toContain('ring-ssh');
    expect(await must('kubectl', ['jobssh', 'status', '--help'], options)).toContain('kubectl jobssh status -A');
    expect(await run('jobssh', ['--version'], options)).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/^\d+\.\d+\.\d+\n$/),
    });
    await stopReplicas();
    await Replica.start({ command: [`${prefix}/bin/jobssh`] });
    await create(broken, suspendedJob('installed'));
    await appears('secrets', broken, 'installed-ssh');
    const scripts = await eventually(async () => (await list('secrets', broken, 'jobssh.dev/scripts'))[0]);
    expect(filesOf(scripts).serve).toContain('#!/bin/sh');
  });
});
