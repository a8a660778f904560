// The leader's phase in which the hosts give their results to the store. Its record is written first, so that a leader
// that comes later goes on from here, and does not start the command again.
import { STAY_MS } from '../store/protocol.js';
import { enter, haveLinkedAnswered } from './leader-phases.js';
import { giveOrder, writeRecord } from './leader-orders.js';
import type { Leader, Phase } from './leader-state.js';
import { isLinked, missingSince, pendingNames } from './roster.js';
import { someOf, timeInWords, type Step } from './step.js';
import { newAttempt, type Verdict } from './verdict.js';

/** `verdict` is unset after a success. */
export function beginHandover(leader: Leader, verdict: Verdict | undefined, step: Step): void {
  writeRecord(leader, leader.judged, { cause: verdict?.cause ?? 'done', host: verdict?.host, next: 'handover' }, step);
  enter(leader, { is: 'handover', verdict }, step);
  // Ranks that a failure has left running may still save their work.
  const endsWork = verdict && !isHeld(leader, verdict);
  giveOrder(leader, { verb: 'hand over', grace: endsWork ? 'short' : undefined }, step);
}

export function isHeld({ host }: Leader, { cause }: Verdict): boolean {
  return host.settings.holdMs > 0 && cause !== 'time-limit' && cause !== 'unready';
}

/** Gives true if an earlier leader's command has ended for good. */
export function resumeHandover(leader: Leader, step: Step): boolean {
  const { history, identity } = leader.host;
  const last = history.records.at(-1);
  if (!leader.command.download || !last || last.attempt < history.starts - 1) return false;
  const { attempt, began, ended, status, cause, host, next } = last;
  if (cause !== 'done' && (next !== 'handover' || cause === 'unready')) return false;
  const { program } = leader.command;
  leader.judged = { ...newAttempt(attempt, program, false, began - identity.epochMs), status };
  leader.judged.endedAt = ended - identity.epochMs;
  const text = `${program} ${cause === 'done' ? 'succeeded' : `ended with status ${status ?? 1}`} under an earlier leader`;
  step.say(`${text}, and does not run again`);
  beginHandover(leader, cause === 'done' ? undefined : { cause, host, text }, step);
  return true;
}

/** A host that is not waited for makes its copy as it leaves. */
export function hasHandoverEnded(
  leader: Leader,
  phase: Phase & { is: 'handover' },
  isTick: boolean,
  step: Step,
): boolean {
  const { roster, host, command, phaseBeganAt } = leader;
  const until = phaseBeganAt + STAY_MS;
  if (phase.stuck && !phase.hasSaid) {
    phase.hasSaid = true;
    step.emit({ type: 'note-waiting', why: phase.stuck });
    step.say(
      `cannot hand over ${command.download} of ${phase.stuck}. The pods stay with the results until ` +
        `${timeInWords(until + host.identity.epochMs)}; jobssh submit --attach fetches them from there`,
    );
  }
  // A success needs every host anyway. A failure would end the pods that a new leader has yet to reach, and with them
  // results that are waiting.
  const awaitsLinks =
    (leader.isNew || !phase.verdict) &&
    [...roster.pending].some((each) => !isLinked(each) && step.now < missingSince(each) + host.settings.waitMs);
  const hasEnded = !awaitsLinks && haveLinkedAnswered(leader, isTick, step);
  if (!hasEnded && step.now < until) return false;
  if (!hasEnded) step.say(`nobody has fetched ${command.download} from ${someOf(pendingNames(roster))}, so it is lost`);
  if (phase.stuck) step.emit({ type: 'note-waiting' });
  return true;
}
