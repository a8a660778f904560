// The Job controller is real. There is no kubelet here, so the tests write what one would.
import { installCrds } from '../support/crds.js';
import { indexedJob, mpiJob, suspendedJob, unannotated } from '../support/jobs.js';
import {
  appears,
  apply,
  create,
  disappears,
  get,
  kubectl,
  list,
  newNamespace,
  patch,
  pathTo,
  remove,
  request,
} from '../support/kube.js';
import { runMpiJob, syncMpiJob } from '../support/mpi-operators.js';
import { setStatus } from '../support/operators.js';
import { useJobssh } from '../support/replica.js';
import { eventually, jobssh } from '../support/shell.js';

beforeAll(() => installCrds('mpijob'));
useJobssh();

const now = () => new Date().toISOString().replace(/\.\d+/, '');
const exit = (exitCode) => ({ terminated: { exitCode, startedAt: now(), finishedAt: now() } });

function report({ metadata }, phase, state = { running: { startedAt: now() } }, { restartCount = 0, ...more } = {}) {
  const containerStatuses = [{ name: 'main', image: 'an-image', imageID: '', ready: false, restartCount, state }];
  const status = { phase, containerStatuses, ...more };
  return request('PATCH', `${pathTo('pods', metadata.namespace, metadata.name)}/status`, { status });
}

function reportKilling({ metadata: { namespace, name, uid } }) {
  return create(namespace, {
    ...{ apiVersion: 'v1', kind: 'Event', metadata: { generateName: `${name}.` }, lastTimestamp: now() },
    involvedObject: { kind: 'Pod', namespace, name, uid, fieldPath: 'spec.containers{main}' },
    ...{ reason: 'Killing', message: 'Stopping container main' },
  });
}

function livePods(namespace, count) {
  return eventually(async () => {
    const live = (await list('pods', namespace)).filter(({ status }) => status.phase !== 'Failed');
    return live.length === count && live;
  });
}

async function start(runPolicy, restartPolicy = 'Never') {
  const namespace = await newNamespace();
  const manifest = mpiJob('a', {}, { workers: 1, runPolicy });
  manifest.spec.mpiReplicaSpecs.Launcher.restartPolicy = restartPolicy;
  const job = await eventually(() => create(namespace, manifest));
  await appears('secrets', namespace, 'a-jobssh');
  await runMpiJob(job);
  const pods = runPolicy?.managedBy ? [] : await livePods(namespace, 2);
  await Promise.all(pods.map((pod) => report(pod, 'Running')));
  const cli = (command, ...args) => jobssh([command, '-n', namespace, 'mpijob/a', ...args]);
  const status = async () => JSON.parse((await cli('status', '-o', 'json')).stdout);
  const syncAfter = async (type) => {
    await eventually(async () =>
      (await get('jobs', namespace, 'a-launcher')).status.conditions?.some((each) => each.type === type),
    );
    await syncMpiJob(job);
  };
  return { namespace, job, launcher: pods[0], worker: pods[1], cli, status, syncAfter };
}

const EVICTED = { reason: 'Evicted', message: 'The node was low on resource: memory.' };

test.concurrent('an MPIJob whose worker is evicted keeps its keys, and can still succeed', async () => {
  const { namespace, job, launcher, worker, status, cli, syncAfter } = await start({ cleanPodPolicy: 'All' });
  const { data } = await get('secrets', namespace, 'a-jobssh');
  await report(worker, 'Failed', exit(143), EVICTED);
  await syncMpiJob(job);
  const fix = `delete the evicted pod: kubectl delete pod -n ${namespace} a-worker-0`;
  expect(await status()).toMatchObject({ state: 'Problem', problems: [{ code: 'pod-evicted', fix }] });
  expect((await cli('doctor')).stdout).toContain(fix);

  // The controller restores a Secret only for a job that has not ended.
  await remove('secrets', namespace, 'a-jobssh');
  expect((await appears('secrets', namespace, 'a-jobssh')).data).toEqual(data);
  await remove('pods', namespace, 'a-worker-0');
  await syncMpiJob(job);
  expect(JSON.stringify((await get('pods', namespace, 'a-worker-0')).spec.volumes)).toContain('a-jobssh');
  expect(await status()).toMatchObject({ state: 'Ready', problems: [] });

  await report(launcher, 'Succeeded', exit(0));
  await syncAfter('Complete');
  expect(await status()).toMatchObject({ state: 'Finished', problems: [] });
  await disappears('secrets', namespace, 'a-jobssh');
});

test.concurrent("an evicted launcher is its Job's to replace, and OnFailure is not blamed for it", async () => {
  const { launcher, status, syncAfter } = await start({ backoffLimit: 0 }, 'OnFailure');
  await report(launcher, 'Failed', exit(143), EVICTED);
  expect((await status()).problems).toMatchObject([{ code: 'pod-failed' }]);
  await syncAfter('Failed');
  const { state, problems } = await status();
  expect([state, problems[0].problem]).toEqual(['Failed', expect.stringMatching(/a-launcher was evicted/)]);
  expect(JSON.stringify(problems)).not.toMatch(/OnFailure|Never/);
});

