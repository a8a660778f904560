// What the tests on three nodes share.
import { installChart } from '../support/chart.js';
import { list, removeNamespaces } from '../support/kube.js';
import { webhookAnswers } from '../support/replica.js';

/** jobssh stays on the node that cannot be lost. */
export function useThreeNodes() {
  beforeAll(async () => {
    const nodes = await list('nodes');
    if (nodes.length !== 3) throw new Error('these tests need a cluster that was started with CLUSTER_NODES=3');
    const nodeSelector = { 'kubernetes.io/hostname': 'node1' };
    await installChart({ keyPoolSize: 0, replicaCount: 1, nodeSelector }, { flags: ['--wait'] });
    await webhookAnswers();
  });
  afterAll(removeNamespaces);
}

/** For a pod's spec: one of the job's pods on each node, as long as there are enough nodes. */
export function acrossNodes(job) {
  const labelSelector = { matchLabels: { 'job-name': job } };
  return {
    topologySpreadConstraints: [
      { maxSkew: 1, topologyKey: 'kubernetes.io/hostname', whenUnsatisfiable: 'DoNotSchedule', labelSelector },
    ],
  };
}

export const nodesOf = (pods) => pods.map(({ spec }) => spec.nodeName).sort();
