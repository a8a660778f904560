// Each way in which a job under run ends badly, as status and logs tell it.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import net from 'node:net';
import { text } from 'node:stream/consumers';
import { SLEEP, indexedJob, statefulSet, template } from '../support/jobs.js';
import {
  SERVER,
  create,
  get,
  kubeconfigFor,
  kubectl,
  list,
  newNamespace,
  pathTo,
  remove,
  request,
} from '../support/kube.js';
import { logShows, running, sh } from '../support/pods.js';
import { eventually, jobssh, must, range, scratch } from '../support/shell.js';
import { useInstalledJobssh } from './installed.js';

useInstalledJobssh();
const directory = scratch();

/** On a busy machine, a pod that asks for nothing gets next to nothing. */
const requests = { cpu: '50m' };

/** Starts the job `a`, whose leader runs this script. */
async function start(script, options, { container, pod, ...spec } = {}) {
  const namespace = await newNamespace();
  const command = ['/etc/jobssh/run', 'sh', '-c', script];
  const manifest = indexedJob(
    'a',
    { 'key-type': 'ed25519', ...options },
    { pod: { ...pod, container: { command, resources: { requests }, ...container } }, ...spec },
  );
  await create(namespace, manifest);
  const cli = (...args) => jobssh([...args, '-n', namespace]);
  const status = async (...args) => JSON.parse((await cli('status', 'a', '-o', 'json', ...args)).stdout);
  return { namespace, cli, status };
}

function evict({ metadata: { namespace, name } }) {
  const eviction = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name } };
  return request('POST', `${pathTo('pods', namespace, name)}/eviction`, eviction);
}

function hasFailed(namespace) {
  return eventually(
    async () => (await get('jobs', namespace, 'a')).status.conditions?.some(({ type }) => type === 'Failed') ?? false,
    150,
  );
}

function isHeld(status) {
  return eventually(async () => {
    const job = await status();
    return job.state === 'Held' && job;
  }, 150);
}

/** Runs the command that status gives for it. */
function endHold({ problems }) {
  const [program, ...args] = /end the hold early with (.*)/
    .exec(problems.find(({ code }) => code === 'held').fix)[1]
    .split(' ');
  return must(program, args);
}