test.concurrent('a launcher that fails under OnFailure is warned of, and then named as the cause', async () => {
  const started = await start({ backoffLimit: 1, cleanPodPolicy: 'Running' }, 'OnFailure');
  const { namespace, launcher, worker, status, syncAfter } = started;
  const manifest = mpiJob('b');
  delete manifest.spec.mpiReplicaSpecs.Launcher.restartPolicy;
  expect((await apply(namespace, manifest)).stderr).toMatch(/^Warning: .*OnFailure.*Launcher.restartPolicy: Never\n$/);

  await report(launcher, 'Running', undefined, { restartCount: 1 });
  await syncAfter('Failed');
  await Promise.all([launcher, worker].map(reportKilling));
  expect(await list('pods', namespace)).toEqual([]);
  expect(await status()).toMatchObject({
    attempts: [{ cause: 'failed' }],
    problems: [
      {
        problem: expect.stringContaining('OnFailure'),
        fix: expect.stringContaining('Launcher.restartPolicy to Never'),
      },
    ],
  });
});

test.concurrent.each(['None', 'Running', 'All'])(
  'a success is never a problem, with cleanPodPolicy: %s',
  async (cleanPodPolicy) => {
    const { launcher, status, cli, syncAfter } = await start({ cleanPodPolicy });
    await report(launcher, 'Succeeded', exit(0));
    expect(await status()).toMatchObject({ state: 'Ready', problems: [] });
    expect(await cli('doctor')).toMatchObject({ code: 0, stdout: expect.stringContaining('the job is ending') });
    await syncAfter('Complete');
    expect(await status()).toMatchObject({ state: 'Finished', problems: [] });
  },
);

test.concurrent('after a resume, the attempt is said to have been suspended', async () => {
  const { namespace, job, launcher, worker, status } = await start({});
  const suspend = async (value) => {
    await kubectl(
      namespace,
      'patch',
      'mpijob',
      'a',
      '--type=merge',
      '-p',
      `{"spec":{"runPolicy":{"suspend":${value}}}}`,
    );
    await syncMpiJob(job);
  };
  await suspend(true);
  await Promise.all([worker, launcher].map(reportKilling));
  await livePods(namespace, 0);
  await suspend(false);
  await livePods(namespace, 2);
  const { attempts, problems } = await status();
  expect([attempts, problems]).toEqual([[expect.objectContaining({ cause: 'suspended' })], []]);
  expect(attempts[0].summary).not.toContain('a-worker');
});

test.concurrent('each command says which controller runs a job, and logs -f gives its outcome', async () => {
  const managedBy = 'kueue.x-k8s.io/multikueue';
  const { namespace, job, cli, status } = await start({ managedBy });
  const following = cli('logs', '-f');
  expect(await status()).toMatchObject({ state: 'Ready', managedBy, problems: [] });
  const commands = [['status'], ['doctor'], ['logs'], ['exec', '--', 'true'], ['ssh', '--', 'true']];
  const results = await Promise.all([jobssh(['status', '-n', namespace]), ...commands.map((words) => cli(...words))]);
  expect(results.map(({ code }) => code)).toEqual([0, 0, 1, 1, 1, 1]);
  await setStatus(job, { completionTime: now(), conditions: [{ type: 'Succeeded', status: 'True' }] });
  expect((await following).code).toBe(0);
  for (const { stdout, stderr } of [...results, await following]) {
    expect(stdout + stderr).toContain(managedBy);
    expect(stdout + stderr).not.toContain('no pod');
  }
});

test.concurrent('a Job whose startTime was cleared by its suspension has started all the same', async () => {
  const namespace = await newNamespace();
  await Promise.all([create(namespace, indexedJob('ran')), create(namespace, unannotated(suspendedJob('new')))]);
  await livePods(namespace, 2);
  await kubectl(namespace, 'patch', 'job', 'ran', '-p', '{"spec":{"suspend":true}}');
  await eventually(async () => {
    const { active, terminating, conditions } = (await get('jobs', namespace, 'ran')).status;
    return !active && !terminating && conditions?.length > 0;
  });
  await request('PATCH', `${pathTo('jobs', namespace, 'ran')}/status`, { status: { startTime: null } });
  const enable = (name, value) =>
    patch('jobs', namespace, name, { metadata: { annotations: { 'jobssh.dev/enabled': value } } });
  await expect(enable('ran', 'false')).rejects.toThrow('cannot be turned off for a Job that has started');
  expect((await enable('new', 'true')).metadata.labels).toHaveProperty(['jobssh.dev/job-kind']);
  expect((await enable('new', 'false')).metadata.labels ?? {}).not.toHaveProperty(['jobssh.dev/job-kind']);
});
