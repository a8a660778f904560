import type { V1Pod } from '@kubernetes/client-node';
import * as z from 'zod/mini';
import { numbered, toNumbers } from './hosts.js';
import { controllerOf, subdomainOrOurs, type Kind } from './kind.js';
import type { Problem } from './refusal.js';
import { conditions, count, hasCondition, maybe, parse, podTemplate, text } from './schema.js';

const COMPLETION_INDEX = 'batch.kubernetes.io/job-completion-index';

export const batchJobSpec = z.object({
  completionMode: text,
  completions: count,
  parallelism: count,
  suspend: maybe(z.boolean()),
  template: podTemplate,
});

const schema = z.object({ spec: batchJobSpec, status: maybe(z.object({ startTime: text, conditions })) });

export function completionIndexOf(pod: V1Pod): string | undefined {
  return pod.metadata?.annotations?.[COMPLETION_INDEX];
}

export function batchJobWarnings(spec: z.infer<typeof batchJobSpec>, indexed: boolean, subject: string): Problem[] {
  if (!indexed) {
    return [
      {
        problem: `${subject} is not Indexed, so its pods have no stable names and are reached by address only`,
        fix: 'set completionMode: Indexed',
      },
    ];
  }
  const [atOnce, all] = [spec.parallelism ?? 1, spec.completions ?? 1];
  return atOnce < all
    ? [
        {
          problem: `${subject} runs only ${atOnce} of its ${all} pods at a time`,
          fix: `set parallelism: ${all} if they need each other`,
        },
      ]
    : [];
}

export const batchJob: Kind = {
  id: 'job',
  group: 'batch',
  version: 'v1',
  kind: 'Job',
  plural: 'jobs',
  read(object, name) {
    const { spec, status } = parse(schema, object);
    const indexed = spec.completionMode === 'Indexed';
    // The Job controller sets an indexed pod's host name, whatever the template says.
    const hosts = indexed ? numbered(`${name}-`, spec.completions ?? 1) : undefined;
    const { template } = spec;
    const waiting = spec.suspend && !status?.startTime;
    return {
      tasks: [
        { name: 'worker', path: ['spec', 'template'], template, hosts, dns: subdomainOrOurs(template.spec.subdomain) },
      ],
      phase: hasCondition(status?.conditions, 'Complete', 'Failed') ? 'finished' : waiting ? 'waiting' : 'running',
      warnings: batchJobWarnings(spec, indexed, 'this Job'),
    };
  },
  jobOf: controllerOf,
  replicaOf: (pod, [task]) => task && { task, numbers: task.hosts && toNumbers([completionIndexOf(pod)]) },
};
