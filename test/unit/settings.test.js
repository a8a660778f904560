import { readAnnotations } from '../../src/jobs/settings.js';
import { annotations, indexedJob, volcanoJob } from '../support/jobs.js';
import { jobOf, secretFiles } from '../support/planner.js';

const read = (name, text) => Object.values(readAnnotations({ [`jobssh.dev/${name}`]: text }))[0];

test.each([
  ['enabled', ' True\n', true],
  ['enabled', 'FALSE', false],
  ['ssh-dir', ' /home/mpi-user//.ssh/ ', '/home/mpi-user/.ssh'],
  ['key-type', 'RSA-4096', 'rsa-4096'],
  ['containers', ' Main , init,main,', ['init', 'main']],
  ['port', ' 65535', 65_535],
  ['port', 'Auto', 'auto'],
  ['host-key-checking', 'None', 'none'],
  ['wait-timeout', '0s', 0],
  ['wait-timeout', '1H 30m', 5400],
  ['launcher', 'OpenMPI', 'openmpi'],
  ['slots', '8 ', 8],
  ['slots', 'CPU', 'cpu'],
  ['retries', '0', 0],
  ['stall-timeout', '30m', 1800],
  ['hold', '2h', 7200],
  ['time-limit', '365d', 31_536_000],
  ['agent', 'Auto', 'auto'],
  ['agent', 'True', 'true'],
  ['startup-files', 'Skip', 'skip'],
  ['key-scope', 'Replica', 'replica'],
  ['key-lifetime', '10m', 600],
  ['key-lifetime', '1.5d', 129_600],
])('%s: %j is read as %j', (name, text, value) => {
  expect(read(name, text)).toEqual(value);
});

test.each([
  ['enabled', ['yes', '1', '']],
  [
    'ssh-dir',
    ['~/.ssh', 'relative', '/a b', '/a/../etc', '/', '/etc/ssh/', '/etc/jobssh', '/proc/1', '/a%h', '/$(id)'],
  ],
  ['key-type', ['rsa-1024', 'rsa,ecdsa']],
  ['secret-name', ['Upper', 'a/b', '-a', 'a'.repeat(201)]],
  ['containers', ['', ',', 'a b']],
  ['port', ['0', '65536', '22.5', '-1', '0x16', '22\nUser x', '２２']],
  ['wait-timeout', ['90', '-1s', '10 minutes', '31d', '500ms']],
  ['slots', ['0', '1e3', '10000', 'cpus']],
  ['retries', ['-1', '1.5', '', '10000']],
  ['stall-timeout', ['30', '31d']],
  ['hold', ['true', 'forever']],
  ['time-limit', ['60', '366d', 'none']],
  ['agent', ['yes', '']],
  ['startup-files', ['false']],
  ['key-lifetime', ['599s', '0s', 'never']],
])('%s refuses %j, with the annotation, the value and what would be right', (name, texts) => {
  for (const text of texts) {
    const start = `jobssh.dev/${name} is ${JSON.stringify(text).slice(0, 60)}`;
    expect(() => read(name, text)).toThrow(start);
    expect(() => read(name, text)).toThrow(/ but must be \S/);
  }
});

test.each([
  ['enable', 'did you mean jobssh.dev/enabled?'],
  ['keyType', 'did you mean jobssh.dev/key-type?'],
  ['ssh_dir', 'did you mean jobssh.dev/ssh-dir?'],
  ['xyz', 'the names are enabled, ssh-dir, key-type'],
])('the unknown name %s gets "%s"', (name, hint) => {
  expect(() => read(name, 'true')).toThrow(hint);
});

test("the cluster's defaults give way to the author, and apply only where they name something", () => {
  const defaults = annotations({
    port: '2222',
    slots: '2',
    containers: 'absent',
    'private-key-secret': 'shared',
  });
  delete defaults['jobssh.dev/enabled'];
  const { settings } = jobOf(indexedJob('a', { port: '23', 'key-scope': 'replica' }), { defaults });
  expect(settings).toMatchObject({ port: 23, slots: 2, keyScope: 'replica' });
  expect([settings.containers, settings.privateKeySecret]).toEqual([undefined, undefined]);
});

const gpus = { container: { resources: { limits: { 'nvidia.com/gpu': '4', cpu: '8' } } } };
const cpus = (resources) => ({ container: { resources } });
const tasks = { launcher: 1, 'data-initializer': 1, w: 2 };

test.each([
  [{}, {}, 'a-w-0 slots=1\na-w-1 slots=1\n'],
  [{}, gpus, 'a-w-0 slots=4\na-w-1 slots=4\n'],
  [{ slots: 'cpu' }, gpus, 'a-w-0 slots=8\na-w-1 slots=8\n'],
  [{ slots: 'cpu' }, cpus({ limits: { cpu: '2999m' }, requests: { cpu: 1 } }), 'a-w-0 slots=2\na-w-1 slots=2\n'],
  [{ slots: 'cpu' }, cpus({ limits: { memory: '1Gi' }, requests: { cpu: 3.5 } }), 'a-w-0 slots=3\na-w-1 slots=3\n'],
  [{ slots: 'cpu' }, cpus({ requests: { cpu: '100m' } }), 'a-w-0 slots=1\na-w-1 slots=1\n'],
  [{ slots: 'cpu' }, {}, 'a-w-0 slots=1\na-w-1 slots=1\n'],
  [{ launcher: 'mpich', slots: '2' }, gpus, 'a-w-0:2\na-w-1:2\n'],
  [{ launcher: 'intel-mpi', 'hostfile-tasks': 'w, launcher' }, {}, 'a-launcher-0:1\na-w-0:1\na-w-1:1\n'],
])('the hostfile for %j and the pod %j', (options, pod, hostfile) => {
  expect(secretFiles(volcanoJob('a', options, { tasks, pod })).hostfile).toBe(hostfile);
});
