import { SLEEP, STOCK_SSHD, indexedJob, statefulSet, volcanoJob } from '../support/jobs.js';
import { create, newNamespace } from '../support/kube.js';
import { running, sh } from '../support/pods.js';
import { eventually, jobssh } from '../support/shell.js';
import { runVolcano } from '../support/volcano.js';
import { pair, useInstalledJobssh } from './installed.js';

useInstalledJobssh();

const doctor = (namespace, ...args) => jobssh(['doctor', '-n', namespace, ...args]);

test.concurrent('doctor finds nothing wrong with a sound installation and a sound job', async () => {
  const [pod] = await pair();
  const { namespace } = pod.metadata;
  await sh(pod, '/etc/jobssh/wait');
  expect(await doctor(namespace, 'sts/a')).toEqual({
    code: 0,
    stdout: 'ok: a-0 logs in to 2 of 2 hosts\n',
    stderr: expect.stringContaining('2/2'),
  });
  const { code, stdout } = await doctor(namespace);
  expect(stdout).toMatch(
    /^ok: 2 of 2 replicas.*\nok: the webhooks answer\nok: the certificate is valid.*\nok: kinds served: job, vcjob, statefulset.*CRD not installed: xgboostjob/,
  );
  expect(code).toBe(0);
});

test.concurrent(
  'doctor names the cause for each broken peer, one line each, without sitting out wait-timeout',
  async () => {
    const own = '/usr/sbin/sshd -D -f /dev/null -o AuthorizedKeysFile=/etc/jobssh-keys/authorized_keys';
    const peers = {
      absent: [SLEEP, /has no pod/],
      fine: [STOCK_SSHD],
      hostkey: [['sh', '-c', `ssh-keygen -q -t ecdsa -N '' -f /tmp/key && exec ${own} -h /tmp/key`], /wrong host key/],
      kex: [
        [...STOCK_SSHD, '-o', 'KexAlgorithms=diffie-hellman-group1-sha1'],
        /no algorithm in common: no matching key exchange/,
      ],
      keytype: [[...STOCK_SSHD, '-o', 'PubkeyAcceptedAlgorithms=ssh-ed25519'], /key refused|no algorithm in common/],
      nosshd: [SLEEP, /port refused: .*its image has no sshd/],
      port: [[...STOCK_SSHD, '-p', '2222'], /port refused: no sshd listens on port 22; the pod listens on 2222\./],
      refused: [[...STOCK_SSHD, '-o', 'DenyUsers=root'], /key refused/],
    };
    const namespace = await newNamespace();
    const tasks = Object.fromEntries(['launcher', ...Object.keys(peers)].map((name) => [name, 1]));
    const manifest = volcanoJob(
      'b',
      { 'wait-timeout': '1h', port: '22' },
      { tasks, pod: { container: { command: SLEEP } } },
    );
    for (const { name, template } of manifest.spec.tasks.slice(1)) {
      Object.assign(
        template.spec.containers[0],
        { command: peers[name][0] },
        name === 'nosshd' && { image: 'test.local/busybox:1' },
      );
    }
    await runVolcano(await create(namespace, manifest), ['absent-0']);
    await running(namespace, 'b', 8);
    const expected = Object.entries(peers)
      .filter(([, [, cause]]) => cause)
      .map(([name, [, cause]]) =>
        expect.stringMatching(new RegExp(`^problem: (host )?b-${name}-0:? (${cause.source}).* Fix: .+\\.$`)),
      );
    const inSpec = expect.stringMatching(/^problem: task port starts its own sshd on port 2222, /);
    await eventually(async () => {
      const { code, stdout } = await doctor(namespace, 'b');
      expect({ code, lines: stdout.trim().split('\n') }).toEqual({ code: 1, lines: [inSpec, ...expected] });
    });
  },
);

test.concurrent(
  'doctor and the status table see a missing Service; doctor names pods that do not all run at once',
  async () => {
    const namespace = await newNamespace();
    await create(namespace, statefulSet('a', {}, { serviceName: 'nowhere' }));
    await create(namespace, indexedJob('b', {}, { parallelism: 1 }));
    await Promise.all([running(namespace, 'a', 2), running(namespace, 'b', 1)]);
    expect((await doctor(namespace, 'a')).stdout).toMatch(/^problem: the Service nowhere, .* does not exist/);
    expect((await jobssh(['status', '-n', namespace])).stdout).toMatch(
      /\nstatefulset\/a .* Problem\njob\/b .* Problem\n$/,
    );
    expect((await doctor(namespace, 'b')).stdout).toMatch(
      /^problem: this Job runs only 1 of its 2 .* Fix: set parallelism/,
    );
  },
);

