import { NO_SSH, imageWith } from '../support/images.js';
import { IMAGE, SERVE, indexedJob, volcanoJob } from '../support/jobs.js';
import { create, list, newNamespace } from '../support/kube.js';
import { exitOf, expectLogin, logOf, running, sh } from '../support/pods.js';
import { eventually, jobssh } from '../support/shell.js';
import { runVolcano } from '../support/volcano.js';
import { pair, single, useInstalledJobssh } from './installed.js';

useInstalledJobssh();

const TOOLKIT = { toolkit: 'true' };
const BUSYBOX = 'test.local/busybox:1';
const RUN = '/etc/jobssh/run';
const noSsh = () => imageWith('no-ssh', NO_SSH);

async function runsToItsEnd(namespace, options, pod, result) {
  await create(namespace, indexedJob('j', { ...TOOLKIT, ...options }, { pod }));
  const pods = await eventually(async () => {
    const all = await list('pods', namespace);
    return all.length === 2 && all;
  });
  const exits = await Promise.all(pods.map(exitOf));
  expect((await Promise.all(pods.map(logOf))).join('')).toContain(result);
  expect(exits).toEqual([0, 0]);
  return list('pods', namespace);
}

test.concurrent.each([
  ['Open MPI', { launcher: 'openmpi' }, {}, 'mpirun python3 -m mpi4py.bench ringtest', '(2 processes'],
  [
    "Open MPI on the host's network",
    { launcher: 'openmpi', port: 'auto', 'key-type': 'ecdsa' },
    { hostNetwork: true },
    'mpirun python3 -m mpi4py.bench ringtest',
    '(2 processes',
  ],
  ['MPICH', { launcher: 'mpich', 'key-scope': 'replica' }, {}, 'mpirun.mpich hostname | sort', 'j-0\nj-1\n'],
  ['pdsh', { launcher: 'deepspeed' }, {}, 'pdsh -S -w ^/etc/jobssh/hosts hostname | sort', 'j-0: j-0\nj-1: j-1\n'],
])('%s runs in Debian with no OpenSSH', async (_name, options, pod, script, result) => {
  const container = { image: await noSsh(), command: [RUN, 'sh', '-c', script] };
  await runsToItsEnd(await newNamespace(), options, { ...pod, container }, result);
});

test.concurrent(
  'an unknown uid runs MPI under "restricted" and a quota, with renewed keys, and stays Guaranteed',
  async () => {
    const namespace = await newNamespace({ 'pod-security.kubernetes.io/enforce': 'restricted' });
    const amounts = { cpu: '400m', memory: '256Mi' };
    const hard = { 'requests.cpu': '800m', 'requests.memory': '512Mi', 'limits.cpu': '800m', 'limits.memory': '512Mi' };
    await create(namespace, { apiVersion: 'v1', kind: 'ResourceQuota', metadata: { name: 'exact' }, spec: { hard } });
    const container = {
      image: await noSsh(),
      command: [RUN, 'mpirun', 'python3', '-m', 'mpi4py.bench', 'ringtest'],
      securityContext: {
        allowPrivilegeEscalation: false,
        readOnlyRootFilesystem: true,
        capabilities: { drop: ['ALL'] },
      },
      resources: { requests: amounts, limits: amounts },
      volumeMounts: [{ name: 'tmp', mountPath: '/tmp' }],
    };
    const securityContext = { runAsNonRoot: true, runAsUser: 54321, seccompProfile: { type: 'RuntimeDefault' } };
    const options = { launcher: 'openmpi', 'key-scope': 'replica', 'key-lifetime': '1h', 'key-type': 'ed25519' };
    const pod = { securityContext, container, volumes: [{ name: 'tmp', emptyDir: {} }] };
    const pods = await runsToItsEnd(namespace, options, pod, '(2 processes');
    expect(pods.map(({ status }) => status.qosClass)).toEqual(['Guaranteed', 'Guaranteed']);
  },
);

test.concurrent('an image with /bin/sh and no other program, and no passwd, runs run and each', async () => {
  // Not busybox, whose shell has every tool built in.
  const script = `rm -rf /etc/passwd /etc/group /etc/shadow /etc/ssh /usr/sbin/*
    for file in /usr/bin/*; do case $file in */rm | */sh | */dash) ;; *) set -- "$@" "$file" ;; esac; done; rm "$@" /usr/bin/rm`;
  const image = await imageWith('shell-alone', script);
  const command = [RUN, 'sh', '-c', "/etc/jobssh/check && /etc/jobssh/each sh -c 'echo in $JOBSSH_HOST'"];
  await runsToItsEnd(
    await newNamespace(),
    { 'key-lifetime': '1h' },
    { container: { image, command } },
    'j-1: in j-1\n',
  );
});

