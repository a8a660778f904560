import { setTimeout as sleep } from 'node:timers/promises';
import { HOME, installChart, uninstallChart } from '../support/chart.js';
import { SLEEP, indexedJob, suspendedJob, unannotated } from '../support/jobs.js';
import { apply, create, disappears, get, kubectl, newNamespace, patch, remove } from '../support/kube.js';
import { Ledger } from '../support/ledger.js';
import { ended, expectLogin, running } from '../support/pods.js';
import { webhookAnswers } from '../support/replica.js';
import { eventually, jobssh, must } from '../support/shell.js';
import { REPLICAS, VALUES, pair, replicas, useInstalledJobssh } from './installed.js';

useInstalledJobssh();

async function scaleToZero() {
  await installChart({ ...VALUES, replicaCount: 0 });
  await eventually(async () => (await replicas()).length === 0);
}

test('under Pod Security restricted, a rolling upgrade refuses none of a stream of jobs, and helm test passes', async () => {
  await kubectl(HOME, 'label', '--overwrite', 'namespace', HOME, 'pod-security.kubernetes.io/enforce=restricted');
  const ledger = await Ledger.open();
  const old = (await replicas()).map(({ metadata }) => metadata.name);
  let [made, upgrading] = [0, true];
  const upgrade = installChart({ ...VALUES, podAnnotations: { upgraded: 'yes' } }, { flags: ['--wait'] })
    .then(() => Promise.all(old.map((name) => disappears('pods', HOME, name))))
    .finally(() => (upgrading = false));
  for (; upgrading; await sleep(100))
    await create(ledger.namespace, suspendedJob(`j${made++}`, { 'key-type': 'ecdsa' }));
  await upgrade;
  await ledger.check(made);
  expect(made).toBeGreaterThan(20);
  expect(await must('helm', ['test', 'jobssh', '-n', HOME, '--logs'])).toMatch(/jobssh-test\n[^]*Succeeded/);
  const log = await kubectl(HOME, 'logs', '-l', REPLICAS, '--tail=-1');
  const lines = log
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  // A busy API server can miss the three seconds that a Lease call gets.
  expect(lines.filter(({ level, msg }) => level !== 'info' && msg !== 'cannot update the lease')).toEqual([]);
});

test('with jobssh down or uninstalled, running jobs keep their SSH and nothing else is held up', async () => {
  const [[pod], [doomed], [deleted]] = await Promise.all([pair(), pair(), pair()]);
  const { namespace } = pod.metadata;
  await scaleToZero();

  await expectLogin(pod, 'a-1');
  expect(await apply(namespace, indexedJob('annotated'))).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('failed calling webhook'),
  });
  await create(
    namespace,
    unannotated(indexedJob('other', {}, { replicas: 1, pod: { container: { command: ['true'] } } })),
  );
  await remove('statefulsets', deleted.metadata.namespace, 'a', 'Foreground');
  await remove('namespaces', undefined, doomed.metadata.namespace);
  expect((await ended(namespace, 'other-0')).phase).toBe('Succeeded');
  await disappears('statefulsets', deleted.metadata.namespace, 'a');
  await disappears('secrets', deleted.metadata.namespace, 'a-ssh');
  await disappears('namespaces', undefined, doomed.metadata.namespace);
  const down = await jobssh(['doctor']);
  expect(down).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/problem: 0 of 0 replicas.*\nproblem: the webhooks cannot be reached/),
  });

  await uninstallChart();
  await expectLogin(pod, 'a-1');
  await eventually(async () => (await apply(namespace, suspendedJob('afterwards'))).code === 0);
  expect(await get('secrets', HOME, 'jobssh-webhook-tls')).toBeUndefined();
  expect(await jobssh(['doctor'])).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('jobssh is not installed'),
  });
});

test('the plain manifests work too', async () => {
  await uninstallChart();
  await must('kubectl', ['apply', '-k', 'deploy']);
  try {
    await webhookAnswers();
    const [pod] = await pair({}, { container: { command: SLEEP } }, await newNamespace());
    const { namespace } = pod.metadata;

    // A pod that is made while the webhook fails open has no keys, and doctor says so.
    await patch('deployments', HOME, 'jobssh', { spec: { replicas: 0 } });
    await kubectl(
      HOME,
      'patch',
      'mutatingwebhookconfiguration',
      'jobssh',
      '-p',
      '{"webhooks":[{"name":"pods.jobssh.dev","failurePolicy":"Ignore"}]}',
    );
    await eventually(async () => (await replicas()).length === 0);
    await kubectl(namespace, 'scale', 'statefulset/a', '--replicas=3');
    await running(namespace, 'a', 2);
    await eventually(async () =>
      expect((await jobssh(['doctor', '-n', namespace, 'a'])).stdout).toMatch(
        /^problem: pod a-2 has no keys: .*fails open/,
      ),
    );
  } finally {
    await must('kubectl', ['delete', '-k', 'deploy']);
  }
});
