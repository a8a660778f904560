import { setTimeout as sleep } from 'node:timers/promises';
import { indexedJob, volcanoJob } from '../support/jobs.js';
import { create, get, list, newNamespace, remove } from '../support/kube.js';
import { volcanoPod } from '../support/operators.js';
import { exitOf, followLog, logOf, logShows, running, sh } from '../support/pods.js';
import { eventually } from '../support/shell.js';
import { useInstalledJobssh } from './installed.js';

useInstalledJobssh();

const RUN = '/etc/jobssh/run';
const UNTIL_GO = 'until [ -e /tmp/go ]; do sleep 0.2; done';

/** An Indexed Job with the same command in every pod, and no success policy. */
async function start(command, options = {}, { pod, container, ...spec } = {}) {
  const namespace = await newNamespace();
  const template = { ...pod, container: { command: [RUN, ...command], ...container } };
  await create(namespace, indexedJob('j', { launcher: 'openmpi', ...options }, { ...spec, pod: template }));
  return namespace;
}

/** A launcher and two workers whose pods the test makes and replaces itself, as their operator would. */
async function byHand(command, options = {}, pod = {}) {
  const template = { restartPolicy: 'Never', container: { command: [RUN, ...command] }, ...pod };
  const manifest = volcanoJob('v', { launcher: 'openmpi', ...options }, { pod: template });
  const job = await create(await newNamespace(), manifest);
  return (task, index) => volcanoPod(job, task, index);
}

async function completes(namespace) {
  await eventually(async () => (await get('jobs', namespace, 'j')).status.completionTime !== undefined, 150);
  return (await list('pods', namespace)).sort((a, b) => a.metadata.name.localeCompare(b.metadata.name));
}

async function replace(pod, make, gracePeriodSeconds) {
  const { namespace, name } = pod.metadata;
  await remove('pods', namespace, name, `Background&gracePeriodSeconds=${gracePeriodSeconds}`);
  await eventually(async () => (await get('pods', namespace, name)) === undefined);
  return make();
}

const ranksIn = async (pod) => (await sh(pod, 'cat /proc/[0-9]*/comm 2>/dev/null | grep -c ^rank')).stdout.trim();

test.concurrent.each([
  ['root', {}, {}],
  [
    'an unknown uid with a read-only root and renewed keys for each replica',
    { 'key-scope': 'replica', 'key-lifetime': '1h', 'key-type': 'ed25519' },
    {
      pod: { securityContext: { runAsUser: 54321 }, volumes: [{ name: 'tmp', emptyDir: {} }] },
      container: {
        securityContext: { readOnlyRootFilesystem: true, capabilities: { drop: ['ALL'] } },
        volumeMounts: [{ name: 'tmp', mountPath: '/tmp' }],
      },
    },
  ],
  ["root on the host's network", { port: 'auto' }, { pod: { hostNetwork: true } }],
  ['root with a shared process namespace', {}, { pod: { shareProcessNamespace: true } }],
])('as %s, MPI runs and every pod exits with 0', async (_name, options, spec) => {
  const script = `mpirun python3 -m mpi4py.bench ringtest -q && for host in $(cat /etc/jobssh/hosts); do
    ssh $host 'echo $JOBSSH_HOST $JOBSSH_INDEX $JOBSSH_COUNT $JOBSSH_FIRST'; done`;
  const pods = await completes(await start(['sh', '-c', script], options, spec));
  expect(await Promise.all(pods.map(exitOf))).toEqual([0, 0]);
  const logs = await Promise.all(pods.map(logOf));
  // With certificates, sshd logs each login.
  const recordsLogins = 'key-scope' in options;
  expect(logs[1].includes(' ID j-0 ')).toBe(recordsLogins);
  expect(logs.map((log) => (recordsLogins ? log.replace(/^(.* port \d|Received signal).*\n/gm, '') : log))).toEqual([
    [
      'jobssh run: waiting for 2 host(s) to accept a login, for 600s at most',
      'jobssh run: all hosts accept a login; starting sh',
      'j-0 0 2 j-0',
      'j-1 1 2 j-0',
      'jobssh run: sh succeeded\n',
    ].join('\n'),
    'jobssh run: serving; j-0 runs the command\njobssh run: the command succeeded\n',
  ]);
});

test.concurrent(
  'the command waits for a late worker, and one that is replaced at the end exits with 0 too',
  async () => {
    const make = await byHand(['sh', '-c', `echo index \${JOBSSH_INDEX-unset} of $JOBSSH_COUNT; ${UNTIL_GO}`]);
    const [leader, first] = await Promise.all([make('mpimaster', 0), make('worker', 0)]);
    await logShows(leader, 'waiting for 2 host(s)');
    await sleep(5000);
    expect(await logOf(leader)).not.toContain('index');
    const late = await make('worker', 1);
    await logShows(leader, 'index unset of 2');
    const replaced = await replace(late, () => sh(leader, 'touch /tmp/go'), 1)
      .then(() => logShows(leader, /waiting to tell .*v-worker-1/))
      .then(() => make('worker', 1));
    expect(await Promise.all([leader, first, replaced].map(exitOf))).toEqual([0, 0, 0]);
  },
);

