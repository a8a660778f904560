import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { jobFor } from '../../src/cli/submit-job.js';
import { ignoredUnder } from '../../src/remote/copy/gitignore.js';
import { walk } from '../../src/remote/copy/tree.js';
import { jobssh, must, scratch } from '../support/shell.js';

const directory = scratch();
const jobWith = (flags, name = 'sim') => jobFor(name, undefined, ['true'], { image: 'i', ...flags });

test('the flags become resources, variables, volumes, labels and annotations', () => {
  const { metadata, spec } = jobWith({
    cpus: '4',
    memory: '16Gi',
    gpus: 2,
    env: ['A=b=c', 'HOME'],
    volume: ['sets:/data'],
    label: ['kueue.x-k8s.io/queue-name=main'],
    annotation: ['retries=2', 'jobssh.dev/toolkit=false'],
  });
  expect(metadata.labels).toEqual({ 'kueue.x-k8s.io/queue-name': 'main' });
  expect(metadata.annotations).toMatchObject({ 'jobssh.dev/retries': '2', 'jobssh.dev/toolkit': 'false' });
  const { containers, volumes } = spec.template.spec;
  expect(containers[0]).toMatchObject({
    env: [
      { name: 'A', value: 'b=c' },
      { name: 'HOME', value: process.env.HOME },
    ],
    resources: { limits: { cpu: '4', memory: '16Gi', 'nvidia.com/gpu': '2' } },
    volumeMounts: [
      { name: 'shm', mountPath: '/dev/shm' },
      { name: 'claim-0', mountPath: '/data' },
    ],
  });
  expect(volumes).toEqual([
    { name: 'shm', emptyDir: { medium: 'Memory', sizeLimit: '16Gi' } },
    { name: 'claim-0', persistentVolumeClaim: { claimName: 'sets' } },
  ]);
  const slots = (flags) => jobWith(flags).metadata.annotations['jobssh.dev/slots'];
  expect([slots({ cpus: '4' }), slots({ cpus: '4', gpus: 1 })]).toEqual(['cpu', undefined]);
});

test.each([
  [{ image: undefined }, '--image'],
  [{ launcher: 'srun' }, 'openmpi'],
  [{ annotation: ['retrys=1'] }, 'retries'],
  [{ annotation: ['enabled=false'] }, 'needs jobssh'],
  [{ memory: '512' }, 'like 512Mi'],
  [{ cpus: '0' }, 'like 4'],
  [{ env: ['NOT_SET_HERE'] }, 'NAME=VALUE'],
  [{ label: ['queue'] }, 'NAME=VALUE'],
  [{ volume: ['sets:data'] }, 'datasets:/data'],
  [{ upload: '.', volume: ['sets:/upload/'] }, 'two volumes'],
  [{ download: 'a/../../b' }, 'inside the working directory'],
  [{ download: '/tmp' }, 'inside the working directory'],
])('%j is refused', (flags, fix) => {
  expect(() => jobWith(flags)).toThrow(fix);
});

test.each([
  [['--detach', '--download', 'out'], /^error: --detach cannot go with --download/],
  [['--upload', `${directory}/large`], /^error: .* limit of 1 GB, which it passes at data\.bin; .*--volume/],
  [['--download', 'LICENSE'], /^error: .* LICENSE, but that is a file here/],
])('%j is refused before any cluster is asked', async (flags, message) => {
  await must('sh', ['-c', 'mkdir -p large; truncate -s 2G large/data.bin'], { cwd: directory });
  const result = await jobssh(['submit', 'sim', '--image=i', '--kubeconfig=absent', ...flags, '--', 'true']);
  expect(result).toEqual({ code: 2, stdout: '', stderr: expect.stringMatching(message) });
});

test.each([
  [['--download=out'], 'out/other-0, out/other-1, out/sim-1'],
  [['--download=.'], 'sim-2'],
  [['--volume=sets:/upload/data/'], 'data'],
])('with %j, the upload leaves out only %s', async (flags, leftOut) => {
  const make = `mkdir -p results && cd results && mkdir -p out/checkpoint-500 out/other-0 out/other-1 out/sim-1 data fold-0 sim-2
    touch out/sim-3 data/train.csv`;
  await must('sh', ['-c', make], { cwd: directory });
  const args = ['submit', 'sim', '--image=i', '--upload=.', '--dry-run', ...flags, '--', 'true'];
  expect((await jobssh(args, { cwd: join(directory, 'results') })).stderr).toContain(`, without ${leftOut}\n`);
});

test('the upload leaves out what git does, unless it is all ignored', async () => {
  const repository = join(directory, 'repository');
  const ignores = {
    '.gitignore': '*.log\n/top\nbuild/\n!keep.log\ndata/**/*.bin\n\\#odd\ncache/\n',
    'sub/.gitignore': '!mine.log\n/here\n!cache/\n',
  };
  const names = [
    'a.log',
    'A.LOG',
    'keep.log',
    'top',
    'here',
    'mine.log',
    'build/x.log',
    'cache/x',
    'deep/build',
    '#odd',
    '...',
  ];
  const files = ['', 'sub/', 'sub/in/'].flatMap((at) =>
    [...names, 'data/a/b.bin', 'data/b.txt'].map((name) => [at + name, '']),
  );
  for (const [name, text] of [...files, ...Object.entries(ignores)]) {
    mkdirSync(dirname(join(repository, name)), { recursive: true });
    writeFileSync(join(repository, name), text);
  }
  await must('git', ['init', '-q', repository]);
  const sent = (top) =>
    [...walk(top, undefined, ignoredUnder(top))].flatMap(({ name, type }) => (type === 'file' ? name : []));
  for (const cwd of [repository, join(repository, 'sub')]) {
    const listed = await must('git', ['ls-files', '--others', '--exclude-per-directory=.gitignore'], { cwd });
    expect(sent(cwd).sort()).toEqual(listed.trim().split('\n').sort());
  }
  expect(sent(join(repository, 'build'))).toEqual(['x.log']);
});
