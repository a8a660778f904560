import * as z from 'zod/mini';
import { batchJobSpec, batchJobWarnings, completionIndexOf } from './batch-job.js';
import { numbered, toNumbers } from './hosts.js';
import { subdomainOrOurs, type Kind, type TaskSpec } from './kind.js';
import type { Problem } from './refusal.js';
import { conditions, count, hasCondition, maybe, parse, text } from './schema.js';

const LABEL = 'jobset.sigs.k8s.io/';

const schema = z.object({
  spec: z.object({
    suspend: maybe(z.boolean()),
    network: maybe(z.object({ enableDNSHostnames: maybe(z.boolean()), subdomain: text })),
    replicatedJobs: z.array(
      z.object({
        name: z.string(),
        replicas: count,
        dependsOn: maybe(z.array(z.object({ name: text, status: text }))),
        template: z.object({ spec: batchJobSpec }),
      }),
    ),
  }),
  status: maybe(z.object({ conditions })),
});

export const jobSet: Kind = {
  id: 'jobset',
  group: 'jobset.x-k8s.io',
  version: 'v1alpha2',
  kind: 'JobSet',
  plural: 'jobsets',
  read(object, name) {
    const { spec, status } = parse(schema, object);
    const warnings: Problem[] = [];
    const waits = spec.replicatedJobs.flatMap(({ dependsOn }) => dependsOn ?? []);
    // JobSet's own webhook may run after ours, so its defaults are applied here too: Indexed, and DNS on.
    const tasks = spec.replicatedJobs.map(({ name: task, replicas, template: { spec: child } }, position): TaskSpec => {
      const indexed = child.completionMode !== 'NonIndexed';
      warnings.push(...batchJobWarnings(child, indexed, `replicated job ${task}`));
      const dnsOff = spec.network?.enableDNSHostnames === false;
      return {
        name: task,
        path: ['spec', 'replicatedJobs', position, 'template', 'spec', 'template'],
        template: child.template,
        hosts: indexed ? numbered(`${name}-${task}-`, replicas ?? 1, child.completions ?? 1) : undefined,
        dns: subdomainOrOurs(dnsOff ? child.template.spec.subdomain : spec.network?.subdomain || name),
        awaited: waits.some((each) => each.name === task && each.status === 'Complete'),
      };
    });
    const finished = hasCondition(status?.conditions, 'Completed', 'Failed');
    return { tasks, warnings, phase: finished ? 'finished' : spec.suspend ? 'waiting' : 'running' };
  },
  jobOf(pod) {
    const labels = pod.metadata?.labels ?? {};
    const name = labels[`${LABEL}jobset-name`];
    // The UID label exists from JobSet 0.9.
    return name === undefined ? undefined : { name, uid: labels[`${LABEL}jobset-uid`] };
  },
  replicaOf(pod, tasks) {
    const labels = pod.metadata?.labels ?? {};
    const task = tasks.find(({ name }) => name === labels[`${LABEL}replicatedjob-name`]);
    return task && { task, numbers: task.hosts && toNumbers([labels[`${LABEL}job-index`], completionIndexOf(pod)]) };
  },
};
