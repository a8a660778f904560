// From the previous release to this tree and back, with jobs running. The cases build on each other.
import { createHash } from 'node:crypto';
import { SCRIPTS } from '../../src/pod-scripts/scripts.js';
import { HOME, uninstallChart } from '../support/chart.js';
import { indexedJob } from '../support/jobs.js';
import { create, filesOf, get, list, newNamespace, patch, removeNamespaces } from '../support/kube.js';
import { ended, expectLogin, running, sh } from '../support/pods.js';
import { webhookAnswers } from '../support/replica.js';
import { eventually, jobssh, must, scratch } from '../support/shell.js';
import { pair, replicas } from './installed.js';
import { loadPreviousRelease } from './previous-release.js';

const JOBS = [
  [{}, {}],
  [{ 'key-type': 'ecdsa' }, { securityContext: { runAsUser: 54321 } }],
  [{ 'key-lifetime': '24h', 'key-scope': 'replica', 'key-type': 'ed25519' }, {}],
];
const directory = scratch();
let namespaces, oldScripts;

const inEachJob = (work) => Promise.all(namespaces.map(work));
const digest = (text) => createHash('sha256').update(text).digest('hex');
const scriptsIn = (files) =>
  Object.fromEntries(['serve', 'wait', 'check', 'before-login'].map((name) => [name, files[name]]));

/** Runs helm, and waits until only that release's replicas are left. */
async function changeRelease(tag, ...args) {
  await must('helm', [...args, '-n', HOME, '--wait']);
  await eventually(async () => (await replicas()).every(({ spec }) => spec.containers[0].image === `jobssh:${tag}`));
  await webhookAnswers();
}

/** What a change of release must leave alone: every key and certificate, and every pod's container. */
async function stateOf(namespace) {
  const keys = (await list('secrets', namespace)).flatMap((secret) =>
    Object.entries(filesOf(secret))
      .filter(([name, text]) => name.endsWith('.pub') || text.includes('PRIVATE KEY-----\n'))
      .map(([name, text]) => [`${secret.metadata.name}/${name}`, digest(text)]),
  );
  const containers = (await list('pods', namespace)).map(({ status }) => status.containerStatuses[0]);
  return {
    keys: Object.fromEntries(keys),
    containers: containers.map(({ containerID, state }) => ({ containerID, state })),
  };
}

async function expectScripts(pod, scripts) {
  const paths = Object.keys(scripts).map((name) => `/etc/jobssh/${name}`);
  const wanted = digest(Object.values(scripts).join(''));
  await eventually(async () => expect((await sh(pod, `cat ${paths.join(' ')} | sha256sum`)).stdout).toContain(wanted));
}

/** `check` logs in to every host in the hostfile. */
async function expectReachesAll(pod, hosts) {
  await eventually(async () => expect((await sh(pod, 'grep -c . /etc/jobssh/hostfile')).stdout).toBe(`${hosts}\n`));
  const { code, stdout, stderr } = await sh(pod, '/etc/jobssh/wait && /etc/jobssh/check');
  expect({ code, stderr, ok: stdout.match(/: ok$/gm)?.length }).toEqual({ code: 0, stderr: '', ok: hosts });
}

beforeAll(async () => {
  const [chart] = await Promise.all([loadPreviousRelease(directory), uninstallChart()]);
  const values = 'image.tag=previous,keyPoolSize=0,replicaCount=1';
  await changeRelease('previous', 'install', 'jobssh', chart, '--create-namespace', '--set', values);
  const jobs = await Promise.all(JOBS.map(([options, pod]) => pair(options, pod)));
  await Promise.all(jobs.map(([pod]) => expectLogin(pod, 'a-1')));
  namespaces = jobs.map(([pod]) => pod.metadata.namespace);
  oldScripts = scriptsIn(filesOf(await get('secrets', namespaces[0], 'a-ssh')));
}, 600_000);

afterAll(() => Promise.all([removeNamespaces(), uninstallChart()]));

test('after helm upgrade --reuse-values, keys stay, no pod restarts, and old pods work with the new scripts', async () => {
  const before = await inEachJob(stateOf);
  for (const { keys } of before) expect(Object.keys(keys)).toContain('a-ssh/ssh_host_ecdsa_key');
  expect(oldScripts).not.toEqual(scriptsIn(SCRIPTS));

  await changeRelease('dev', 'upgrade', 'jobssh', 'charts/jobssh', '--reuse-values', '--set', 'image.tag=dev');
  await inEachJob(async (namespace) => {
    const pods = await running(namespace, 'a', 2);
    for (const pod of pods) await expectScripts(pod, scriptsIn(SCRIPTS));
    await expectReachesAll(pods[0], 2);
    await expectLogin(pods[0], 'a-1', 'a-0', "-o 'ProxyCommand /etc/jobssh/serve --stdio'");
    expect(await jobssh(['ssh', '-n', namespace, 'a', '--', 'hostname'])).toMatchObject({ code: 0, stdout: 'a-0\n' });
  });
  expect(await inEachJob(stateOf)).toEqual(before);
}, 400_000);

test('an old pod whose container restarts runs the new serve, and old and new pods log in to each other', async () => {
  await inEachJob(async (namespace) => {
    const [old, restarted] = await running(namespace, 'a', 2);
    await sh(restarted, 'kill 1');
    await eventually(async () => {
      const { status } = await get('pods', namespace, 'a-1');
      expect(status.containerStatuses[0]).toMatchObject({ restartCount: 1, ready: true });
    });
    // Only now: scaling changes the Secret, and the kubelet can fail a container that starts during such a change.
    await patch('statefulsets', namespace, 'a', { spec: { replicas: 3 } });
    const [, , added] = await running(namespace, 'a', 3);
    for (const pod of [old, restarted, added]) await expectReachesAll(pod, 3);
  });
}, 400_000);

/** A job that needs what only the new release has. It logs in once more, and ends, when /tmp/end appears. */
async function startToolkitJob() {
  const script =
    'touch /tmp/begun; until [ -e /tmp/end ]; do sleep 1; done; /etc/jobssh/wait && ssh b-1 echo still here';
  const container = { image: 'test.local/busybox:1', command: ['/etc/jobssh/run', 'sh', '-c', script] };
  const namespace = await newNamespace();
  await create(namespace, indexedJob('b', { toolkit: 'true', 'key-type': 'ecdsa' }, { pod: { container } }));
  const [leader] = await running(namespace, 'b', 2);
  await eventually(async () => (await sh(leader, 'test -e /tmp/begun')).code === 0);
  return leader;
}

test('after helm rollback, jobs go on in old and new pods alike, and one with the toolkit runs to its end', async () => {
  const leader = await startToolkitJob();
  const before = await inEachJob(stateOf);
  await changeRelease('previous', 'rollback', 'jobssh', '1');
  await inEachJob(async (namespace) => {
    const [old, , added] = await running(namespace, 'a', 3);
    for (const pod of [old, added]) {
      await expectScripts(pod, oldScripts);
      await expectReachesAll(pod, 3);
    }
  });
  expect(await inEachJob(stateOf)).toEqual(before);

  const { namespace } = leader.metadata;
  await sh(leader, 'touch /tmp/end');
  expect(await ended(namespace, 'b-0')).toEqual({ phase: 'Succeeded', log: expect.stringContaining('still here\n') });
  expect((await ended(namespace, 'b-1')).phase).toBe('Succeeded');
}, 400_000);
