import { readFileSync, readdirSync, writeFileSync } from 'node:fs';
import { parse, parseAllDocuments, stringify } from 'yaml';
import { generateKey } from '../../src/ssh/keys.js';
import { annotations, indexedJob } from '../support/jobs.js';
import { jobssh, run, scratch } from '../support/shell.js';

const directory = scratch();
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

test.concurrent.each(readdirSync('examples'))(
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

test.concurrent('a bad job is named with its line, and the others are still printed', async () => {
  const result = await render(`${YAML}---\n${stringify(indexedJob('bad', { port: 'ssh' }))}`);
  const line = YAML.split('\n').length + 1;
  expect(result).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(`input:${line}: Job bad: jobssh.dev/port is "ssh"`),
  });
  expect(objectsIn(result)[0].metadata.name).toBe('vc-ssh');
});

test.concurrent("a CronJob's template is rendered, and annotations on its own metadata get a warning", async () => {
  const jobTemplate = { metadata: { annotations: annotations() }, spec: indexedJob('').spec };
  const metadata = { name: 'cron', annotations: annotations() };
  const result = await render(
    JSON.stringify({ apiVersion: 'batch/v1', kind: 'CronJob', metadata, spec: { jobTemplate } }),
  );
  expect(result.stderr).toContain('move them to spec.jobTemplate');
  expect(objectsIn(result)[0].metadata.name).toBe('cron-00000000-ssh');
});

const bomb = ['a0: &a0 [x]', ...Array.from({ length: 30 }, (_, i) => `a${i + 1}: &a${i + 1} [*a${i}, *a${i}]`)].join(
  '\n',
);

describe.each(['render', 'migrate'])('%s', (command) => {
  test.concurrent.each([
    ['broken', 'kind: Job\nmetadata:\n  name: a\n bad: [hunter2\n', /broken.yaml:4: this is not valid YAML/],
    ['text', 'just words\n', /text.yaml:1: this is not a Kubernetes object/],
    ['bomb', bomb, /aliases cannot be expanded/],
    ['large', '#'.repeat(4 * 1024 * 1024 + 1), /over the limit of 4 MiB/],
  ])('refuses the file %s.yaml in one line', async (name, text, sentence) => {
    const file = `${directory}/${command}-${name}.yaml`;
    writeFileSync(file, text);
    const result = await jobssh([command, '-f', file]);
    expect(result).toEqual({ code: 1, stdout: '', stderr: expect.stringMatching(sentence) });
    expect(result.stderr.trim()).not.toMatch(/\n|hunter2/);
  });

  test.concurrent('refuses an endless input, and names a missing file', async () => {
    expect(await jobssh([command, '-f', '/dev/zero'])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('4 MiB'),
    });
    expect(await jobssh([command, '-f', 'nope'])).toEqual({
      code: 2,
      stdout: '',
      stderr: 'error: cannot read nope: there is no such file\n',
    });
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
