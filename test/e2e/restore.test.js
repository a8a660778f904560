import { backUp, restore } from '../support/backup.js';
import { statefulSet } from '../support/jobs.js';
import { appears, create, eventOn, list, newNamespace, remove } from '../support/kube.js';
import { expectLogin, running } from '../support/pods.js';
import { eventually } from '../support/shell.js';
import { pair, useInstalledJobssh } from './installed.js';

useInstalledJobssh();

test.concurrent('after a restore as Velero does it, restored pods and new ones log in to each other', async () => {
  const [[original], namespace] = await Promise.all([pair({ 'key-type': 'ecdsa' }), newNamespace()]);
  const backup = await backUp(original.metadata.namespace);
  await remove('namespaces', undefined, original.metadata.namespace);
  for (const plural of ['secrets', 'pods']) await restore(namespace, backup, plural);
  const [first, second] = await running(namespace, 'a', 2);
  for (const plural of ['services', 'statefulsets']) await restore(namespace, backup, plural);
  await eventOn(namespace, 'a', 'SecretAdopted');
  await expectLogin(first, 'a-1');

  await remove('pods', namespace, 'a-1');
  const replacement = await eventually(async () => {
    const [, pod] = await running(namespace, 'a', 2);
    return pod.metadata.uid !== second.metadata.uid && pod;
  });
  await expectLogin(replacement, 'a-0');
});

// This cluster enforces no NetworkPolicy, so the API server evaluates the selectors, and no packet is tried.
test.concurrent("every selector of a job's NetworkPolicy selects that job's running pods and no others", async () => {
  const namespace = await newNamespace();
  await create(namespace, statefulSet('b', { 'key-type': 'ecdsa' }, { replicas: 1 }));
  await Promise.all([
    pair({ 'key-type': 'ecdsa', 'network-policy': 'ingress-egress' }, {}, namespace),
    running(namespace, 'b', 1),
  ]);
  const { spec } = await appears('networkpolicies', namespace, 'a-ssh');
  for (const { podSelector } of [spec, ...spec.ingress[0].from, ...spec.egress[0].to]) {
    const selector = Object.entries(podSelector.matchLabels).map((label) => label.join('='));
    expect((await list('pods', namespace, selector.join())).map(({ metadata }) => metadata.name)).toEqual([
      'a-0',
      'a-1',
    ]);
  }
});
