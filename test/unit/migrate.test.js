import { parse, parseAllDocuments, stringify } from 'yaml';
import { migrateManifest } from '../../src/manifest/migrate.js';
import { parseManifest } from '../../src/manifest/read.js';
import { generateKey } from '../../src/ssh/keys.js';
import { annotations, unannotated, volcanoJob } from '../support/jobs.js';
import { admit } from '../support/planner.js';
import { jobssh } from '../support/shell.js';

const migrate = (text) => migrateManifest(parseManifest('job.yaml', Buffer.from(text)));
const withFlags = (ssh) => unannotated(volcanoJob('a', {}, { plugins: { ssh, svc: [] } }));

const BEFORE = `# About the file.
kind:   ConfigMap   # odd spacing stays
---
# About the job.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: a # its name
spec:
  plugins:
    # Keys for MPI.
    ssh: ["--ssh-port", "2222"]
    svc: []
  tasks:
  - name: w
    replicas: 2
    template: &template
      spec:
        containers: [{name: main, image: 'mpi'}]
  - {name: v, replicas: 1, template: *template}
# The end.
---
kind:   Other
`;
const AFTER = BEFORE.replace('    # Keys for MPI.\n    ssh: ["--ssh-port", "2222"]\n', '').replace(
  'spec:\n',
  '  annotations:\n    # Keys for MPI.\n    jobssh.dev/enabled: "true"\n    jobssh.dev/port: "2222"\nspec:\n',
);

test.each([
  ['as it is', BEFORE],
  ['with CRLF and a byte-order mark', `\uFEFF${BEFORE.replaceAll('\n', '\r\n')}`],
  ['a second time', AFTER],
])('comments, order, anchors and other documents stay in a manifest migrated %s', (_name, text) => {
  expect(migrate(text).text).toBe(AFTER);
});

test.each([
  [null, {}],
  [['--ssh-key-file-path=/home/u/.ssh', '--ssh-port=23'], { 'ssh-dir': '/home/u/.ssh', port: '23' }],
  [['--ssh-key-file-path', '/home/u/.ssh', '-ssh-port', 23], { 'ssh-dir': '/home/u/.ssh', port: '23' }],
  [['-ssh-port=0x17'], { port: '23' }],
  [['--ssh-port 23', '--no-root'], { port: '23' }],
])('the flags %j become annotations, and JSON stays JSON', (flags, options) => {
  const { metadata, spec } = JSON.parse(migrate(JSON.stringify(withFlags(flags))).text);
  expect([metadata.annotations, spec.plugins]).toEqual([annotations(options), { svc: [] }]);
});

test.each([
  [{}, {}],
  [{ ssh: ['--ssh-port=23'] }, { port: '23' }],
])('a job with the mpi plugin and %j keeps that plugin, is served, and is not migrated twice', (more, options) => {
  const mpi = ['--master=mpimaster'];
  const { text, jobs } = migrate(stringify(unannotated(volcanoJob('a', {}, { plugins: { mpi, ...more } }))));
  const job = parse(text);
  expect([job.metadata.annotations, job.spec.plugins]).toEqual([annotations(options), { mpi }]);
  expect(jobs[0].change.notes).toContainEqual(expect.stringContaining('the mpi plugin stays'));
  expect(admit(job)).toMatchObject({ newlyServed: { name: 'a' }, warnings: [] });
  expect(migrate(text)).toEqual({ text, jobs: [] });
});

test('a saved copy of an adopted job is no longer adopted once it is migrated', () => {
  const saved = volcanoJob('a', {}, { plugins: { mpi: [], ssh: [] } });
  saved.metadata.annotations['applied.jobssh.dev/adopted'] = 'true';
  expect(admit(saved).newlyServed.adopted).toBe(true);
  expect(admit(parse(migrate(stringify(saved)).text)).newlyServed.adopted).toBe(false);
});

test('jobs of a List that share their plugins through an anchor are each migrated', () => {
  const job = (name, plugins) =>
    `- {apiVersion: batch.volcano.sh/v1alpha1, kind: Job, metadata: {name: ${name}}, spec: {plugins: ${plugins}}}\n`;
  const text = `kind: List\nitems:\n${job('a', '&p {ssh: [--ssh-port=23], env: []}')}${job('b', '*p')}${job('c', '{<<: *p}')}`;
  const { items } = parse(migrate(text).text, { merge: true });
  expect(items.map(({ metadata, spec }) => [metadata.annotations, spec.plugins])).toEqual(
    Array(3).fill([annotations({ port: '23' }), { env: [] }]),
  );
});

test('an inline key becomes a Secret that render accepts, and never reaches the report', async () => {
  const { privateKey, publicKey } = await generateKey('rsa');
  const input = stringify(withFlags([`--ssh-private-key=${privateKey}`, '--ssh-public-key', `${publicKey} me`]));
  const { code, stdout, stderr } = await jobssh(['migrate', '-f', '-'], { input });
  expect(code).toBe(0);
  expect(stderr).toMatch(/hosts outside the job are now checked[^]*now in the Secret a-ssh-key/);
  expect(stderr).not.toContain(privateKey.split('\n')[2]);
  const [secret, job] = parseAllDocuments(stdout).map((document) => document.toJS());
  expect(secret.stringData).toEqual({ 'ssh-privatekey': privateKey });
  expect(JSON.stringify(job)).not.toContain('PRIVATE');
  const rendered = await jobssh(['render', '-f', '-'], { input: stdout });
  expect(rendered).toMatchObject({ code: 0, stderr: '', stdout: expect.stringContaining(publicKey) });
});