test.concurrent('doctor names a Service that selects other pods', async () => {
  const namespace = await newNamespace();
  const spec = { clusterIP: 'None', selector: { app: 'typo' } };
  await create(namespace, { apiVersion: 'v1', kind: 'Service', metadata: { name: 'mine' }, spec });
  await create(namespace, statefulSet('a', {}, { serviceName: 'mine' }));
  await running(namespace, 'a', 2);
  expect((await doctor(namespace, 'a')).stdout).toMatch(/^problem: the Service mine, .* does not select pod a-0\./);
});

test.concurrent('status and doctor show a pod that keeps crashing', async () => {
  const namespace = await newNamespace();
  const container = { securityContext: { capabilities: { drop: ['ALL'] } } };
  await create(namespace, statefulSet('a', {}, { replicas: 1, pod: { container } }));
  await eventually(async () => {
    expect((await jobssh(['status', '-n', namespace, 'a'])).stdout).toMatch(/a-0 +(CrashLoopBackOff|Error) /);
    expect((await doctor(namespace, 'a')).stdout).toMatch(
      /^problem: pod a-0 is in (CrashLoopBackOff|Error) .* pod\/a-0, and the log/,
    );
  });
});

test.concurrent('doctor names a dnsPolicy under which no peer resolves', async () => {
  const [pod] = await pair({}, { dnsPolicy: 'Default' });
  expect(await doctor(pod.metadata.namespace, 'a')).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(
      /^problem: with dnsPolicy: Default.* Fix: remove it\.\nproblem: a-1: name not resolved/,
    ),
  });
});

test.concurrent.each([
  ['no ssh client', { image: 'test.local/busybox:1' }],
  ['wrong file modes', { image: 'test.local/as-user:1' }],
])('doctor says "%s" once, about the pod that it logs in from', async (cause, container) => {
  const namespace = await newNamespace();
  await create(namespace, statefulSet('a', {}, { replicas: 3, pod: { container: { ...container, command: SLEEP } } }));
  await running(namespace, 'a', 3);
  expect(await doctor(namespace, 'a')).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(new RegExp(`^problem: pod a-0: ${cause}: .*\\n$`)),
  });
});

test.concurrent("check tells an unknown uid and the client's own limits apart", async () => {
  const [pod] = await pair({}, { container: { command: STOCK_SSHD } });
  await sh(pod, '/etc/jobssh/wait');
  const check = async (before, as = '') => (await sh(pod, `${before}; ${as} /etc/jobssh/check a-1`)).stdout;
  expect(await check('true', 'setpriv --reuid 4711')).toMatch(/^this pod: unknown uid: uid 4711/);
  expect((await sh(pod, '/etc/jobssh/check 127.0.0.2')).stdout).toMatch(/^127.0.0.2: not a peer/);
  expect((await sh(pod, '/etc/jobssh/check --codes a-1 127.0.0.2')).stdout).toMatch(
    /^a-1\tok\n127.0.0.2\tnot-a-peer\tnot a peer: [^\t]+\tuse a name [^\t]+\n$/,
  );
  expect(await check('true', 'SHELL=bash')).toMatch(/^a-1: wrong shell/);
  expect(await check('mkdir /tmp/lib; echo >/tmp/lib/libcrypto.so.3', 'LD_LIBRARY_PATH=/tmp/lib')).toMatch(
    /^this pod: ssh cannot start: .*libcrypto/,
  );
  expect(await check("echo '  PubkeyAcceptedAlgorithms ssh-ed25519' >>/etc/ssh/ssh_config")).toMatch(
    /^a-1: no algorithm in common/,
  );
  expect(await check("echo '  Ciphers 3des-cbc' >>/etc/ssh/ssh_config")).toMatch(
    /^a-1: no algorithm in common: no matching cipher/,
  );
  expect(
    await check(
      'chmod 666 /etc/ssh/ssh_config.d/../ssh_config; touch /etc/ssh/ssh_config.d/x.conf; chmod 666 /etc/ssh/ssh_config.d/x.conf',
    ),
  ).toMatch(/^a-1: wrong file modes/);
});
