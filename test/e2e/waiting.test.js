// What ssh, wait and check do while a peer is not there.
import { setTimeout as sleep } from 'node:timers/promises';
import { CACHE } from '../support/chart.js';
import { imageWith } from '../support/images.js';
import { SLEEP, STOCK_SSHD } from '../support/jobs.js';
import { logOf, sh } from '../support/pods.js';
import { eventually } from '../support/shell.js';
import { single, useInstalledJobssh } from './installed.js';

useInstalledJobssh();

const PROXY = `import os, socket
server = socket.create_server(("", 22)); server.settimeout(0.2)
while not os.path.exists("/tmp/up"):
    try: server.accept()[0].close(); open("/tmp/asked", "a").write("x")
    except TimeoutError: pass`;

test.concurrent("ssh and pdsh outwait a mesh's proxy that accepts and closes, past pdsh's ten seconds", async () => {
  const command = ['sh', '-c', 'python3 -c "$0"; exec /etc/jobssh/serve', PROXY];
  const pod = await single({ launcher: 'openmpi' }, { container: { command } });
  await eventually(async () =>
    expect((await sh(pod, '/etc/jobssh/check')).stdout).toMatch(/^a-0: connection closed: .*mesh/),
  );
  const logins = Promise.all([sh(pod, 'ssh a-0 hostname'), sh(pod, 'pdsh -R ssh -S -w a-0 hostname')]);
  await sleep(14_000);
  await sh(pod, 'touch /tmp/up');
  expect((await logins).map(({ stdout }) => stdout)).toEqual(['a-0\n', 'a-0: a-0\n']);
});

test.concurrent('24 logins at once to a stock sshd 10 all pass', async () => {
  const sshd = `${CACHE}/openssh-new/bin/sshd`;
  const command = [sshd, '-D', '-e', '-f', '/etc/jobssh/sshd_config', '-h', '/etc/ssh/ssh_host_ecdsa_key'];
  const env = [{ name: 'PATH', value: '/opt/new/bin:/bin' }];
  const pod = await single({}, { container: { image: 'test.local/versions:1', command, env } });
  const { stdout, stderr } = await sh(pod, 'for i in $(seq 24); do ssh a-0 echo in & done; wait');
  expect({ stdout, stderr }).toEqual({ stdout: 'in\n'.repeat(24), stderr: '' });
  expect(await logOf(pod)).not.toMatch(/penalty|drop connection/);
});

test.concurrent(
  "a peer that has just answered is not probed again, and the caller's time-out is the limit",
  async () => {
    const pod = await single({}, { container: { command: STOCK_SSHD } });
    await eventually(async () => (await sh(pod, '/etc/jobssh/check')).code === 0);
    const probes = async () => (await logOf(pod)).match(/\[preauth\]/g)?.length ?? 0;
    const before = await probes();
    // ssh reads the job's config twice here, once in ~/.ssh and once in /etc/ssh.
    expect((await sh(pod, 'ssh a-0 true')).code).toBe(0);
    await eventually(async () => expect(await probes()).toBe(before + 1));
    await sleep(4000);
    expect((await sh(pod, '/etc/jobssh/wait && ssh a-0 true')).code).toBe(0);
    expect(await probes()).toBe(before + 1);

    for (const login of ['ssh -o ConnectTimeout=2 a-7 true', "scp -o 'connecttimeout 2' /etc/hostname a-7:"])
      expect((await sh(pod, login)).stderr).toMatch(
        /^jobssh: gave up on a-7\S* after 2s \(ConnectTimeout\): Could not resolve/,
      );
  },
);

test.concurrent('a probe runs none of the start-up files of the image, and works with no bash', async () => {
  const env = [{ name: 'BASH_ENV', value: '/tmp/activate' }];
  const pod = await single({}, { container: { command: STOCK_SSHD, env } });
  await eventually(async () => (await sh(pod, '/etc/jobssh/check')).code === 0);
  await sh(pod, `echo 'touch /tmp/activated' | tee /tmp/activate >~/.bashrc`);
  // As in a login, where bash reads .bashrc unasked.
  const probe = 'rm -rf /etc/jobssh-state/notes-*; SSH_CLIENT=x /etc/jobssh/before-login a-0.a-ssh 22';
  expect(await sh(pod, `${probe} && test ! -e /tmp/activated`)).toMatchObject({ code: 0, stderr: '' });
  expect(await sh(pod, `rm /bin/bash; ${probe}`)).toMatchObject({ code: 0, stderr: '' });
  await eventually(async () => expect((await logOf(pod)).match(/\[preauth\]/g)).toHaveLength(2));
  expect(await logOf(pod)).not.toMatch(/kex_exchange|error/i);
});

test.concurrent('a peer that accepts and says nothing is given up', async () => {
  const silent =
    'import socket, time; server = socket.create_server(("", 22)); print("up", flush=True); time.sleep(999)';
  const pod = await single({}, { container: { command: ['python3', '-c', silent] } });
  await eventually(async () => expect(await logOf(pod)).toContain('up'));
  expect((await sh(pod, 'ssh -o ConnectTimeout=2 a-0 true')).stderr).toMatch(
    /^jobssh: gave up on a-0\S* after 2s \(ConnectTimeout\): it does not answer/,
  );
});

test.concurrent('no script takes a missing tool for success', async () => {
  const image = await imageWith('no-xargs', 'rm /usr/bin/xargs /usr/bin/date /usr/bin/awk');
  const pod = await single({ 'wait-timeout': '2s', agent: 'true' }, { container: { image, command: SLEEP } });
  expect(await sh(pod, '/etc/jobssh/wait')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('accept no login: a-0'),
  });
  await sh(pod, 'rm /usr/bin/sed /usr/bin/sleep');
  for (const script of ['wait', 'check', 'serve', 'run true']) {
    const { code, stdout, stderr } = await sh(pod, `/etc/jobssh/${script}`);
    expect([script, code, stdout + stderr]).toEqual([
      script,
      1,
      expect.stringMatching(/image has no (sed|sleep).*toolkit/),
    ]);
  }
});