test.each([
  [{ ssh: ['--ssh-port=http'] }, /jobssh.dev\/port is "http"/],
  [{ ssh: ['--ssh-port'] }, /--ssh-port in spec.plugins.ssh has no value/],
  [{ ssh: ['--ssh-private-key=nonsense'] }, /--ssh-private-key is not a private key/],
])('a job with the plugins %j is left as it was, with the reason', async (plugins, reason) => {
  const input = JSON.stringify(unannotated(volcanoJob('a', {}, { plugins })));
  expect(await jobssh(['migrate', '-f', '-'], { input })).toEqual({
    code: 1,
    stdout: input,
    stderr: expect.stringMatching(reason),
  });
});

const CRON_JOB = `apiVersion: batch.volcano.sh/v1alpha1
kind: CronJob
metadata:
  name: nightly
spec:
  schedule: "0 2 * * *"
  jobTemplate:
    spec:
      plugins:
        ssh: []
        svc: []
`;

test('a Volcano CronJob gets the annotations on its job template', () => {
  expect(migrate(CRON_JOB).text).toBe(
    CRON_JOB.replace('        ssh: []\n', '').replace(
      'jobTemplate:\n',
      '$&    metadata:\n      annotations:\n        jobssh.dev/enabled: "true"\n',
    ),
  );
});

test("the inline key of a CronJob in a List goes before it, in a Secret of the CronJob's name that render finds", async () => {
  const { privateKey, publicKey } = await generateKey('ecdsa');
  const jobTemplate = { metadata: null, spec: withFlags([`--ssh-private-key=${privateKey}`]).spec };
  const cronJob = { ...parse(CRON_JOB), metadata: { name: 'nightly', namespace: 'team' }, spec: { jobTemplate } };
  const { text } = migrate(JSON.stringify({ kind: 'List', items: [cronJob] }));
  expect(JSON.parse(text).items.map(({ metadata }) => metadata)).toEqual([
    { name: 'nightly-ssh-key', namespace: 'team' },
    cronJob.metadata,
  ]);
  const rendered = await jobssh(['render', '-f', '-'], { input: text });
  expect(rendered).toMatchObject({ code: 0, stderr: '', stdout: expect.stringContaining(publicKey) });
});

const object = (apiVersion, kind, rest) => ({ apiVersion, kind, metadata: { name: 'outer' }, ...rest });
const workflow = (manifest) =>
  object('argoproj.io/v1alpha1', 'Workflow', { spec: { templates: [{ name: 'main' }, { resource: { manifest } }] } });
const { spec } = withFlags([]);
const IN_WORKFLOW =
  /Workflow outer: left as it was: .* at spec.templates\[1].resource.manifest, which migrate does not/;

test.concurrent.each([
  [
    'a JobTemplate',
    object('flow.volcano.sh/v1alpha1', 'JobTemplate', { spec }),
    /JobTemplate outer: .* at spec.plugins, and a JobFlow.* label the namespace jobssh.dev\/adopt=true/,
  ],
  [
    "a JobFlow's patch",
    object('flow.volcano.sh/v1alpha1', 'JobFlow', { spec: { flows: [{ patch: { jobSpec: spec } }] } }),
    /at spec.flows\[0].patch.jobSpec.plugins/,
  ],
  ['an Argo workflow', workflow(stringify(withFlags([])).replace('name: a', 'name: {{inputs.name}}')), IN_WORKFLOW],
  ['an Argo workflow, with its flags on further lines', workflow(stringify(withFlags(['--ssh-port=23']))), IN_WORKFLOW],
  ['an Argo workflow, as JSON', workflow(JSON.stringify(withFlags(null))), IN_WORKFLOW],
  ['an Argo workflow, with the mpi plugin', workflow(stringify(withFlags([])).replace('ssh:', 'mpi:')), IN_WORKFLOW],
  ['a ConfigMap', object('v1', 'ConfigMap', { data: { 'job.yaml': CRON_JOB } }), /at data\["job.yaml"]/],
  [
    'a list of objects of any kind',
    object('example.com/v1', 'Bundle', { objects: [withFlags([])] }),
    /at objects\[0].spec.plugins/,
  ],
])('a job inside %s is named, and the other jobs are still migrated', async (_name, outer, named) => {
  const input = `${stringify(outer)}---\n${BEFORE}`;
  expect(await jobssh(['migrate', '-f', '-'], { input })).toEqual({
    code: 1,
    stdout: `${stringify(outer)}---\n${AFTER}`,
    stderr: expect.stringMatching(named),
  });
});

test.each([
  ['a workflow whose job has no such plugin', workflow(CRON_JOB.replace('ssh: []', '# ssh: []') + 'image: mpi:1\n')],
  ['another product with plugins', object('example.com/v1', 'Editor', { spec: { plugins: { ssh: [] } } })],
  [
    "kubectl's record of an earlier version",
    { ...withFlags([]), spec: {}, metadata: { name: 'a', annotations: { last: JSON.stringify(withFlags([])) } } },
  ],
])('there is nothing to report in %s', (_name, outer) => {
  expect(migrate(stringify(outer)).jobs).toEqual([]);
});
