import { IMAGE, SLEEP, STOCK_SSHD, indexedJob, statefulSet } from '../support/jobs.js';
import { create, eventOn, get, kubectl, newNamespace, patch, remove, secretWith } from '../support/kube.js';
import { ended, exitOf, expectLogin, logOf, running, sh } from '../support/pods.js';
import { eventually, must, scratch } from '../support/shell.js';
import { pair, useInstalledJobssh } from './installed.js';

useInstalledJobssh();
const directory = scratch();
const stock = { container: { command: STOCK_SSHD } };

test.concurrent(
  'a peer with stock sshd answers to every name and to its address, and other hosts keep their settings',
  async () => {
    const [pod, peer] = await pair({}, stock);
    const full = `a-1.a-ssh.${pod.metadata.namespace}.svc.cluster.local`;
    const forms = [1, 2, 3, 4, 6].map((parts) => full.split('.').slice(0, parts).join('.'));
    for (const host of [...forms, `${full}.`, 'A-1', peer.status.podIP]) await expectLogin(pod, host, 'a-1');
    // The second is the image's configuration, read without jobssh's two files.
    const settings = (options) => sh(pod, `ssh -T ${options} -G git.example.com`);
    await sh(pod, 'grep -v ^Include /etc/ssh/ssh_config >/tmp/image_config');
    expect(await settings('')).toEqual(await settings('-F /tmp/image_config'));
    expect((await sh(pod, 'ssh -T -G a-99 | grep ^hostname')).stdout).toBe('hostname a-99.a-ssh\n');
    expect(await sh(pod, 'scp -q /etc/hostname a-1:/tmp/from && ssh a-1 cat /tmp/from')).toMatchObject({
      stdout: 'a-0\n',
    });
  },
);

test.concurrent('an agent with ten other keys is neither tried nor added to', async () => {
  const [pod] = await pair({}, stock);
  const script = `eval "$(ssh-agent)" >/dev/null; echo '  AddKeysToAgent yes' >>/etc/ssh/ssh_config
    for i in 0 1 2 3 4 5 6 7 8 9; do ssh-keygen -q -t ed25519 -N '' -f /tmp/k$i && ssh-add -q /tmp/k$i; done
    ssh a-1 hostname; ssh-add -l | wc -l; ssh-agent -k >/dev/null`;
  expect(await sh(pod, script)).toEqual({ code: 0, stdout: 'a-1\n10\n', stderr: '' });
});

const FIPS = [
  'HostKeyAlgorithms=ecdsa-sha2-nistp256,rsa-sha2-256,rsa-sha2-512',
  'PubkeyAcceptedAlgorithms=ecdsa-sha2-nistp256,rsa-sha2-256,rsa-sha2-512,rsa-sha2-512-cert-v01@openssh.com',
  'CASignatureAlgorithms=ecdsa-sha2-nistp256,rsa-sha2-512',
  'KexAlgorithms=ecdh-sha2-nistp384',
  'Ciphers=aes256-gcm@openssh.com',
].flatMap((option) => ['-o', option]);

test.concurrent.each([[{}], [{ 'key-type': 'ecdsa' }], [{ 'key-scope': 'replica', 'key-lifetime': '1h' }]])(
  'an sshd that allows only FIPS algorithms lets in %j',
  async (options) => {
    const [pod] = await pair(options, { container: { command: [...STOCK_SSHD, ...FIPS] } });
    await expectLogin(pod, 'a-1');
  },
);

test.concurrent.each([
  ['strict', { code: 255, stderr: expect.stringContaining('Host key verification failed') }],
  ['none', { code: 0, stderr: '' }],
])("with host-key-checking %s, another host under a peer's name gives %j", async (checking, outcome) => {
  const impostor =
    'ssh-keygen -q -t ecdsa -N "" -f /tmp/other && exec /usr/sbin/sshd -D -h /tmp/other -f /etc/jobssh/sshd_config';
  const [pod] = await pair({ 'host-key-checking': checking }, { container: { command: ['sh', '-c', impostor] } });
  expect(await sh(pod, 'ssh a-1 true')).toMatchObject(outcome);
});

