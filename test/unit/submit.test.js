import { jobFor } from '../../src/cli/submit-job.js';
import { jobssh } from '../support/shell.js';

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
  [['--download', 'LICENSE'], /^error: .* LICENSE, but that is a file here/],
])('%j is refused before any cluster is asked', async (flags, message) => {
  const result = await jobssh(['submit', 'sim', '--image=i', '--kubeconfig=absent', ...flags, '--', 'true']);
  expect(result).toEqual({ code: 2, stdout: '', stderr: expect.stringMatching(message) });
});
