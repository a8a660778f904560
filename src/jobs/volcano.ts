import * as z from 'zod/mini';
import { numbered, numbersIn } from './hosts.js';
import { controllerOf, subdomainOrOurs, type Kind, type TaskSpec } from './kind.js';
import { count, lenient, maybe, parse, podTemplate, text } from './schema.js';
import { volcanoOutcome } from './volcano-outcome.js';

const TASK_LABEL = 'volcano.sh/task-spec';

const dependsOn = lenient(z.object({ name: maybe(z.array(z.string())), iteration: text }));
const schema = z.object({
  spec: z.object({
    plugins: maybe(z.record(z.string(), z.unknown())),
    tasks: z.array(z.object({ name: text, replicas: count, template: podTemplate, dependsOn })),
  }),
  status: maybe(z.object({ state: maybe(z.object({ phase: text })) })),
});

export const volcanoJob: Kind = {
  id: 'vcjob',
  group: 'batch.volcano.sh',
  version: 'v1alpha1',
  kind: 'Job',
  plural: 'jobs',
  shortNames: ['vj'],
  templates: ['spec.tasks[].template'],
  firstPods: ['worker-0', 'master-0', 'chief-0', 'launcher-0', 'mpimaster-0', 'mpiworker-0', 'default0-0'],
  read(object, name) {
    const { spec, status } = parse(schema, object);
    const plugins = Object.keys(spec.plugins ?? {});
    const awaited = new Set(spec.tasks.flatMap((task) => task.dependsOn?.name ?? []));
    const tasks = spec.tasks.map(({ name: given, replicas, template, dependsOn: after }, position): TaskSpec => {
      const task = given || `default${position}`;
      const { hostname, subdomain } = template.spec;
      return {
        name: task,
        path: ['spec', 'tasks', position, 'template'],
        template,
        hosts: hostname && replicas ? { prefix: hostname, ranges: [] } : numbered(`${name}-${task}-`, replicas ?? 0),
        dns: subdomainOrOurs(subdomain || (hasServicePlugin(plugins) ? name : undefined)),
        startsAfter: after?.name?.length ? { tasks: after.name, any: after.iteration === 'any' } : undefined,
        readyFirst: awaited.has(task) ? 'remove the dependsOn on it' : undefined,
      };
    });
    // The mpi plugin brings the ssh plugin, which overwrites and deletes <job>-ssh by name.
    const rival = ['mpi', 'ssh'].find((plugin) => plugins.includes(plugin));
    const shared = spec.tasks.filter(({ replicas, template }) => template.spec.hostname && (replicas ?? 0) > 1);
    return {
      tasks,
      // An aborted job can be resumed.
      phase: ['Completed', 'Failed', 'Terminated'].includes(status?.state?.phase ?? '') ? 'finished' : 'running',
      conflict: rival
        ? {
            problem: `Volcano's ${rival} plugin would overwrite jobssh's keys`,
            fix: `remove spec.plugins.${rival} (jobssh migrate shows how)`,
          }
        : undefined,
      warnings:
        shared.length > 0
          ? [
              {
                problem: "a template's hostname gives all its replicas one name",
                fix: 'remove it to reach each',
                code: 'shared-hostname',
              },
            ]
          : [],
    };
  },
  outcome: volcanoOutcome,
  jobOf: controllerOf,
  replicaOf(pod, tasks) {
    const task = tasks.find(({ name }) => name === pod.metadata?.labels?.[TASK_LABEL]);
    return task && { task, numbers: numbersIn(task.hosts, pod.metadata?.name) };
  },
};

/** Volcano's webhook adds svc to a job with one of the framework plugins, and may run after ours. */
function hasServicePlugin(plugins: string[]): boolean {
  return ['svc', 'tensorflow', 'pytorch', 'ray'].some((plugin) => plugins.includes(plugin));
}
