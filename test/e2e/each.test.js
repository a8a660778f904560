import { SERVE, SLEEP, statefulSet } from '../support/jobs.js';
import { create, newNamespace } from '../support/kube.js';
import { expectLogin, running, sh } from '../support/pods.js';
import { eventually, range } from '../support/shell.js';
import { useInstalledJobssh } from './installed.js';

useInstalledJobssh();

// a-0 runs no sshd. With a fan-out of 2, a-2 is reached through a-1.
let pods;
beforeAll(async () => {
  const namespace = await newNamespace();
  const command = ['sh', '-c', `case $(hostname) in a-0) exec ${SLEEP.join(' ')} ;; *) exec ${SERVE[0]} ;; esac`];
  const container = { command, env: [{ name: 'JOBSSH_FAN_OUT', value: '2' }] };
  await create(namespace, statefulSet('a', { launcher: 'deepspeed', slots: '8' }, { replicas: 4, pod: { container } }));
  pods = await running(namespace, 'a', 4);
  await sh(pods[0], '/etc/jobssh/wait');
});

const HOSTS = range(4).map((index) => `a-${index}`);
const linesOf = (text) => text.split('\n').slice(0, -1).sort();

test("with launcher deepspeed, a login to the pod's own name needs no sshd", async () => {
  await expectLogin(pods[0], 'a-0', 'a-0', '-o PasswordAuthentication=no');
  expect((await sh(pods[0], 'pdsh -S -w a-0,a-1 hostname | sort')).stdout).toBe('a-0: a-0\na-1: a-1\n');
});

test('each keeps its arguments and its directory, and sets the four variables', async () => {
  const words = ['a b', "it's", '"', '$HOME', '`id`', '*', '\\n', '', 'two\nlines\n', '!', 'ü', '-n'];
  const show = `import json, os, sys; print(json.dumps([sys.argv[1:], os.getcwd(),
    [os.environ["JOBSSH_" + name] for name in ("HOST", "INDEX", "COUNT", "FIRST")]]))`;
  const quoted = [show, ...words].map((word) => `'${word.replaceAll("'", "'\\''")}'`).join(' ');
  const { code, stdout, stderr } = await sh(pods[0], `cd /usr/share && /etc/jobssh/each python3 -c ${quoted}`);
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  expect(linesOf(stdout).map((line) => [line.slice(0, 5), JSON.parse(line.slice(5))])).toEqual(
    HOSTS.map((host, index) => [`${host}: `, [words, '/usr/share', [host, `${index}`, '4', 'a-0']]]),
  );
});

test('each runs on all hosts at once, as torchrun needs', async () => {
  const rendezvous = `import os, socket, time
if os.environ["JOBSSH_INDEX"] == "0":
    server = socket.create_server(("", 29500))
    peers = [server.accept()[0] for _ in range(int(os.environ["JOBSSH_COUNT"]) - 1)]
else:
    while (peer := socket.socket()).connect_ex((os.environ["JOBSSH_FIRST"], 29500)): time.sleep(0.1)
    peer.recv(1)
print("met")`;
  const { stdout } = await sh(pods[0], `/etc/jobssh/each python3 -c '${rendezvous}'`);
  expect(linesOf(stdout)).toEqual(HOSTS.map((host) => `${host}: met`));
});

test('each keeps long lines whole and the two streams apart, and names the hosts that failed', async () => {
  const script = `for i in 1 2 3; do head -c 20000 /dev/zero | tr "\\0" $JOBSSH_INDEX; echo; done; printf "  no end" >&2
    [ $JOBSSH_INDEX -lt 2 ] || exit $JOBSSH_INDEX`;
  const { code, stdout, stderr } = await sh(pods[0], `/etc/jobssh/each sh -c '${script}'`);
  expect(linesOf(stdout)).toEqual(HOSTS.flatMap((host, i) => Array(3).fill(`${host}: ${`${i}`.repeat(20_000)}`)));
  expect(linesOf(stderr).filter((line) => !line.startsWith('command terminated'))).toEqual([
    ...HOSTS.map((host) => `${host}:   no end`),
    'jobssh each: a-2: failed with status 2',
    'jobssh each: a-3: failed with status 3',
  ]);
  expect(code).toBe(3);
});

test('each goes round a host that it cannot reach, and fails for it', async () => {
  const { code, stdout, stderr } = await sh(pods[1], 'JOBSSH_WAIT_SECONDS=1 /etc/jobssh/each hostname');
  expect(linesOf(stdout)).toEqual(['a-1: a-1', 'a-2: a-2', 'a-3: a-3']);
  expect(stderr).toMatch(/^a-0: .*Connection refused[^]*^jobssh each: a-0: no result/m);
  expect(code).toBe(255);
});

test('when each is ended, so are its commands', async () => {
  const count = async () =>
    (await Promise.all(pods.map((pod) => sh(pod, "grep -la 'sleep.98[7]' /proc/[0-9]*/cmdline")))).map(
      ({ code }) => code,
    );
  await sh(pods[0], '/etc/jobssh/each sleep $((986 + 1)) >/dev/null 2>&1 & echo $! >/tmp/each');
  await eventually(async () => expect(await count()).toEqual([0, 0, 0, 0]));
  await sh(pods[0], 'kill $(cat /tmp/each)');
  await eventually(async () => expect(await count()).not.toContain(0));
});

test('hosts has the names alone, and discover those that accept a login now', async () => {
  expect(await sh(pods[1], 'cat /etc/jobssh/hosts; /etc/jobssh/discover')).toEqual({
    code: 0,
    stdout: 'a-0\na-1\na-2\na-3\na-1:8\na-2:8\na-3:8\n',
    stderr: '',
  });
});
