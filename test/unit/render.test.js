import { readFileSync, readdirSync } from 'node:fs';
import { parse, parseAllDocuments, stringify } from 'yaml';
import { generateKey } from '../../src/ssh/keys.js';
import { annotations, indexedJob, volcanoJob } from '../support/jobs.js';
import { jobssh, run } from '../support/shell.js';

const env = { KUBECONFIG: '/no/such/file' };
const render = (input, ...flags) => jobssh(['render', '-f', '-', ...flags], { input, env });
const objectsIn = ({ stdout }) => parseAllDocuments(stdout).map((document) => document.toJS());
/** The keys are new in every run. */
const withoutKeys = (result) => ({ ...result, stdout: result.stdout.replace(/AAAA\S+|(fingerprint|digest): .*/g, '') });

const YAML = readFileSync('examples/volcano.yaml', 'utf8').replace(
  '  annotations:\n',
  '$&    jobssh.dev/key-type: ecdsa\n',
);
const JOB = parse(YAML);

test.concurrent.each(readdirSync('examples').filter((file) => file !== 'trainjob.yaml'))(
  'examples/%s renders with no warning and no private key',
  async (file) => {
    const result = await jobssh(['render', '-f', `examples/${file}`], { env });
    expect(result).toMatchObject({ code: 0, stderr: expect.stringMatching(/^(.* only that of pool-0 is shown\n)?$/) });
    expect(result.stdout).not.toMatch(/BEGIN .*PRIVATE KEY/);
    expect(
      objectsIn(result)
        .map(({ kind }) => kind)
        .join(),
    ).toMatch(/^Secret(,Secret)*(,Service)?(,Pod)+$/);
  },
);

const withAnchors = YAML.replace('        spec:\n', '        spec: &pod\n').replace(
  /( {8}spec:\n) {10}restartPolicy: Never\n/,
  '$1          <<: *pod\n',
);

test.concurrent.each([
  ['CRLF', YAML.replaceAll('\n', '\r\n')],
  ['a byte-order mark', `\uFEFF${YAML}`],
  ['UTF-16', Buffer.from(`\uFEFF${YAML}`, 'utf16le')],
  ['empty documents and other objects', `---\n# nothing\n---\nkind: ConfigMap\n---\n${YAML}...\n---\n`],
  ['anchors and a merge key', withAnchors],
  ['JSON with tabs', JSON.stringify(JOB, undefined, '\t')],
  ['JSON objects in a row', `{"kind":"ConfigMap"}\n${JSON.stringify(JOB)}`],
  ['a List', stringify({ apiVersion: 'v1', kind: 'List', items: [JOB] })],
])('a manifest with %s gives the same result', async (_name, input) => {
  expect(input).not.toEqual(YAML);
  expect(withoutKeys(await render(input))).toEqual(withoutKeys(await render(YAML)));
});

test.concurrent("the author's key is found in the manifest, and printed only with the flag", async () => {
  const { privateKey, publicKey } = await generateKey('ecdsa');
  const secret = { kind: 'Secret', metadata: { name: 'own' }, data: { 'ssh-privatekey': btoa(privateKey) } };
  const input = JSON.stringify([secret, indexedJob('a', { 'private-key-secret': 'own' })]);
  expect((await render(input)).stdout).not.toContain(privateKey.split('\n')[1]);
  const { items } = JSON.parse((await render(input, '--show-private-keys', '-o', 'json')).stdout);
  expect(items[0].stringData).toMatchObject({ id_ecdsa: privateKey, authorized_keys: `${publicKey}\n` });
});

