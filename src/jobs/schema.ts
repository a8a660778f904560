import * as z from 'zod/mini';
import { Refusal } from './refusal.js';

/** YAML gives null for a key with no value, and Kubernetes reads that as absent. */
export const maybe = z.nullish;
export const text = maybe(z.string());
export const count = maybe(z.int().check(z.gte(0)));
const texts = maybe(z.record(z.string(), z.string()));
const quantities = maybe(z.record(z.string(), z.union([z.string(), z.number()])));

const container = z.object({
  name: z.string(),
  command: maybe(z.array(z.unknown())),
  args: maybe(z.array(z.unknown())),
  resources: maybe(z.object({ limits: quantities, requests: quantities })),
  envFrom: maybe(z.array(z.unknown())),
  volumeMounts: maybe(z.array(z.object({ mountPath: z.string() }))),
});

/** The parts of a pod template that decide anything before a pod exists. */
export const podTemplate = z.object({
  metadata: maybe(z.object({ labels: texts, annotations: texts })),
  spec: z.object({
    hostname: text,
    subdomain: text,
    hostNetwork: maybe(z.boolean()),
    dnsPolicy: text,
    resourceClaims: maybe(z.array(z.unknown())),
    containers: z.array(container).check(z.minLength(1)),
    initContainers: maybe(z.array(container)),
    volumes: maybe(z.array(z.object({ name: z.string() }))),
  }),
});
export type PodTemplate = z.infer<typeof podTemplate>;

export function containersOf({ spec }: PodTemplate): PodTemplate['spec']['containers'] {
  return [...(spec.initContainers ?? []), ...spec.containers];
}

export const conditions = maybe(z.array(z.object({ type: text, status: text })));

export function hasCondition(list: z.infer<typeof conditions>, ...types: string[]): boolean {
  return list?.some(({ type, status }) => status === 'True' && types.includes(type ?? '')) ?? false;
}

/** A custom resource's schema may let anything through, so every adapter reads its object through this. */
export function parse<Schema extends z.ZodMiniType>(schema: Schema, object: unknown): z.infer<Schema> {
  const result = schema.safeParse(object);
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  const path = (issue?.path ?? []).map((part) => (typeof part === 'number' ? `[${part}]` : `.${String(part)}`));
  const field = JSON.stringify(path.join('').slice(1, 200)).slice(1, -1);
  const expected = issue?.code === 'invalid_type' ? `must be of type ${issue.expected}` : 'is empty or out of range';
  throw new Refusal(`${field} ${expected}`, `correct the job's spec`);
}
