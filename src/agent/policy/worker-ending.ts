// How a worker ends without its leader's success, and the record that it leaves if the leader has left none.
import { withRecord, type AttemptRecord } from '../records.js';
import { answer, graceMs, pursue, ranksDeadline, setHistory } from './host.js';
import { SHORT_GRACE_MS, seconds, type Step } from './step.js';
import { isLed, waitFor, type Phase, type Worker } from './worker-state.js';

export function advanceStop(
  worker: Worker,
  phase: Phase & { is: 'stopping' },
  step: Step,
): { status: number; cause: string } | undefined {
  const { host } = worker;
  const verb = host.directive?.order.verb;
  const isPending = host.carriedOut !== (host.directive?.serial ?? 0);
  if (phase.reached && isPending && (verb === 'warn' || phase.reached !== 'warn')) answer(host);
  if (host.goal) return undefined;
  if (phase.reached === 'drain') return { status: phase.status, cause: 'stopped' };
  // If the leader is stopping too, the shells wait for the ranks of all hosts: a launcher takes a shell's death for a
  // reason to kill those.
  const deadline = ranksDeadline(host, phase.killAt);
  if (phase.reached === 'release') pursue(host, { goal: 'drain', deadline }, step);
  else if (verb !== 'warn' || !isLed(worker, step.now) || step.now >= deadline)
    pursue(host, { goal: 'release', deadline }, step);
  return undefined;
}

export function giveUp(worker: Worker, serverIsFrozen: boolean, step: Step): void {
  const { host } = worker;
  const { leader, epochMs } = host.identity;
  const order = host.directive?.order;
  if (order && order.verb !== 'failed') {
    if (!worker.attempt || hasRecord(worker))
      worker.attempt = { number: host.history.starts, began: worker.heardAt + epochMs, beganAt: worker.heardAt };
    witness(worker, 'silent', serverIsFrozen ? host.identity.host : leader, step);
  }
  const why = [
    serverIsFrozen && "This pod's sshd is frozen.",
    order?.verb === 'failed' && `Its last words: ${order.verdict}`,
    !order && 'A leader that has succeeded is never made again, so this pod may have come too late.',
  ].find(Boolean);
  const cause = `no word from ${leader} for ${seconds(waitFor(host, order))} (jobssh.dev/wait-timeout); giving up`;
  const deadline = step.now + graceMs(host, 'pod');
  worker.phase = { is: 'giving up', cause: why ? `${cause}. ${why}` : cause, deadline: deadline + SHORT_GRACE_MS };
  pursue(host, { goal: 'clear', deadline, withhold: true }, step);
}

function hasRecord({ host, attempt }: Worker): boolean {
  return host.history.records.some((record) => record.attempt === attempt?.number && record.began === attempt.began);
}

/** A leader that vanished has left no record of its attempt. */
export function witness(worker: Worker, cause: AttemptRecord['cause'], culprit: string, step: Step): void {
  const { host, attempt } = worker;
  if (!attempt || hasRecord(worker)) return;
  const { number, began, beganAt } = attempt;
  const record = { attempt: number, began, ended: began + worker.heardAt - beganAt, cause, host: culprit };
  const next = cause === 'silent' ? 'exit' : 'again';
  setHistory(host, withRecord(host.history, { ...record, next, witness: host.identity.host }), step);
}