test.concurrent('at wait-timeout the leader names the missing host alone, and the worker gives up', async () => {
  // With this fan-out the second worker is reached through the first, which is the one that is missing.
  const container = { command: [RUN, 'echo', 'started'], env: [{ name: 'JOBSSH_FAN_OUT', value: '2' }] };
  const spec = { tasks: { mpimaster: 1, worker: 3 }, pod: { restartPolicy: 'Never', container } };
  const manifest = volcanoJob('v', { 'wait-timeout': '10s' }, spec);
  for (const { template } of manifest.spec.tasks.slice(1))
    template.spec.containers[0].env = [{ name: 'JOBSSH_WAIT_SECONDS', value: '45' }];
  const job = await create(await newNamespace(), manifest);
  const workers = await Promise.all([1, 2].map((index) => volcanoPod(job, 'worker', index)));
  await eventually(async () => (await sh(workers[0], '/etc/jobssh/check v-worker-1 v-worker-2')).code === 0, 120);
  const leader = await volcanoPod(job, 'mpimaster', 0);
  expect(await exitOf(leader)).toBe(1);
  expect(await logOf(leader)).toMatch(/v-worker-0: name not resolved.*\n.*after 10s .* are not ready: v-worker-0\n$/);
  expect(await logOf(leader)).not.toContain('started');
  expect(await Promise.all(workers.map(exitOf))).toEqual([1, 1]);
  expect(await logOf(workers[0])).toContain('no word from v-mpimaster-0 for 45s');
});

/** Three kinds of rank that outlive their login: a plain one, one that ignores SIGTERM, one that hides its origin. */
const LEAVE_RANKS = `cp /bin/sleep /tmp/rank; exec >/dev/null 2>&1 </dev/null
  /tmp/rank 900 & (trap "" TERM; exec /tmp/rank 900) & env -i setsid -f /tmp/rank 900`;
const COUNT_THEN_LEAVE = `echo "old ranks: $(ssh v-worker-1 'cat /proc/[0-9]*/comm 2>/dev/null | grep -c ^rank')"
  ssh v-worker-1 '${LEAVE_RANKS}'; echo launched; ${UNTIL_GO}; exit $(cat /tmp/go)`;

test.concurrent('after a failure or a kill of the leader, its retry finds no old rank and can succeed', async () => {
  const make = await byHand(['sh', '-c', COUNT_THEN_LEAVE]);
  const lead = () => make('mpimaster', 0);
  const end = (pod, status) => sh(pod, `echo ${status} >/tmp/status && mv /tmp/status /tmp/go`);
  const [first, ...workers] = await Promise.all([lead(), make('worker', 0), make('worker', 1)]);
  await logShows(first, 'launched');
  await sh(workers[1], 'cp /bin/sleep /tmp/debugger; setsid -f /tmp/debugger 900 >/dev/null 2>&1');
  expect(await ranksIn(workers[1])).toBe('3');
  await end(first, 3);
  expect(await exitOf(first)).toBe(3);
  await eventually(async () => (await ranksIn(workers[1])) === '0');

  const second = await replace(first, lead, 0);
  await logShows(second, 'launched');
  // Frozen, it can tell nobody of its end, as when its node is lost.
  await sh(
    second,
    "for p in $(grep -l 'mu[x]' /proc/[0-9]*/cmdline | cut -d/ -f3); do kill -KILL $p; done; chmod -x /usr/bin/ssh",
  );
  const third = await replace(second, lead, 1);
  await logShows(third, 'launched');
  expect(await logOf(third)).toContain('old ranks: 0\n');
  expect((await sh(workers[1], 'cat /proc/[0-9]*/comm')).stdout).toContain('debugger');
  await end(third, 0);
  expect(await Promise.all([third, ...workers].map(exitOf))).toEqual([0, 0, 0]);
});

/** It takes longer to save than Open MPI would leave it, and says how often it was signalled. */
const SAVING_RANK = `import os, signal, socket, time
signals = []
signal.signal(signal.SIGTERM, lambda *_: signals.append(1))
print(socket.gethostname(), 'works', flush=True)
while not signals: time.sleep(0.1)
time.sleep(4)
print(socket.gethostname(), 'saved after', len(signals), flush=True)`;

test.concurrent.each([
  ['a worker', ['mpirun', '--bind-to', 'none'], [1], [1]],
  [
    'the leader of wrapped ranks',
    ['mpirun', '--bind-to', 'none', 'sh', '-c', '"$@" | tee /tmp/log; true', 'sh'],
    [0],
    [0, 1],
  ],
  ['every pod', ['/etc/jobssh/each'], [0, 1], [0, 1]],
])(
  'when %s gets SIGTERM, ranks save their work, are heard, and the pod exits with 143',
  async (_n, launcher, told, saving) => {
    const namespace = await start(
      [...launcher, 'python3', '-c', SAVING_RANK],
      {},
      { backoffLimitPerIndex: 0, backoffLimit: 9 },
    );
    const pods = await running(namespace, 'j', 2);
    await Promise.all(['j-0 works', 'j-1 works'].map((line) => logShows(pods[0], line)));
    await Promise.all(told.map((index) => sh(pods[index], 'kill 1')));
    for (const index of told) expect(await exitOf(pods[index])).toBe(143);
    for (const index of saving) await logShows(pods[0], `j-${index} saved after 1\n`);
  },
);

