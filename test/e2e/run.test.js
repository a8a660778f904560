import { indexedJob } from '../support/jobs.js';
import { create, get, list, newNamespace, patch } from '../support/kube.js';
import { exitOf, followLog, logOf, logShows, running } from '../support/pods.js';
import { eventually } from '../support/shell.js';
import { useInstalledJobssh } from './installed.js';

useInstalledJobssh();

const RUN = '/etc/jobssh/run';

/** An Indexed Job with the same command in every pod, and no success policy. */
async function start(command, options = {}, { pod, container, ...spec } = {}) {
  const namespace = await newNamespace();
  const template = { ...pod, container: { command: [RUN, ...command], ...container } };
  await create(namespace, indexedJob('j', { launcher: 'openmpi', ...options }, { ...spec, pod: template }));
  return namespace;
}

async function completes(namespace) {
  await eventually(async () => (await get('jobs', namespace, 'j')).status.completionTime !== undefined, 150);
  return (await list('pods', namespace)).sort((a, b) => a.metadata.name.localeCompare(b.metadata.name));
}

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
  // A container's log keeps the order of lines only within one stream, and run writes to standard error.
  const script = `mpirun python3 -m mpi4py.bench ringtest -q && for host in $(cat /etc/jobssh/hosts); do
    ssh $host 'echo $JOBSSH_HOST $JOBSSH_INDEX $JOBSSH_COUNT $JOBSSH_FIRST' >&2; done`;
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

/** It saves its work when it is told to stop, and then says that all is well. */
const SAVING_RANK = `import os, signal, socket, time
if os.environ['JOBSSH_ATTEMPT'] != '0': exit(print(socket.gethostname(), 'finished'))
signals = []
signal.signal(signal.SIGTERM, lambda *_: signals.append(1))
print(socket.gethostname(), 'works', flush=True)
while not signals: time.sleep(0.1)
time.sleep(3)
print(socket.gethostname(), 'saved after', len(signals), flush=True)`;

test.concurrent('a job that is suspended and resumed at once saves its ranks before it starts new ones', async () => {
  const command = ['mpirun', 'python3', '-c', SAVING_RANK];
  const spec = { podReplacementPolicy: 'Failed', backoffLimit: 2, pod: { terminationGracePeriodSeconds: 60 } };
  const namespace = await start(command, {}, spec);
  const old = await running(namespace, 'j', 2);
  await Promise.all(['j-0 works', 'j-1 works'].map((line) => logShows(old[0], line)));
  const log = await followLog(old[0]);
  await patch('jobs', namespace, 'j', { spec: { suspend: true } });
  await logShows(old[0], 'told to stop');
  await patch('jobs', namespace, 'j', { spec: { suspend: false } });
  expect(await log.whole).toMatch(/(j-[01] saved after 1\n[^]*){2}/);
  const isNew = ({ metadata }) => !old.some((pod) => pod.metadata.uid === metadata.uid);
  const leader = await eventually(async () => (await running(namespace, 'j', 2)).filter(isNew).at(-2));
  await logShows(leader, 'starting mpirun');
  const left = (await list('pods', namespace)).filter((pod) => !isNew(pod));
  expect(left.filter(({ status }) => status.phase === 'Running')).toEqual([]);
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