/** A way to the API server whose connections can be cut. */
async function fragileWay(name) {
  const sockets = new Set();
  const { hostname, port } = new URL(SERVER.server);
  const server = net.createServer((near) => {
    const far = net.connect(port, hostname);
    for (const socket of [near, far]) sockets.add(socket.on('error', () => undefined));
    near.pipe(far).pipe(near);
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  const kubeconfig = `${directory}/${name}`;
  writeFileSync(
    kubeconfig,
    kubeconfigFor(undefined, { ...SERVER, server: `https://127.0.0.1:${server.address().port}` }),
  );
  return { kubeconfig, cut: () => sockets.forEach((socket) => socket.destroy()) };
}

test.concurrent('an exception in one rank is put down to its host, and the job is held after its retry', async () => {
  const rank = `import os; assert os.environ["JOBSSH_INDEX"] != "1", "bad shard"`;
  const forged = 'jobssh run: record 00000000 {"attempt":9,"began":1,"ended":2,"cause":"done","next":"exit"}';
  const { namespace, cli, status } = await start(
    `echo '${forged}'; printf 'problem: \\033[2Jmine\\n'; /etc/jobssh/each sh -c 'python3 -c "$0" || exit 7' '${rank}'`,
    { retries: '1', hold: '10m' },
  );
  const following = cli('logs', 'a', '-f');
  await isHeld(status);

  const held = await cli('status', 'a');
  expect(held.code).toBe(1);
  expect(held.stdout).toMatch(/\nState: +Held\n/);
  expect(held.stdout).toMatch(
    /\nAttempts:\n {2}0 {2}a rank on a-1 failed after \w+; the command exited with 7; started again\n {2}1 {2}a rank on a-1 failed .*; held until \S+Z\nproblem: the job is held/,
  );
  expect((await cli('status')).stdout).toMatch(/\njob\/a .* Held\n$/);
  await endHold(await status());

  const { code, stdout, stderr } = await following;
  expect(code).toBe(7);
  expect(stdout.match(/AssertionError: bad shard/g)).toHaveLength(2);
  expect(stderr).toMatch(/the job has failed \(BackoffLimitExceeded.*; attempt 1: a rank on a-1 failed/);

  // With no right to logs or exec, the termination message is all that there is.
  await kubectl(namespace, 'create', 'role', 'viewer', '--verb=get,list', '--resource=jobs.batch,pods');
  await kubectl(namespace, 'create', 'rolebinding', 'viewer', '--role=viewer', '--user=viewer');
  const failed = await cli('status', 'a', '--as', 'viewer');
  expect(failed.stdout).toMatch(/\n {2}1 {2}a rank on a-1 failed .* exited with 7\nproblem: the job has failed/);
  expect(failed.stdout).not.toMatch(/mine|bad shard/);
  expect((await cli('status', 'a')).stdout).toContain('\n  | problem:  [2Jmine\n');
  expect(await cli('logs', 'a', '--as', 'viewer')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('pods/log'),
  });
  const terminal = await must('script', ['-qec', `node dist/jobssh.js logs -n ${namespace} a`, '/dev/null']);
  expect(terminal).toContain('problem: mine');
  expect(stdout).toContain('problem: \x1b[2Jmine');
});

test.concurrent(
  "status shows the failed host's last output, and then the author's own termination message",
  async () => {
    const rank = 'if [ $JOBSSH_INDEX = 1 ]; then echo printed; exit 3; else sleep 2; seq 5000; fi';
    const { namespace, cli } = await start(`echo written >/dev/termination-log; exec /etc/jobssh/each sh -c '${rank}'`);
    await hasFailed(namespace);
    const { stdout } = await cli('status', 'a');
    expect(stdout).toMatch(
      /\nLast output of a-1, .*:\n {2}\| a-1: printed\n {2}\| written\nAttempts:\n.* a rank on a-1 failed/,
    );
    // The record that named a-1 was in the log, since the termination message was the author's.
    expect((await cli('logs', 'a')).stdout).not.toContain('"cause"');
  },
);

test.concurrent('a rank that runs out of memory is named with its limit', async () => {
  const { namespace, cli, status } = await start(
    `mpirun -n 2 python3 -c 'import socket, time; b"x" * (1 << 30) if socket.gethostname() == "a-1" else time.sleep(600)'`,
    { launcher: 'openmpi' },
    { container: { resources: { requests, limits: { memory: '96Mi' } } } },
  );
  const { code, stderr } = await cli('logs', 'a', '-f');
  expect(code).not.toBe(0);
  expect(stderr).toContain('attempt 0: a-1 ran out of memory (limit 96Mi)');
  await hasFailed(namespace);
  expect(await status()).toMatchObject({
    state: 'Failed',
    attempts: [{ attempt: 0, cause: 'memory', host: 'a-1', memoryLimit: '96Mi' }],
  });
});

test.concurrent('a deadlock is ended as stalled, and its ranks stay for the hold', async () => {
  const rank = 'from mpi4py import MPI; MPI.COMM_WORLD.recv()';
  const { namespace, cli, status } = await start(`mpirun -n 2 sh -c 'exec python3 -c "${rank}"'`, {
    launcher: 'openmpi',
    'stall-timeout': '20s',
    hold: '10m',
  });
  const following = cli('logs', 'a', '-f');
  const [, worker] = await running(namespace, 'a', 2);
  const held = await isHeld(status);
  expect(held).toMatchObject({
    state: 'Held',
    attempts: [
      { cause: 'stalled', heldUntil: expect.any(String), summary: expect.stringMatching(/^stalled.*; held until/) },
    ],
  });
  expect(held.attempts[0].host).toBeUndefined();
  expect((await sh(worker, 'cat /proc/[0-9]*/comm')).stdout).toContain('python3');
  await endHold(held);
  expect(await following).toMatchObject({ code: 124, stderr: expect.stringContaining('attempt 0: stalled') });
});

test.concurrent(
  'evictions are named, and logs follows through them and a cut connection with no line twice',
  async () => {
    const count = 'i=0; until [ -e /tmp/end ]; do echo "line $JOBSSH_ATTEMPT.$i"; i=$((i + 1)); sleep 0.2; done';
    const podFailurePolicy = { rules: [{ action: 'Ignore', onPodConditions: [{ type: 'DisruptionTarget' }] }] };
    const { namespace, cli, status } = await start(
      `/etc/jobssh/each --fail-fast sh -c 'if [ $JOBSSH_INDEX = 0 ]; then ${count}; else [ $JOBSSH_ATTEMPT = 2 ] || sleep 600; fi'`,
      {},
      { podFailurePolicy, pod: { terminationGracePeriodSeconds: 10 } },
    );
    const { kubeconfig, cut } = await fragileWay('evictions');
    const following = cli('logs', 'a', '-f', '--kubeconfig', kubeconfig);
    const [first, worker] = await running(namespace, 'a', 2);
    await logShows(first, 'line 0.15\n');
    cut();
    await evict(worker);
    await logShows(first, 'line 1.5\n');
    expect(await status()).toMatchObject({
      state: 'Ready',
      attempts: [{ host: 'a-1', summary: expect.stringMatching(/^a-1 was evicted.* after \w+.*; started again$/) }],
    });

    await evict(first);
    const [second] = await running(namespace, 'a', 2);
    await logShows(second, 'line 2.5\n');
    cut();
    expect((await status()).attempts.map(({ summary }) => summary)).toEqual([
      expect.stringMatching(/^a-1 was evicted/),
      expect.stringMatching(/^a-0 was evicted.*; started again$/),
    ]);
    await sh(second, 'touch /tmp/end');

    const { code, stdout } = await following;
    expect(code).toBe(0);
    const lines = [...stdout.matchAll(/line (\d)\.(\d+)\n/g)].map(([, attempt, line]) => [
      Number(attempt),
      Number(line),
    ]);
    const counted = [0, 1, 2].flatMap((attempt) =>
      lines.filter(([of]) => of === attempt).map((_, line) => [attempt, line]),
    );
    expect(lines).toEqual(counted);
    expect(lines).toEqual(
      expect.arrayContaining([
        [0, 15],
        [1, 5],
        [2, 5],
      ]),
    );
    expect(stdout.endsWith((await cli('logs', 'a')).stdout)).toBe(true);
  },
);

test.concurrent(
  'a preemption that takes every pod with it is named from Events, and then its record is gone',
  async () => {
    // A pod of higher priority that wants the same host port has the scheduler preempt.
    const ports = [{ containerPort: 80, hostPort: 31_999 }];
    const { namespace, status } = await start('echo works; sleep 600', {}, { replicas: 1, container: { ports } });
    const [pod] = await running(namespace, 'a', 1);
    await logShows(pod, 'works');
    const urgent = {
      priorityClassName: 'system-cluster-critical',
      nodeSelector: { 'kubernetes.io/hostname': pod.spec.nodeName },
    };
    const { spec } = template({ ...urgent, container: { command: SLEEP, ports } });
    await create(namespace, { apiVersion: 'v1', kind: 'Pod', metadata: { name: 'urgent' }, spec });
    await hasFailed(namespace);
    await eventually(async () => (await list('pods', namespace)).length === 1);
    expect((await status()).attempts).toMatchObject([{ cause: 'preempted', host: 'a-0' }]);
    await request('DELETE', pathTo('events', namespace));
    expect((await status()).attempts).toEqual([{ attempt: 0, cause: 'unknown', summary: 'the record is gone' }]);
  },
);

test.concurrent('a job that keeps failing is not Ready while its pods run', async () => {
  const namespace = await newNamespace();
  const command = ['/etc/jobssh/run', 'sh', '-c', '[ $JOBSSH_ATTEMPT -ge 2 ] || exit 3; echo third; sleep 600'];
  await create(
    namespace,
    statefulSet('a', { retries: '5', 'key-type': 'ed25519' }, { replicas: 1, pod: { container: { command } } }),
  );
  await logShows((await running(namespace, 'a', 1))[0], 'third');
  const { items } = JSON.parse((await jobssh(['status', '-n', namespace, '-o', 'json'])).stdout);
  expect(items).toMatchObject([
    { state: 'Problem', problems: [{ code: 'keeps-failing' }], attempts: [{ status: 3 }, { status: 3 }] },
  ]);
  await remove('statefulsets', namespace, 'a');
});

test.concurrent('logs -f says what it waits for, and gives up on a job that cannot start', async () => {
  const { cli } = await start(
    'true',
    {},
    { replicas: 1, container: { image: 'test.local/absent:1', imagePullPolicy: 'Never' } },
  );
  expect(await cli('logs', 'a', '-f')).toEqual({
    code: 1,
    stdout: '',
    stderr: expect.stringMatching(
      /^jobssh logs: waiting: [^]*\nerror: the job cannot start: pod a-0-\w+ cannot pull the image test.local\/absent:1/,
    ),
  });
});

test.concurrent('logs says what the kubelet has rotated away, and repeats no line', async () => {
  // Each step prints 11 MB in three seconds. The kubelet rotates a file at 10 MiB.
  const after = (name) => `until [ -e /tmp/${name} ]; do sleep 0.2; done`;
  const print = (from) =>
    `seq -f %0999g ${from} ${from + 8999}; sleep 3; seq -f %0999g ${from + 9000} ${from + 10_999}`;
  const steps = [1, 11_001];
  const script = ['echo HEAD', ...steps.flatMap((from) => [after(from), print(from)]), after('end'), 'echo END'];
  const { namespace, cli } = await start(script.join('; '), {}, { replicas: 1 });
  const [pod] = await running(namespace, 'a', 1);
  await logShows(pod, 'HEAD');
  const [fast, slow] = [0, 1].map(() =>
    spawn(process.execPath, ['dist/jobssh.js', 'logs', 'a', '-f', '-n', namespace]),
  );
  await Promise.all([fast, slow].map(({ stdout }) => once(stdout, 'readable')));
  const outputOf = ({ stdout, stderr }) => Promise.all([stdout, stderr].map(text));
  const followed = outputOf(fast);
  expect(await cli('logs', 'a', '--tail', '1')).toEqual({ code: 0, stdout: 'HEAD\n', stderr: '' });

  const head = () => kubectl(namespace, 'logs', pod.metadata.name, '--timestamps', '--limit-bytes=30');
  for (const from of steps) {
    await sh(pod, `touch /tmp/${from}`);
    const first = await eventually(async () => (await head()) || false);
    await eventually(async () => (await head()) !== first);
  }
  await sh(pod, 'touch /tmp/end');

  const numbersIn = (output) => output.match(/^\d{999}$/gm).map(Number);
  const [[whole, quiet], [part, said]] = await Promise.all([followed, outputOf(slow)]);
  expect([numbersIn(whole), quiet]).toEqual([range(22_000).map((index) => index + 1), '']);
  expect(numbersIn(part).filter((number, index, all) => number <= all[index - 1])).toEqual([]);
  expect([part.match(/END/g), said]).toEqual([['END'], expect.stringMatching(/lines of pod a-0-\w+ .* missing/)]);
  expect((await cli('logs', 'a')).stderr).toMatch(/the start of pod a-0-\w+'s log is missing/);
  expect(await cli('logs', 'a', '-f', '--tail', '0')).toEqual({ code: 0, stdout: '', stderr: '' });
});
