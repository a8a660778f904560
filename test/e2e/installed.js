import { HOME, installChart } from '../support/chart.js';
import { installCrds } from '../support/crds.js';
import { statefulSet } from '../support/jobs.js';
import { create, list, newNamespace, removeNamespaces } from '../support/kube.js';
import { running } from '../support/pods.js';
import { webhookAnswers } from '../support/replica.js';

/** No keys are made ahead: the test machine's cores are better spent on pods. */
export const VALUES = { jobNetworkPolicies: true, keyPoolSize: 0 };

/** jobssh as an operator installs it: the image, by Helm. */
export function useInstalledJobssh() {
  beforeAll(async () => {
    await installCrds('vcjob', 'jobset', 'leaderworkerset', 'pytorchjob', 'tfjob', 'mpijob');
    await installChart(VALUES, { flags: ['--wait'] });
    await webhookAnswers();
  });
  afterAll(removeNamespaces);
}

export const REPLICAS = 'app.kubernetes.io/name=jobssh';
export const replicas = () => list('pods', HOME, REPLICAS);

/** Two pods, a-0 and a-1, in a namespace of their own. */
export async function pair(options, pod, namespace) {
  namespace ??= await newNamespace();
  await create(namespace, statefulSet('a', options, { pod }));
  return running(namespace, 'a', 2);
}

/** One pod, a-0, which can log in to its own sshd over the network. */
export async function single(options, pod, namespace) {
  namespace ??= await newNamespace();
  await create(namespace, statefulSet('a', options, { replicas: 1, pod }));
  return (await running(namespace, 'a', 1))[0];
}