test.concurrent("an image that serves the client key as its host key is trusted, on the job's port", async () => {
  const command = [...STOCK_SSHD, '-f', '/dev/null', '-p', '2222', '-h', '/root/.ssh/id_rsa'];
  const [pod] = await pair({ port: '2222' }, { container: { command } });
  await expectLogin(pod, 'a-1');
});

test.concurrent("serve hands the container's environment to a login, as text", async () => {
  const values = {
    PATH: '/opt/x/bin:/usr/bin:/bin',
    LD_LIBRARY_PATH: '/opt/x/lib',
    NCCL_IB_HCA: '=mlx5_0:1,^mlx5_1',
    ODD: 'a "b" \\ #c $d `e` \'f\' ü',
    EMPTY: '',
  };
  const env = Object.entries({ ...values, LINES: 'x\nPermitRootLogin no' }).map(([name, value]) => ({ name, value }));
  const [pod] = await pair({ port: '2022' }, { container: { env } });
  const { stdout } = await sh(pod, `ssh a-1 'python3 -c "import os, json; print(json.dumps(dict(os.environ)))"'`);
  expect(JSON.parse(stdout)).toMatchObject({ ...values, HOSTNAME: 'a-1' });
  expect(await sh(pod, 'scp -q /etc/hostname a-1:/tmp/from && ssh a-1 cat /tmp/from')).toMatchObject({
    stdout: 'a-0\n',
  });
});

test.concurrent(
  'from 2 replicas to 4 and back: old pods reach new ones, the hostfile follows, the keys stay',
  async () => {
    const [pod] = await pair({}, stock);
    const { namespace } = pod.metadata;
    const { data } = await get('secrets', namespace, 'a-ssh');
    await patch('statefulsets', namespace, 'a', { spec: { replicas: 4 } });
    await expectLogin(pod, 'a-3');
    await eventually(async () => expect((await sh(pod, 'wc -l </etc/jobssh/hostfile')).stdout).toBe('4\n'));
    await kubectl(namespace, 'scale', 'statefulset/a', '--replicas=2');
    await eventually(async () =>
      expect((await sh(pod, 'cat /etc/jobssh/hostfile')).stdout).toBe('a-0 slots=1\na-1 slots=1\n'),
    );
    await expectLogin(pod, 'a-1');
    expect((await get('secrets', namespace, 'a-ssh')).data).toEqual(data);
  },
);

test.concurrent(
  'with hostNetwork and port auto, each pod on one node is reached, also one that comes later',
  async () => {
    const script = 'echo $POD >/tmp/pod; case $POD in *-1) exec /usr/sbin/sshd -D ;; *) exec /etc/jobssh/serve ;; esac';
    const container = {
      command: ['sh', '-c', script],
      env: [{ name: 'POD', valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } }],
    };
    const [pod] = await pair({ port: 'auto' }, { hostNetwork: true, container });
    await patch('statefulsets', pod.metadata.namespace, 'a', { spec: { replicas: 3 } });
    const result = await sh(
      pod,
      `for host in a-2 a-1 a-0 a-1.a-ssh.${pod.metadata.namespace}.svc; do ssh $host cat /tmp/pod; done`,
    );
    expect(result).toEqual({ code: 0, stdout: 'a-2\na-1\na-0\na-1\n', stderr: '' });
  },
);

test.concurrent('a deleted Secret comes back with the same keys, and a new pod joins the old one', async () => {
  const [pod, peer] = await pair();
  const { namespace } = pod.metadata;
  await remove('secrets', namespace, 'a-ssh');
  await eventOn(namespace, 'a', 'SecretRestored');
  await remove('pods', namespace, 'a-1');
  await eventually(async () => (await running(namespace, 'a', 2))[1].metadata.uid !== peer.metadata.uid);
  await expectLogin(pod, 'a-1');
});

