// Small CRDs of our own that accept any spec, in place of the operators' real ones.
import { apply, request } from './kube.js';
import { eventually, must } from './shell.js';

const CRDS = {
  vcjob: ['batch.volcano.sh', 'v1alpha1', 'Job'],
  cronvcjob: ['batch.volcano.sh', 'v1alpha1', 'CronJob'],
  jobtemplate: ['flow.volcano.sh', 'v1alpha1', 'JobTemplate'],
  jobset: ['jobset.x-k8s.io', 'v1alpha2', 'JobSet'],
  leaderworkerset: ['leaderworkerset.x-k8s.io', 'v1', 'LeaderWorkerSet'],
  pytorchjob: ['kubeflow.org', 'v1', 'PyTorchJob'],
  tfjob: ['kubeflow.org', 'v1', 'TFJob'],
  mpijob: ['kubeflow.org', 'v2beta1', 'MPIJob'],
  oldmpijob: ['kubeflow.org', 'v1', 'MPIJob'],
  bothmpijobs: ['kubeflow.org', 'v2beta1', 'MPIJob', 'v1'],
  trainjob: ['trainer.kubeflow.org', 'v1alpha1', 'TrainJob'],
};

export function installCrds(...ids) {
  return Promise.all(
    ids.map(async (id) => {
      const [group, version, kind, ...earlier] = CRDS[id];
      const plural = `${kind.toLowerCase()}s`;
      const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
      const versions = [version, ...earlier].map((name) => ({
        name,
        served: true,
        storage: name === version,
        subresources: { status: {} },
        schema,
      }));
      await apply('default', {
        apiVersion: 'apiextensions.k8s.io/v1',
        kind: 'CustomResourceDefinition',
        metadata: { name: `${plural}.${group}` },
        spec: { group, scope: 'Namespaced', names: { kind, plural }, versions },
      });
      await eventually(() => request('GET', `/apis/${group}/${version}/${plural}`));
    }),
  );
}

export function removeCrd(id) {
  const [group, , kind] = CRDS[id];
  return must('kubectl', ['delete', 'crd', `${kind.toLowerCase()}s.${group}`, '--ignore-not-found']);
}