test.concurrent("an evicted leader's successor starts only when the old ranks have saved their work", async () => {
  const rank = SAVING_RANK.replace('sleep(4)', 'sleep(15)');
  const script = `ssh j-1 'echo "old ranks: $(grep -l signal[s] /proc/[0-9]*/cmdline | wc -l)"'
    [ "$(ssh j-1 'cat /tmp/began 2>/dev/null; echo yes >/tmp/began')" ] || exec mpirun --bind-to none python3 -c "$RANK"`;
  const spec = { backoffLimit: 3, pod: { terminationGracePeriodSeconds: 90 } };
  const namespace = await start(
    ['sh', '-c', script],
    {},
    { ...spec, container: { env: [{ name: 'RANK', value: rank }] } },
  );
  const [leader] = await running(namespace, 'j', 2);
  await Promise.all(['j-0 works', 'j-1 works'].map((line) => logShows(leader, line)));
  const log = await followLog(leader);
  await remove('pods', namespace, leader.metadata.name);
  expect(await log.whole).toContain('j-1 saved after 1');
  const successor = (await completes(namespace)).find(({ metadata }) => metadata.uid !== leader.metadata.uid);
  expect(await logOf(successor)).toContain('old ranks: 0\n');
});

test.concurrent('run and each reach seven pods through a tree, with two logins from the leader', async () => {
  const env = [{ name: 'JOBSSH_FAN_OUT', value: '2' }];
  const script = `peers() { awk '$4 == "01" && $3 ~ /:0016$/ {print $3}' /proc/net/tcp | sort -u | wc -l; }
    echo "run: $(peers) logins"; /etc/jobssh/each sh -c 'echo $JOBSSH_INDEX from \${SSH_CLIENT%% *}'`;
  const pods = await completes(await start(['sh', '-c', script], {}, { replicas: 7, container: { env } }));
  expect(await Promise.all(pods.map(exitOf))).toEqual(Array(7).fill(0));
  const log = await logOf(pods[0]);
  expect(log).toContain('run: 2 logins');
  for (const [index, parent] of [0, 1, 1, 0, 4, 4].entries())
    expect(log).toContain(`j-${index + 1}: ${index + 1} from ${pods[parent].status.podIP}\n`);
});

test.concurrent('a command that outlasts wait-timeout keeps its workers, and ignores no signal', async () => {
  const make = await byHand(['sh', '-c', 'grep SigIgn /proc/self/status; sleep 50'], { 'wait-timeout': '40s' });
  const pods = await Promise.all([make('mpimaster', 0), make('worker', 0), make('worker', 1)]);
  expect(await Promise.all(pods.map(exitOf))).toEqual([0, 0, 0]);
  expect(await logOf(pods[0])).toMatch(/SigIgn:\s0+\n/);
});

test.concurrent('Open MPI starts workers from workers in a job whose name has a long number', async () => {
  const namespace = await newNamespace();
  const command = [RUN, 'mpirun', '--mca', 'routed_radix', '1', 'python3', '-m', 'mpi4py.bench', 'helloworld'];
  const name = 'train-20261225191056';
  await create(namespace, indexedJob(name, { launcher: 'openmpi' }, { replicas: 3, pod: { container: { command } } }));
  const leader = await eventually(
    async () => (await list('pods', namespace, 'batch.kubernetes.io/job-completion-index=0'))[0],
  );
  expect(await exitOf(leader)).toBe(0);
  expect(await logOf(leader)).toContain(`process 2 of 3 on ${name}-2`);
});

test.concurrent(
  "with wait-timeout 0s, run and each pass on variables that have their own variables' names",
  async () => {
    const names = ['KEY', 'WAIT_SECONDS', 'PART', 'name', 'count', 'level', 'state', 'task', 'host', 'live', 'limit'];
    const env = [...names, 'my.setting'].map((name) => ({ name, value: 'mine' }));
    const show = `printenv ${names.join(' ')}`;
    const script = `import os; print(os.environ["my.setting"], flush=True)
os.system("${show}; ssh j-1 ${show}; ssh localhost ${show}; /etc/jobssh/each ${show}")`;
    const options = { 'wait-timeout': '0s', port: 'auto' };
    const pods = await completes(await start(['python3', '-c', script], options, { container: { env } }));
    const lines = (await logOf(pods[0])).match(/^(?!jobssh run:).+$/gm).map((line) => line.replace(/^j-.: /, ''));
    expect(lines).toEqual(Array(1 + 5 * names.length).fill('mine'));
  },
);
