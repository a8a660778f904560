import { copyFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { NO_SSH, imageWith } from '../support/images.js';
import { indexedJob } from '../support/jobs.js';
import { create, get, newNamespace, pathTo, remove, request } from '../support/kube.js';
import { logOf, logShows, running } from '../support/pods.js';
import { eventually, jobssh, must, range, scratch } from '../support/shell.js';
import { acrossNodes, nodesOf, useThreeNodes } from './across.js';

useThreeNodes();

/** The nodes share this machine's files, so a hostPath does for a network volume. */
const shared = scratch();
const allow = (step) => writeFileSync(join(shared, 'allowed'), `${step}`);

/** What checkpoints.py computes when nothing disturbs it. */
function rightAnswer() {
  const sum = (values) => values.reduce((a, b) => a + b);
  const next = (values, step) => values.map((value) => (value * 31 + sum(values) + step) % 1_000_003);
  return sum(range(60).reduce(next, [1, 2, 3]));
}

function checkpointingJob(image) {
  const pod = {
    ...acrossNodes('sim'),
    terminationGracePeriodSeconds: 30,
    volumes: [{ name: 'shared', hostPath: { path: shared } }],
    container: {
      image,
      command: ['/etc/jobssh/run', 'mpirun', 'python3', '/shared/checkpoints.py'],
      volumeMounts: [{ name: 'shared', mountPath: '/shared' }],
    },
  };
  const podFailurePolicy = { rules: [{ action: 'Ignore', onPodConditions: [{ type: 'DisruptionTarget' }] }] };
  return indexedJob('sim', { toolkit: 'true', launcher: 'openmpi' }, { replicas: 3, pod, podFailurePolicy });
}

let lost;
afterAll(() => lost && must('test/cluster/cluster', ['start-node', lost]));

test('an MPI job that checkpoints survives an eviction and the silent loss of a node, and spends no retry', async () => {
  copyFileSync('test/nodes/checkpoints.py', join(shared, 'checkpoints.py'));
  allow(25);
  const [image, namespace] = await Promise.all([imageWith('no-ssh', NO_SSH), newNamespace()]);
  await create(namespace, checkpointingJob(image));
  const pods = await running(namespace, 'sim', 3);
  const [leader, { metadata }] = pods;
  expect(nodesOf(pods)).toEqual(['node1', 'node2', 'node3']);
  await logShows(leader, 'attempt 0 waits at step 25');

  const eviction = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name: metadata.name } };
  await request('POST', `${pathTo('pods', namespace, metadata.name)}/eviction`, eviction);
  await logShows(leader, 'attempt 1 starts');
  allow(45);
  await logShows(leader, 'attempt 1 waits at step 45');

  const victim = (await running(namespace, 'sim', 3)).slice(1).find(({ spec }) => spec.nodeName !== 'node1');
  lost = victim.spec.nodeName;
  await must('test/cluster/cluster', ['lose-node', lost]);
  await remove('nodes', undefined, lost);
  allow(60);

  const hasEnded = async () => (await get('jobs', namespace, 'sim')).status.conditions?.at(-1).type;
  await eventually(async () => ['Complete', 'Failed'].includes(await hasEnded()), 240);
  const log = await logOf(leader);
  // The eviction cost no step, and the loss only those since the last checkpoint.
  expect(log.match(/^(attempt \d starts|the answer) .*/gm)).toEqual([
    'attempt 0 starts at step 0',
    'attempt 1 starts at step 25',
    'attempt 2 starts at step 40',
    `the answer is ${rightAnswer()}`,
  ]);
  const { attempts } = JSON.parse((await jobssh(['status', '-n', namespace, 'sim', '-o', 'json'])).stdout);
  // Kubernetes forgets an eviction with its pod, and may have left no Event of the lost node.
  expect(attempts).toMatchObject([
    { attempt: 0, host: 'sim-1', cause: expect.stringMatching(/^(evicted|deleted)$/) },
    { attempt: 1, host: victim.spec.hostname, cause: expect.stringMatching(/^(node-lost|lost)$/) },
    { attempt: 2, cause: 'done' },
  ]);
  const { status } = await get('jobs', namespace, 'sim');
  expect([status.succeeded, status.failed, await hasEnded()]).toEqual([3, undefined, 'Complete']);
}, 600_000);
