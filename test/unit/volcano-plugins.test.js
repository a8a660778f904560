import { leaderOf } from '../../src/plan/roles.js';
import { volcanoJob } from '../support/jobs.js';
import { admit, changedPod, jobOf, secretFiles } from '../support/planner.js';

const withPlugins = (plugins, options, more) => volcanoJob('a', options, { plugins, ...more });
const ROOT = '/root/.ssh';

// The rows give what Go 1.26's flag package makes of these lists, with the plugin's own rule for a port out of range.
test.each([
  [[], 22, ROOT],
  [['--ssh-port=2222', '--ssh-key-file-path=/home/u/.ssh'], 2222, '/home/u/.ssh'],
  [['-ssh-port=2222', '-ssh-key-file-path', '/home/u/.ssh/'], 2222, '/home/u/.ssh'],
  [['--ssh-port', '2222'], 2222, ROOT],
  [['--ssh-port=1', '-ssh-port', '2222'], 2222, ROOT],
  [['--ssh-public-key', '--ssh-port=2222'], 22, ROOT],
  [['--ssh-private-key=', '--ssh-port=2222'], 2222, ROOT],
  ...['0x8AE', '0X_8ae', '04256', '0o4256', '0b100010101110', '2_222', '+2222'].map((port) => [
    [`--ssh-port=${port}`],
    2222,
    ROOT,
  ]),
  [['--ssh-port=2222', '--'], 2222, ROOT],
  [['--ssh-port=70000', '--ssh-key-file-path=/keys'], 22, '/keys', /ignores the --ssh-port/],
  [['--ssh-port', '-1'], 22, ROOT, /ignores the --ssh-port/],
  [['--ssh-port=23', '--ssh-port=08', '--ssh-key-file-path=/keys'], 22, ROOT, /cannot read spec.plugins.ssh\[1]/],
  [['--ssh-port=2222', '--no-root', '--ssh-key-file-path=/keys'], 2222, ROOT, /ssh\[1]/],
  [['--', '--ssh-port=2222'], 22, ROOT, /ssh\[1]/],
  ...['--ssh-port 2222', '---ssh-port=2222', 'ssh-port=2222', '--ssh-port', '--ssh-port=2__222', '--toString=1'].map(
    (item) => [[item], 22, ROOT, /ssh\[0]/],
  ),
])('the flags %j give port %d and keys in %s', (ssh, port, sshDir, ...expected) => {
  const { newlyServed, warnings } = admit(withPlugins({ ssh }));
  expect(newlyServed.settings).toMatchObject({ port, sshDir, secretName: 'a-jobssh' });
  expect(warnings).toEqual(expected.map((warning) => expect.stringMatching(warning)));
});

test.each([
  [[], { master: 1, worker: 2, launcher: 1 }, 'a-master-0', 'a-worker-0 a-worker-1'],
  [['-worker', 'w', '--master=m'], { w: 1, mpimaster: 1, m: 1 }, 'a-m-0', 'a-w-0'],
  [['--port=5000', '--master', 'm'], { m: 1, x: 1, y: 1 }, 'a-m-0', 'a-x-0 a-y-0'],
  [['--master=all', '--worker=all'], { all: 2 }, 'a-all-0', 'a-all-0 a-all-1'],
  [[], { master: 2 }, 'a-master-0', 'a-master-0 a-master-1'],
])('with the mpi plugin %j and the tasks %j, %s leads the hosts %s', (mpi, tasks, leader, hosts) => {
  const manifest = withPlugins({ mpi }, {}, { tasks });
  expect(leaderOf(jobOf(manifest))).toBe(leader);
  expect(secretFiles(manifest).hosts.trim().split('\n')).toEqual(hosts.split(' '));
  // Volcano's webhook brings svc, whether it runs before ours or after.
  expect(jobOf(manifest).tasks[0].dns).toEqual({ by: 'subdomain', subdomain: 'a' });
});

const FLAGS = { ssh: ['--ssh-port=0x17', '--ssh-key-file-path=/keys'], mpi: ['--master=mpimaster', '--worker=worker'] };

