import * as z from 'zod/mini';
import { maybe, text } from './schema.js';

// Every kind tells of failure and suspension in one of these ways.
const reported = { reason: text, message: text };
const schema = z.object({
  spec: maybe(z.object({ suspend: maybe(z.boolean()), runPolicy: maybe(z.object({ suspend: maybe(z.boolean()) })) })),
  status: maybe(
    z.object({
      conditions: maybe(z.array(z.object({ type: text, status: text, ...reported }))),
      state: maybe(z.object({ phase: text, ...reported })),
    }),
  ),
});

/** What the job's operator says of its failure, if it has failed or is about to. */
export function failureOf(object: unknown): string | undefined {
  const { conditions, state } = schema.safeParse(object).data?.status ?? {};
  const ended = ['Failed', 'Terminated'].includes(state?.phase ?? '') ? state : undefined;
  const failed = conditions?.find(({ type, status }) => status === 'True' && /^Fail(ed|ureTarget)$/.test(type ?? ''));
  const report = ended ?? failed;
  return report ? [report.reason, report.message].filter(Boolean).join(': ') || 'no reason is given' : undefined;
}

/** Whether the job is meant to have no pods for now, also if it had some before. */
export function isSuspended(object: unknown): boolean {
  const { spec, status } = schema.safeParse(object).data ?? {};
  return Boolean(spec?.suspend || spec?.runPolicy?.suspend) || /^Abort(ed|ing)$/.test(status?.state?.phase ?? '');
}