test.concurrent("a job's NetworkPolicy is printed, with a warning that the chart must allow it", async () => {
  const result = await render(JSON.stringify(indexedJob('a', { 'network-policy': 'ingress-egress' })));
  expect(result).toMatchObject({ code: 0, stderr: expect.stringContaining('chart value jobNetworkPolicies') });
  const policy = objectsIn(result).find(({ kind }) => kind === 'NetworkPolicy');
  expect(policy).toMatchObject({ metadata: { name: 'a-ssh' }, spec: { policyTypes: ['Ingress', 'Egress'] } });
  expect(policy.spec.ingress[0].from).toContainEqual({ podSelector: policy.spec.podSelector });
});

test.concurrent('a bad job is named with its line, and the others are still printed', async () => {
  const result = await render(`${YAML}---\n${stringify(indexedJob('bad', { port: 'ssh' }))}`);
  const line = YAML.split('\n').length + 1;
  expect(result).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(`input:${line}: Job bad: jobssh.dev/port is "ssh"`),
  });
  expect(objectsIn(result)[0].metadata.name).toBe('vc-ssh');
});

test.concurrent.each([
  ['batch/v1', indexedJob('').spec, 'job'],
  ['batch.volcano.sh/v1alpha1', volcanoJob('').spec, 'vcjob'],
])(
  "a %s CronJob's template is rendered, and annotations on its own metadata get a warning",
  async (apiVersion, spec, kind) => {
    const jobTemplate = { metadata: { annotations: annotations() }, spec };
    const metadata = { name: 'cron', annotations: annotations() };
    const result = await render(JSON.stringify({ apiVersion, kind: 'CronJob', metadata, spec: { jobTemplate } }));
    expect(result.stderr).toContain('move them to spec.jobTemplate');
    expect(objectsIn(result)[0].metadata).toMatchObject({
      name: 'cron-00000000-ssh',
      labels: { 'jobssh.dev/job-kind': kind },
    });
  },
);

test.concurrent.each([
  ['v1', 'Pod', /metadata of a Pod; make the pods with/],
  ['apps/v1', 'DaemonSet', /metadata of a DaemonSet; use a StatefulSet/],
  ['flow.volcano.sh/v1alpha1', 'JobTemplate', /metadata of a JobTemplate; a JobFlow/],
  ['kubeflow.org/v1', 'MPIJob', /metadata of an MPIJob; remove them/],
  ['ray.io/v1', 'RayJob', /does not serve this apiVersion and kind/],
])('an annotated %s %s gets a warning', async (apiVersion, kind, warning) => {
  const input = JSON.stringify({ apiVersion, kind, metadata: { name: 'a', annotations: annotations() } });
  const { code, stdout, stderr } = await render(input, '-o', 'json');
  expect([code, JSON.parse(stdout).items, stderr]).toEqual([0, [], expect.stringMatching(warning)]);
});

test.concurrent('a TrainJob or a runtime that annotates its JobSet is told why nothing is printed', async () => {
  const spec = { annotations: annotations() };
  const { stderr } = await render(
    JSON.stringify({ apiVersion: 'trainer.kubeflow.org/v1alpha1', kind: 'TrainJob', spec }),
  );
  expect(stderr).toContain('its pods come from its runtime');
  const example = await jobssh(['render', '-f', 'examples/trainjob.yaml'], { env });
  expect(example).toMatchObject({
    code: 0,
    stdout: '',
    stderr: expect.stringContaining('Trainer completes its template'),
  });
});

test.concurrent.each([
  [['render', '-f', 'examples/mpi-job.yaml'], false],
  [['migrate', '-f', 'test/e2e/volcano-plugin-job.yaml'], false],
  [['--help'], false],
  [['status'], true],
])('whether %j loads the Kubernetes client: %s', async (args, expected) => {
  const { stderr } = await run(process.execPath, ['dist/jobssh.js', ...args], { env: { ...env, NODE_DEBUG: 'esm' } });
  const chunks = [...new Set(stderr.match(/dist\/[\w-]+\.js/g))];
  expect(chunks).toContain('dist/jobssh.js');
  expect(chunks.some((chunk) => readFileSync(chunk, 'utf8').includes('loadFromCluster'))).toBe(expected);
});
