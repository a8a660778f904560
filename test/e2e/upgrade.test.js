// From each earlier release to this tree and back, with jobs running. A release's cases build on each other.
import { createHash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { HOME, uninstallChart } from '../support/chart.js';
import { KEY_PAIR, imageWith } from '../support/images.js';
import { IMAGE, STOCK_SSHD, indexedJob } from '../support/jobs.js';
import {
  create,
  eventOn,
  filesOf,
  get,
  kubectl,
  list,
  newNamespace,
  patch,
  remove,
  removeNamespaces,
} from '../support/kube.js';
import { ended, expectLogin, running, sh } from '../support/pods.js';
import { webhookAnswers } from '../support/replica.js';
import { eventually, jobssh, must, scratch } from '../support/shell.js';
import { pair, replicas } from './installed.js';
import { loadReleases } from './previous-release.js';

const NON_ROOT = { securityContext: { runAsUser: 54321 } };
const CERTIFICATES = { 'key-lifetime': '24h', 'key-scope': 'replica', 'key-type': 'ed25519' };
const SCRIPTS = ['serve', 'wait', 'check', 'prepare', 'before-login'];
/** Under crun, 0.2.0 cannot start a toolkit pod, so no such job exists to be upgraded. */
const OLD_TOOLKIT_STARTS = process.env.CLUSTER_RUNTIME !== 'crun';
const directory = scratch();

beforeAll(() => Promise.all([loadReleases(directory), uninstallChart()]), 600_000);

const digest = (text) => createHash('sha256').update(text).digest('hex');

/** Runs helm, and waits until only that release's replicas are left. */
async function changeRelease(tag, ...args) {
  await must('helm', [...args, '-n', HOME, '--wait']);
  await eventually(async () => (await replicas()).every(({ spec }) => spec.containers[0].image === `jobssh:${tag}`));
  await webhookAnswers();
}

/** What a change of release must leave alone: every key and certificate, and every pod's container. */
async function stateOf(namespace) {
  const secrets = await list('secrets', namespace);
  const keys = secrets.flatMap((secret) =>
    Object.entries(filesOf(secret))
      .filter(([name, text]) => name.endsWith('.pub') || text.includes('PRIVATE KEY-----\n'))
      .map(([name, text]) => [`${secret.metadata.name}/${name}`, digest(text)]),
  );
  const containers = (await list('pods', namespace)).map(({ status }) => status.containerStatuses[0]);
  return {
    secrets: secrets.map(({ metadata }) => metadata.uid),
    keys: Object.fromEntries(keys),
    containers: containers.map(({ containerID, state }) => ({ containerID, state })),
  };
}

async function scriptsIn(pod) {
  return (await sh(pod, `cd /etc/jobssh && cat ${SCRIPTS.join(' ')} | sha256sum`)).stdout.split(' ')[0];
}

/** `check` logs in to every host in the hostfile. */
async function expectReachesAll(pod, hosts) {
  await eventually(async () => expect((await sh(pod, 'grep -c . /etc/jobssh/hostfile')).stdout).toBe(`${hosts}\n`));
  const { code, stdout, stderr } = await sh(pod, '/etc/jobssh/wait && /etc/jobssh/check');
  expect({ code, stderr, ok: stdout.match(/: ok$/gm)?.length }).toEqual({ code: 0, stderr: '', ok: hosts });
}

/** The upgrade from 0.1.0 rewrites the Secret. The kubelet brings that to a pod when it next looks, as on any change to the pod. */
async function catchUpWithSecret(pod) {
  const { namespace, name } = pod.metadata;
  await eventually(async () => {
    await patch('pods', namespace, name, { metadata: { annotations: { nudged: `${Date.now()}` } } });
    const { config } = filesOf(await get('secrets', namespace, 'a-ssh'));
    expect((await sh(pod, 'cat /etc/jobssh/config')).stdout).toBe(config);
  });
}

async function replace(pod, job, count) {
  const { namespace, name, uid } = pod.metadata;
  await remove('pods', namespace, name);
  return eventually(async () => {
    const pods = await running(namespace, job, count);
    return pods.every(({ metadata }) => metadata.uid !== uid) && pods;
  });
}

/** A job under `run`, with the toolkit in an image with no OpenSSH. It logs in again, and ends, when /dev/shm/end appears. */
async function startRunJob(pod, toolkit = true) {
  const script =
    'touch /dev/shm/begun; until [ -e /dev/shm/end ]; do sleep 1; done; /etc/jobssh/wait && ssh b-1 echo still here';
  const container = {
    image: toolkit ? 'test.local/busybox:1' : IMAGE,
    command: ['/etc/jobssh/run', 'sh', '-c', script],
  };
  const [namespace, options] = [await newNamespace(), { toolkit: `${toolkit}`, 'key-type': 'ecdsa' }];
  await create(namespace, indexedJob('b', options, { backoffLimit: 1, pod: { container, ...pod } }));
  const pods = await running(namespace, 'b', 2);
  await eventually(async () => (await sh(pods[0], 'test -e /dev/shm/begun')).code === 0);
  return pods;
}

async function expectRunsToItsEnd([leader, worker]) {
  const { namespace } = leader.metadata;
  await sh(leader, 'touch /dev/shm/end');
  const log = expect.stringContaining('still here\n');
  expect(await ended(namespace, leader.metadata.name)).toEqual({ phase: 'Succeeded', log });
  expect((await ended(namespace, worker.metadata.name)).phase).toBe('Succeeded');
}

/** The job keeps its scripts, whose run needs nothing of the agent. */
async function expectFinishesWithoutAgent([, worker]) {
  const pods = await replace(worker, 'b', 2);
  expect(await scriptsIn(pods[1])).toBe(await scriptsIn(pods[0]));
  expect(JSON.stringify(pods[1].spec)).not.toMatch(/agent|preStop/);
  await expectRunsToItsEnd(pods);
}

/** Makes jobs, whose pods fit no node, while `work` goes on. Each pod must list only what its Secrets come to hold. */
async function withStreamOfJobs(work) {
  const namespace = await newNamespace();
  const spec = { replicas: 1, pod: { nodeSelector: { fits: 'nothing' } } };
  let [made, working] = [0, true];
  const done = work().finally(() => (working = false));
  for (; working; await sleep(1000)) await create(namespace, indexedJob(`j${made++}`, { 'key-type': 'ecdsa' }, spec));
  await done;
  await eventually(async () => {
    const secrets = new Map((await list('secrets', namespace)).map(({ metadata, data }) => [metadata.name, data]));
    const volumes = (await list('pods', namespace)).map((pod) =>
      pod.spec.volumes.find(({ name }) => name === 'jobssh-files'),
    );
    const missing = volumes
      .flatMap(({ secret, projected }) => projected?.sources.flatMap((each) => each.secret ?? []) ?? secret)
      .flatMap(({ secretName, name = secretName, items = [{ key: 'serve' }] }) =>
        items.filter(({ key }) => secrets.get(name)?.[key] === undefined).map(({ key }) => `${name}/${key}`),
      );
    expect({ pods: volumes.length, missing }).toEqual({ pods: made, missing: [] });
  });
  await remove('namespaces', undefined, namespace);
}

describe.each([
  ['0.1.0', [[], [CERTIFICATES, NON_ROOT]]],
  ['0.2.0', [[CERTIFICATES]]],
])('from %s', (version, pools) => {
  const hasRun = version !== '0.1.0';
  const inEachPool = (work) => Promise.all(namespaces.map(work));
  let namespaces, oldScripts, oldRunJob;

  beforeAll(async () => {
    const [chart, values] = [
      `${directory}/${version}/charts/jobssh`,
      `image.tag=${version},keyPoolSize=0,replicaCount=1`,
    ];
    await changeRelease(version, 'install', 'jobssh', chart, '--create-namespace', '--set', values);
    const jobs = await Promise.all([
      hasRun && startRunJob(NON_ROOT, OLD_TOOLKIT_STARTS),
      ...pools.map((each) => pair(...each)),
    ]);
    oldRunJob = jobs.shift();
    await Promise.all(jobs.map(([pod]) => expectLogin(pod, 'a-1')));
    namespaces = jobs.map(([pod]) => pod.metadata.namespace);
    oldScripts = await scriptsIn(jobs[0][0]);
  }, 600_000);
  afterAll(() => Promise.all([removeNamespaces(), uninstallChart()]));

  test('helm upgrade --reuse-values changes no key, restarts no pod, adds no Secret, and strands no new pod', async () => {
    const before = await inEachPool(stateOf);
    for (const { keys } of before) expect(Object.keys(keys)).toContain('a-ssh/ssh_host_ecdsa_key');
    const { data } = await get('secrets', namespaces[0], 'a-ssh');

    const upgrade = ['upgrade', 'jobssh', 'charts/jobssh', '--reuse-values', '--set', 'image.tag=dev'];
    await withStreamOfJobs(() => changeRelease('dev', ...upgrade));
    await inEachPool(async (namespace) => {
      // The serve of 0.1.0 has no way in from outside.
      expect(await jobssh(['ssh', '-n', namespace, 'a', '--', 'hostname'])).toEqual(
        hasRun
          ? { code: 0, stdout: 'a-0\n', stderr: '' }
          : { code: 1, stdout: '', stderr: expect.stringContaining('older jobssh') },
      );
      expect(await jobssh(['doctor', '-n', namespace, 'a'])).toMatchObject({
        code: 0,
        stdout: expect.not.stringContaining('problem:'),
      });
    });
    expect(await inEachPool(stateOf)).toEqual(before);
    // A container of 0.2.0 can fail to start while its Secret changes.
    if (hasRun) expect((await get('secrets', namespaces[0], 'a-ssh')).data).toEqual(data);
  }, 400_000);

  test("an old pod's container restarts, a new pod gets the job's own scripts, and all log in to each other", async () => {
    const inPools = inEachPool(async (namespace) => {
      const [old, restarted] = await running(namespace, 'a', 2);
      // The kubelet can fail an old pod's container that starts while its files change, so restart between changes.
      await catchUpWithSecret(restarted);
      await sh(restarted, 'kill 1');
      await eventually(async () => {
        const { status } = await get('pods', namespace, 'a-1');
        expect(status.containerStatuses[0]).toMatchObject({ restartCount: 1, ready: true });
      });
      await patch('statefulsets', namespace, 'a', { spec: { replicas: 3 } });
      const [, , added] = await running(namespace, 'a', 3);
      for (const pod of [old, added]) {
        await expectReachesAll(pod, 3);
        expect(await scriptsIn(pod)).toBe(oldScripts);
        expect((await sh(pod, 'ssh -TG -p 2222 localhost')).stdout).toMatch(/^batchmode no$/m);
      }
    });
    await Promise.all([inPools, hasRun && replace(oldRunJob[1], 'b', 2).then(expectRunsToItsEnd)]);
  }, 400_000);

  test('after helm rollback, old and new jobs go on, and a replaced pod gets the old scripts and the same keys', async () => {
    const [runJob, newPool] = await Promise.all([startRunJob(), hasRun && pair({ 'key-type': 'ecdsa' })]);
    if (newPool) namespaces.push(newPool[0].metadata.namespace);
    const before = await inEachPool(stateOf);
    await changeRelease(version, 'rollback', 'jobssh', '1');
    await inEachPool(async (namespace, index) => {
      const hosts = index < pools.length ? 3 : 2;
      await expectReachesAll((await running(namespace, 'a', hosts)).at(-1), hosts);
    });
    expect(await inEachPool(stateOf)).toEqual(before);
    await expectRunsToItsEnd(runJob);
    if (!newPool) return;

    const [kept, replaced] = await replace(newPool[1], 'a', 2);
    expect([await scriptsIn(kept), await scriptsIn(replaced)].map((each) => each === oldScripts)).toEqual([
      false,
      true,
    ]);
    await Promise.all([expectLogin(kept, 'a-1'), expectLogin(replaced, 'a-0')]);
  }, 400_000);
});

test("from 0.3.0, jobs keep their keys, ports and scripts, one under run finishes, and one that is moved on shuts out its image's key", async () => {
  const values = 'image.tag=0.3.0,keyPoolSize=0,replicaCount=1';
  await changeRelease(
    '0.3.0',
    'install',
    'jobssh',
    `${directory}/0.3.0/charts/jobssh`,
    '--create-namespace',
    '--set',
    values,
  );
  const image = await imageWith('key-pair', KEY_PAIR);
  const ownPort = { container: { command: [...STOCK_SSHD, '-p', '2222', '-p', '22'] } };
  const [runJob, ...pools] = await Promise.all([
    startRunJob({}, false),
    pair(),
    pair({}, ownPort),
    pair({}, NON_ROOT),
    pair({ toolkit: 'true' }, { container: { image } }),
  ]);
  const states = () => Promise.all(pools.map(([pod]) => stateOf(pod.metadata.namespace)));
  const [before, oldScripts] = [await states(), await scriptsIn(pools[0][0])];

  await changeRelease('dev', 'upgrade', 'jobssh', 'charts/jobssh', '--reuse-values', '--set', 'image.tag=dev');
  expect(await states()).toEqual(before);
  const inPools = pools.map(async ([, pod]) => {
    const [old, replaced] = await replace(pod, 'a', 2);
    await Promise.all([expectLogin(old, 'a-1'), expectLogin(replaced, 'a-0')]);
    expect((await sh(replaced, 'ssh -G a-0')).stdout).toMatch(/^port 22$/m);
    expect(await scriptsIn(replaced)).toBe(oldScripts);
  });
  await Promise.all([...inPools, expectFinishesWithoutAgent(runJob)]);

  const [{ metadata }] = pools.at(-1);
  const byImageKey =
    'ssh -F /dev/null -o StrictHostKeyChecking=no -o IdentitiesOnly=yes -i ~/.ssh/id_ed25519 localhost true';
  await kubectl(metadata.namespace, 'annotate', 'secret', 'a-ssh', '--overwrite', 'applied.jobssh.dev/scripts=current');
  await eventOn(metadata.namespace, 'a', 'ScriptsChanged');
  await kubectl(metadata.namespace, 'delete', 'pods', '--all');
  const [moved] = await running(metadata.namespace, 'a', 2);
  await expectLogin(moved, 'a-0');
  expect((await sh(moved, byImageKey)).stderr).toContain('Permission denied');
  await Promise.all([removeNamespaces(), uninstallChart()]);
}, 400_000);
