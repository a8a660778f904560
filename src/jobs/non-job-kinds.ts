/** Kinds that people annotate by mistake. None passes its own annotations on to a job. */
export const NON_JOB_KINDS = [
  {
    group: 'batch',
    version: 'v1',
    kind: 'CronJob',
    plural: 'cronjobs',
    fix: 'move them to spec.jobTemplate.metadata.annotations',
  },
  {
    group: 'trainer.kubeflow.org',
    version: 'v1alpha1',
    kind: 'TrainJob',
    plural: 'trainjobs',
    fix: 'move them to spec.template.metadata.annotations of its runtime, which the JobSet gets',
  },
  {
    group: 'apps',
    version: 'v1',
    kind: 'Deployment',
    plural: 'deployments',
    fix: 'use a StatefulSet, whose pods have stable names',
  },
];

export type NonJobKind = (typeof NON_JOB_KINDS)[number];

export function nonJobProblem({ kind }: NonJobKind): string {
  return `jobssh.dev/ annotations have no effect on the metadata of a ${kind}`;
}

export const ON_TEMPLATE = {
  problem: 'jobssh.dev/ annotations have no effect on a pod template',
  fix: "move them to the job's own metadata.annotations",
};