test.concurrent(
  'busybox as root, with no libc and no nobody, has ssh, scp and sftp, and doctor is content',
  async () => {
    const [pod] = await pair(TOOLKIT, { container: { image: BUSYBOX } });
    const script = `scp -q /etc/hostname a-1:/tmp/new && scp -Oq /etc/hostname a-1:/tmp/old && ssh a-1 cat /tmp/new /tmp/old &&
    echo 'get /etc/hostname /tmp/back' | sftp -qb - a-1 >/dev/null && cat /tmp/back && ssh-keygen -lf ~/.ssh/id_rsa | cut -c-4`;
    expect(await sh(pod, script)).toEqual({ code: 0, stdout: 'a-0\na-0\na-1\n2048\n', stderr: '' });
    expect(await jobssh(['doctor', '-n', pod.metadata.namespace, 'a'])).toMatchObject({ code: 0 });
  },
);

test.concurrent.each([
  ['a locked name', 'mpiuser', '/home/mpiuser'],
  ['a number that the image does not know', '4711', '/'],
])("an image's own USER, %s, needs no setting and owns its ~/.ssh", async (_name, user, home) => {
  // Its PATH lacks /usr/local/bin, and its libraries and name services are of no use to another program.
  const script = `${NO_SSH}\nprintf 'passwd: sss compat files\\nhosts: files mdns4_minimal [NOTFOUND=return] dns\\n' >/etc/nsswitch.conf
    mkdir /opt/lib; for name in crypto.so.3 z.so.1 nss_sss.so.2 nss_compat.so.2; do echo broken >/opt/lib/lib$name; done`;
  const env = ['PATH=/opt/conda/bin:/usr/bin:/bin', 'LD_LIBRARY_PATH=/opt/lib'];
  const pod = await single(TOOLKIT, { container: { image: await imageWith(`user-${user}`, script, { user, env }) } });
  const edits = 'chmod 600 ~/.ssh/* && echo "# mine" >>~/.ssh/authorized_keys';
  expect(await sh(pod, `${edits} && ssh a-0 'pwd; echo $PATH; ssh a-0 hostname'`)).toEqual({
    code: 0,
    stdout: `${home}\n/opt/conda/bin:/usr/bin:/bin\na-0\n`,
    stderr: '',
  });
});

test.concurrent.each([
  ['both', IMAGE, {}, '/usr/bin/ssh', '/usr/sbin/sshd'],
  ['only the client', ['client-only', 'rm /usr/sbin/sshd'], {}, '/usr/bin/ssh', '/etc/jobssh-toolkit/bin/sshd'],
  [
    'an sshd that cannot start',
    ['setcap', 'setcap cap_net_bind_service=eip /usr/sbin/sshd'],
    { runAsUser: 1000, allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } },
    '/usr/bin/ssh',
    '/etc/jobssh-toolkit/bin/sshd',
  ],
])(
  "in an image with %s, the image's programs win where they work",
  async (_name, recipe, securityContext, client, server) => {
    const image = typeof recipe === 'string' ? recipe : await imageWith(...recipe);
    const pod = await single(TOOLKIT, { container: { image, securityContext } });
    await expectLogin(pod, 'a-0');
    expect((await sh(pod, 'readlink -f "$(command -v ssh)"')).stdout).toBe(`${client}\n`);
    expect((await sh(pod, 'cat /proc/$(tr -d " " </proc/1/task/1/children)/cmdline')).stdout).toContain(`${server} -D`);
  },
);

test.concurrent('root can still install OpenSSH and add users, and only some tasks need the toolkit', async () => {
  const namespace = await newNamespace();
  const manifest = volcanoJob('v', TOOLKIT, {
    tasks: { mpimaster: 1, worker: 1 },
    pod: { container: { command: SERVE } },
  });
  manifest.spec.tasks[1].template.spec.containers[0].image = await noSsh();
  await runVolcano(await create(namespace, manifest));
  const [launcher, worker] = await running(namespace, 'v', 2);
  await expectLogin(launcher, 'v-worker-0');
  await expectLogin(worker, 'v-mpimaster-0');
  const asDpkgDoes =
    'for file in /usr/bin/ssh /usr/sbin/sshd /etc/ssh/ssh_config; do touch $file.new && mv $file.new $file; done';
  expect(await sh(worker, `set -e; useradd -r new; ${asDpkgDoes}`)).toEqual({ code: 0, stdout: '', stderr: '' });
});