test.concurrent("an author's own key, under another Secret name and for one container only", async () => {
  const namespace = await newNamespace();
  await must('ssh-keygen', ['-q', '-t', 'ed25519', '-N', '', '-C', '', '-f', `${directory}/own`]);
  await create(namespace, secretWith('own', { id_ed25519: await must('cat', [`${directory}/own`]) }));
  const containers = [
    { name: 'main', image: IMAGE, command: STOCK_SSHD },
    { name: 'other', image: IMAGE, command: SLEEP },
  ];
  const [pod] = await pair(
    { 'private-key-secret': 'own', 'secret-name': 'keys', containers: 'main' },
    { containers },
    namespace,
  );
  await expectLogin(pod, 'a-1');
  expect((await sh(pod, 'cat ~/.ssh/id_ed25519.pub')).stdout.trim()).toBe(
    (await must('cat', [`${directory}/own.pub`])).trim(),
  );
  expect((await sh(pod, 'ls /etc/jobssh', 'other')).code).not.toBe(0);
});

test.concurrent('the pods of a Job that is not Indexed reach each other by address', async () => {
  const namespace = await newNamespace();
  await create(namespace, indexedJob('plain', {}, { completionMode: 'NonIndexed' }));
  const [pod, peer] = await running(namespace, 'plain', 2);
  await expectLogin(pod, peer.status.podIP, peer.metadata.name);
});

test.concurrent('serve exits with 143 on SIGTERM, and says so when the image has no sshd', async () => {
  const namespace = await newNamespace();
  await create(namespace, indexedJob('term', {}, { replicas: 1 }));
  await create(
    namespace,
    indexedJob('bare', {}, { replicas: 1, pod: { container: { image: 'test.local/busybox:1' } } }),
  );
  const [pod] = await running(namespace, 'term', 1);
  await eventually(async () => (await logOf(pod)).includes('Server listening'));
  await sh(pod, 'kill 1');
  expect(await exitOf(pod)).toBe(143);
  expect(await ended(namespace, 'bare-0')).toEqual({
    phase: 'Failed',
    log: expect.stringMatching(/this image has no sshd.*jobssh.dev\/toolkit/),
  });
});

test.concurrent.each([
  ['root', {}, {}],
  ['an unknown uid with renewed keys', { 'key-lifetime': '1h' }, { runAsUser: 4242 }],
])(
  'OpenSSH 8.7, 9.2 and 10 log in to each other, under busybox and dash, as %s',
  async (_name, options, securityContext) => {
    const namespace = await newNamespace();
    const versions = { old: '8.7', debian: '9.2', new: '10.' };
    const containers = Object.keys(versions).map((name, index) => ({
      name,
      image: name === 'debian' ? IMAGE : 'test.local/versions:1',
      command: ['/etc/jobssh/serve', '-p', index === 0 ? '22' : `${2200 + index}`],
      env: [{ name: 'PATH', value: `/opt/${name}/bin:/opt/${name}/sbin:/usr/bin:/bin` }],
    }));
    await create(namespace, statefulSet('a', options, { pod: { containers, securityContext } }));
    const [pod] = await running(namespace, 'a', 2);
    for (const client of Object.keys(versions)) {
      // conda's ssh looks for its system config under its own prefix, so it is pointed at the usual one.
      const logins = ['22', '2201', '2202'].map(
        (port) => `ssh -F /etc/ssh/ssh_config.d/00-jobssh.conf -p ${port} a-1 'ssh -V 2>&1'`,
      );
      const { stdout, stderr } = await sh(pod, logins.join('; '), client);
      expect(stderr).toBe('');
      expect(stdout.trim().split('\n')).toEqual(
        Object.values(versions).map((version) => expect.stringContaining(`OpenSSH_${version}`)),
      );
    }
    if (!securityContext.runAsUser) {
      expect(await sh(pod, '/etc/jobssh/wait && /etc/jobssh/check', 'old')).toEqual({
        code: 0,
        stdout: 'a-0: ok\na-1: ok\n',
        stderr: '',
      });
    }
  },
);
