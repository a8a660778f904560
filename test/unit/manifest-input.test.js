import { writeFileSync } from 'node:fs';
import { migrateManifest } from '../../src/manifest/migrate.js';
import { parseManifest } from '../../src/manifest/read.js';
import { jobssh, range, scratch } from '../support/shell.js';

const directory = scratch();
const withSmallHeap = (args) => jobssh(args, { env: { NODE_OPTIONS: '--max-old-space-size=200' } });
const read = (text) => parseManifest('a.yaml', Buffer.from(text));

const bomb = ['a0: &a0 [x]', ...Array.from({ length: 30 }, (_, i) => `a${i + 1}: &a${i + 1} [*a${i}, *a${i}]`)].join(
  '\n',
);

describe.each(['render', 'migrate'])('%s', (command) => {
  test.concurrent.each([
    ['broken', 'kind: Job\nmetadata:\n  name: a\n bad: [hunter2\n', /broken.yaml:4: this is not valid YAML/],
    ['text', 'just words\n', /text.yaml:1: this is not a Kubernetes object/],
    ['bomb', bomb, /aliases cannot be expanded/],
    ['cycle', 'a: &a [*a]', /aliases cannot be expanded: one holds itself/],
    [
      'aliased',
      `a: &a ${'x'.repeat(200_000)}\nb: [${'*a,'.repeat(1900)}]`,
      /aliased.yaml:2: .* more than the limit of 4 MiB/,
    ],
    [
      'spread',
      `a: &a ${'x'.repeat(10_000)}\nb: [${'*a,'.repeat(300)}]\n---\n`.repeat(50),
      /more than the limit of 4 MiB/,
    ],
    ['anchorless', 'a: *hunter2', /anchorless.yaml:1: .* an alias has no anchor/],
    ['twice', 'a: 1\nb: 2\na: hunter2', /twice.yaml:3: .* has this key twice/],
    ['template', 'kind: Job\nname: {{ .Values.name }}', /template.yaml:2: .* fill it in first/],
    ['flat', `a: [${'0,'.repeat(2_000_000)}]`, /over the limit of 1000000 YAML tokens/],
    ['documents', '---\n'.repeat(50_001), /over the limit of 50000 documents/],
    ['deep', '['.repeat(100_000), /nested past the limit of 100 levels/],
    ['large', '#'.repeat(4 * 1024 * 1024 + 1), /over the limit of 4 MiB/],
  ])('refuses the file %s.yaml in one line', async (name, text, sentence) => {
    const file = `${directory}/${command}-${name}.yaml`;
    writeFileSync(file, text);
    const result = await withSmallHeap([command, '-f', file]);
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

test('anchors, merge keys and scalars mean what they do to kubectl', () => {
  const text = `a: &x {p: 1, q: 1}
b: &x {q: 2, r: 2}
c: {r: 3, <<: [*x, {q: 4, s: 4}]}
__proto__: [yes, 0644, 2026-01-01, 1:30, "<<"]
`;
  expect(JSON.stringify(read(text).documents[0].objects[0].value)).toBe(
    '{"a":{"p":1,"q":1},"b":{"q":2,"r":2},"c":{"r":3,"q":2,"s":4},"__proto__":[true,420,"2026-01-01","1:30","<<"]}',
  );
});

// Work that grows with the square of these sizes would outlast any time-out.
test('a map of 100,000 keys, most of them aliases, is read whole', () => {
  const [{ objects }] = read(
    `k: &a v\n${range(99_999)
      .map((index) => `k${index}: *a\n`)
      .join('')}`,
  ).documents;
  expect(Object.values(objects[0].value).join('')).toBe('v'.repeat(100_000));
});

test('a List of 2,000 jobs, each with anchors in the way, is migrated whole', () => {
  const job = (index) =>
    `- {apiVersion: batch.volcano.sh/v1alpha1, kind: Job, metadata: &m {name: j${index}}, spec: &s {plugins: {ssh: []}}, copies: [*m, *s]}\n`;
  const { text } = migrateManifest(read(`kind: List\nitems:\n${range(2000).map(job).join('')}`));
  expect(text.match(/enabled: "true"}}, spec: {}, copies: \[{name: j\d+}, {plugins: {ssh: \[]}}]/g)).toHaveLength(2000);
});
