import * as z from 'zod/mini';
import type { Outcome } from './outcome.js';
import { lenient, maybe, report, reportOf, text } from './schema.js';

const DEFAULT_MAX_RETRY = 3;

const policies = lenient(z.array(z.object({ action: text })));
const schema = z.object({
  spec: z.object({ policies, maxRetry: lenient(z.int()), tasks: z.array(z.object({ policies })) }),
  status: maybe(
    z.object({
      state: maybe(z.object({ phase: text, ...report })),
      retryCount: lenient(z.int()),
      failed: lenient(z.int()),
    }),
  ),
});

export function volcanoOutcome(object: unknown): Outcome {
  const { spec, status } = schema.safeParse(object).data ?? {};
  const { state, retryCount, failed } = status ?? {};
  const phase = state?.phase ?? '';
  const isAborted = ['Aborting', 'Aborted'].includes(phase);
  // vcctl suspends a job by aborting it too, but then no pod has failed.
  const rules = [spec, ...(spec?.tasks ?? [])].flatMap((each) => each?.policies ?? []);
  const isGivenUp = isAborted && !!failed && rules.some(({ action }) => action === 'AbortJob');
  // The restart that reaches maxRetry is counted, and never made.
  const isOutOfRetries = phase === 'Failed' && !!retryCount && retryCount >= (spec?.maxRetry || DEFAULT_MAX_RETRY);
  return {
    suspended: isAborted && !isGivenUp,
    failure: state && (isGivenUp || ['Failed', 'Terminated'].includes(phase)) ? reportOf(state) : undefined,
    restarts: isOutOfRetries ? retryCount - 1 : (retryCount ?? undefined),
  };
}
