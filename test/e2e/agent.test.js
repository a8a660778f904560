// What the webhook adds for the agent, in real pods.
import { imageWith } from '../support/images.js';
import { indexedJob } from '../support/jobs.js';
import { create, get, list, newNamespace, pathTo, request } from '../support/kube.js';
import { ended, logOf, logShows, running } from '../support/pods.js';
import { eventually } from '../support/shell.js';
import { useInstalledJobssh } from './installed.js';

useInstalledJobssh();

test.concurrent('an eviction reaches the ranks of a run inside a shell, and the evicted pod is replaced', async () => {
  const rank = 'trap "echo saved; exit 1" TERM; echo works; [ $JOBSSH_ATTEMPT != 0 ] || while :; do sleep 0.2; done';
  const command = ['sh', '-c', '/etc/jobssh/run /etc/jobssh/each --fail-fast sh -c "$0"; echo after', rank];
  const podFailurePolicy = { rules: [{ action: 'Ignore', onPodConditions: [{ type: 'DisruptionTarget' }] }] };
  const pod = { terminationGracePeriodSeconds: 8, container: { command } };
  const namespace = await newNamespace();
  await create(namespace, indexedJob('a', { 'key-type': 'ecdsa' }, { podFailurePolicy, pod }));
  const [leader, { metadata }] = await running(namespace, 'a', 2);
  await logShows(leader, 'a-1: works');

  const eviction = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name: metadata.name } };
  await request('POST', `${pathTo('pods', namespace, metadata.name)}/eviction`, eviction);
  await logShows(leader, 'a-1: saved');
  await eventually(async () => (await get('jobs', namespace, 'a')).status.completionTime !== undefined, 150);
  // Had the evicted pod's shell gone on, its exit status 0 would have completed that index, and no pod would replace it.
  expect((await logOf(leader)).match(/^a-1: works$/gm)).toHaveLength(2);
});

/** A job of one pod whose use of the agent is inside an image with its own USER. */
async function hiddenUse(options) {
  const script = "printf '#!/bin/sh\\nexec /etc/jobssh/each echo hello\\n' >/start; chmod +x /start";
  const [namespace, image] = await Promise.all([newNamespace(), imageWith('hidden-use', script, { user: '1000' })]);
  const settings = { 'key-type': 'ecdsa', 'ssh-dir': '/home/mpiuser/.ssh', ...options };
  await create(
    namespace,
    indexedJob('a', settings, { replicas: 1, pod: { container: { image, command: ['/start'] } } }),
  );
  const outcome = await ended(namespace, 'a-0');
  const [{ spec }] = await list('pods', namespace);
  return { ...outcome, otherImages: spec.initContainers.map((each) => each.image).filter((each) => each !== image) };
}

test.concurrent('a job that shows no use of the agent pulls nothing, and each names the annotation', async () => {
  const log = expect.stringMatching(/^jobssh each: .*jobssh.dev\/agent: "true"/);
  expect(await hiddenUse()).toEqual({ phase: 'Failed', log, otherImages: [] });
});

test.concurrent('with that annotation, the same job works', async () => {
  const outcome = { phase: 'Succeeded', log: 'a-0: hello\n', otherImages: ['jobssh:dev'] };
  expect(await hiddenUse({ agent: 'true' })).toEqual(outcome);
});
