import { setMaxListeners } from 'node:events';
import { constants } from 'node:os';

/** Its reason is the status that a shell gives for that signal. A second one ends this program at once. */
export function abortedBySignal(): AbortSignal {
  const abort = new AbortController();
  for (const name of ['SIGINT', 'SIGTERM'] as const)
    process.once(name, () => abort.abort(128 + constants.signals[name]));
  setMaxListeners(0, abort.signal);
  return abort.signal;
}
