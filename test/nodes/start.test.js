import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { parse } from 'yaml';
import { NO_SSH, imageWith } from '../support/images.js';
import { statefulSet } from '../support/jobs.js';
import { appears, create, get, list, newNamespace, patch } from '../support/kube.js';
import { ended, expectLogin, running } from '../support/pods.js';
import { acrossNodes, nodesOf, useThreeNodes } from './across.js';

useThreeNodes();

function readmeJob(image) {
  const manifests = [...readFileSync('README.md', 'utf8').matchAll(/^```yaml\n([^]*?)^```/gm)];
  const job = manifests.map(([, text]) => parse(text)).find((object) => object.spec?.completionMode);
  const pod = job.spec.template.spec;
  Object.assign(pod, acrossNodes(job.metadata.name), { securityContext: { runAsUser: 1000 } });
  pod.containers[0].image = image;
  job.spec.backoffLimit = 0;
  return job;
}

const RESTRICTED = {
  securityContext: { runAsNonRoot: true, runAsUser: 54321, seccompProfile: { type: 'RuntimeDefault' } },
  container: {
    securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ['ALL'] } },
  },
};

test("the README's job runs on three nodes, non-root and with no OpenSSH, while it is annotated and another job is scaled", async () => {
  const [image, namespace] = await Promise.all([imageWith('no-ssh', NO_SSH), newNamespace()]);
  const job = readmeJob(image);
  const { name } = job.metadata;
  const pod = { ...RESTRICTED, container: { ...RESTRICTED.container, image } };
  await create(namespace, statefulSet('pool', { toolkit: 'true', 'key-type': 'ecdsa' }, { replicas: 1, pod }));
  await create(namespace, job);
  await appears('secrets', namespace, `${name}-ssh`);

  // Each annotation rewrites the job's Secret, and each touch of a pod has its kubelet refresh the volumes at once.
  const versions = new Set();
  for (let turn = 0; ; turn++) {
    const { status } = await get('jobs', namespace, name);
    if (status.succeeded || status.failed) break;
    const metadata = { annotations: { 'jobssh.dev/wait-timeout': `${600 + turn}s` } };
    await patch('jobs', namespace, name, { metadata });
    if (turn % 8 === 0 && turn <= 16)
      await patch('statefulsets', namespace, 'pool', { spec: { replicas: turn === 8 ? 3 : 2 } });
    for (const each of await list('pods', namespace, `job-name=${name}`))
      await patch('pods', namespace, each.metadata.name, { metadata: { annotations: { turn: `${turn}` } } });
    versions.add((await get('secrets', namespace, `${name}-ssh`))?.metadata.resourceVersion);
    await sleep(400);
  }

  expect(await Promise.all([0, 1, 2].map((index) => ended(namespace, `${name}-${index}-`)))).toEqual([
    { phase: 'Succeeded', log: expect.stringMatching(/^time for \d+ loops = .* \(3 processes, /) },
    { phase: 'Succeeded', log: '' },
    { phase: 'Succeeded', log: '' },
  ]);
  expect(nodesOf(await list('pods', namespace, `job-name=${name}`))).toEqual(['node1', 'node2', 'node3']);
  expect(versions.size).toBeGreaterThan(3);

  await patch('statefulsets', namespace, 'pool', { spec: { replicas: 2 } });
  const pool = await running(namespace, 'pool', 2);
  await expectLogin(pool[0], 'pool-1');
  expect(pool.map(({ status }) => status.containerStatuses[0].restartCount)).toEqual([0, 0]);
});