test.each([
  [{ port: '22' }, /port is "22", which contradicts --ssh-port/],
  [{ port: 'auto' }, /port is "auto", which contradicts --ssh-port/],
  [{ 'ssh-dir': ROOT }, /ssh-dir is "\/root\/.ssh", which contradicts --ssh-key-file-path/],
  [{ 'hostfile-tasks': 'mpimaster' }, /hostfile-tasks is "mpimaster", which contradicts --worker/],
  [{ 'secret-name': 'a-ssh' }, /a Secret that the job's operator makes/],
])('the annotation %j is refused beside the flags', (options, message) => {
  expect(() => admit(withPlugins(FLAGS, options))).toThrow(message);
});

test("annotations may repeat the flags or fill in for them, and the flags override the cluster's defaults", () => {
  const same = { port: '23', 'ssh-dir': '/keys/', 'hostfile-tasks': 'worker,mpimaster' };
  expect(jobOf(withPlugins(FLAGS, same)).settings).toMatchObject({ port: 23, sshDir: '/keys' });
  expect(jobOf(withPlugins({ ssh: [] }, same)).settings).toMatchObject({ port: 23, sshDir: '/keys' });
  const defaults = { 'jobssh.dev/port': '2200', 'jobssh.dev/ssh-dir': '/other' };
  expect(jobOf(withPlugins(FLAGS), { defaults }).settings).toMatchObject({ port: 23, sshDir: '/keys' });
});

test.each([[['--ssh-private-key=SECRET']], [['--ssh-port=23', '-ssh-private-key', 'SECRET']]])(
  'a job with %j is left as it is, and no message shows the key',
  (ssh) => {
    const manifest = withPlugins({ ssh });
    const { object, newlyServed, warnings } = admit(manifest);
    expect([object.spec, object.metadata.labels, newlyServed]).toEqual([manifest.spec, undefined, undefined]);
    expect(warnings).toEqual([expect.stringMatching(/^(?!.*SECRET).*left to Volcano.*jobssh migrate/)]);
  },
);

test('a key that Volcano takes for a path is not shown either', () => {
  const ssh = ['--ssh-key-file-path', '--ssh-private-key=SECRET'];
  expect(() => admit(withPlugins({ ssh }))).toThrow(/^(?!.*SECRET).*cannot put keys at the --ssh-key-file-path/);
});

test("Volcano's mount leaves every container, also where an older Volcano has put it at another path", () => {
  const container = (name) => ({
    name,
    image: 'i',
    command: ['/usr/sbin/sshd', '-De'],
    volumeMounts: [{ name: 'a-ssh', mountPath: ROOT, subPath: '.ssh' }],
  });
  const spec = { initContainers: [container('first')], containers: [container('main'), container('side')] };
  const templateSpec = JSON.parse(JSON.stringify(spec, (key, value) => (key === 'volumeMounts' ? undefined : value)));
  const job = jobOf(withPlugins(FLAGS, {}, { pod: templateSpec }));
  const pod = changedPod(job, { spec: { ...spec, volumes: [{ name: 'a-ssh', secret: { secretName: 'a-ssh' } }] } });
  expect(JSON.stringify(pod)).not.toContain('"a-ssh"');
  for (const { command, volumeMounts } of [pod.spec.initContainers.at(-1), ...pod.spec.containers]) {
    expect(command).toEqual(['/usr/sbin/sshd', '-De']);
    expect(volumeMounts.map(({ mountPath }) => mountPath)).toContain('/keys/id_rsa');
  }
});

test("a container that gets no keys does not keep Volcano's", () => {
  const containers = ['main', 'side'].map((name) => ({ name, image: 'i' }));
  const job = jobOf(withPlugins({ ssh: [] }, { containers: 'main' }, { pod: { containers } }));
  const volumeMounts = [{ name: 'a-ssh', mountPath: ROOT, subPath: '.ssh' }];
  const { spec } = changedPod(job, { spec: { containers: containers.map((each) => ({ ...each, volumeMounts })) } });
  expect(spec.containers[1].volumeMounts).toEqual([]);
});
