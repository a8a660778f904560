// The leader's phases after the last verdict, after SIGTERM and at the time limit, up to its exit.
import { LIVE_DIR } from '../../ssh/paths.js';
import type { Grace } from '../protocol.js';
import { emptyHistory } from '../records.js';
import { graceMs, pursue, ranksDeadline, setHistory } from './host.js';
import { beginHandover, hasHandoverEnded, isHeld } from './leader-handover.js';
import { enter, haveLinkedAnswered, remind, stopCounting } from './leader-phases.js';
import { followLayout, giveOrder, writeRecord } from './leader-orders.js';
import type { Ending, Leader, Phase, Stop } from './leader-state.js';
import { isLinked, pendingNames } from './roster.js';
import { SHORT_GRACE_MS, seconds, someOf, timeInWords, type Step } from './step.js';
import { TIMED_OUT, type Verdict } from './verdict.js';

type Shutdown = Phase & { is: 'warn' | 'release' | 'clear' };

/** For the last order of a leader that must stop. */
const FAREWELL_MS = 2000;

export function advanceEnding(leader: Leader, isTick: boolean, step: Step): void {
  const { phase, host } = leader;
  switch (phase.is) {
    case 'handover':
      if (hasHandoverEnded(leader, phase, isTick, step)) finish(leader, phase.verdict, step);
      break;
    case 'hold':
      if (leader.stop || step.now >= phase.until || host.settings.holdMs === 0) failWith(leader, phase.verdict, step);
      break;
    case 'dismiss':
      return awaitDismissal(leader, isTick, step);
    case 'warn':
    case 'release':
    case 'clear':
      return advanceShutdown(leader, phase, isTick, step);
    case 'fail':
      if (step.now >= phase.deadline || haveLinkedAnswered(leader, isTick, step)) exit(leader, phase.ending, step);
  }
}

/** No attempt follows. `verdict` is unset after a success. */
export function conclude(leader: Leader, verdict: Verdict | undefined, step: Step): void {
  if (leader.command.download && leader.host.history.starts > 0) beginHandover(leader, verdict, step);
  else finish(leader, verdict, step);
}

function statusOf({ judged }: Leader, { cause }: Verdict): number {
  return cause === 'time-limit' ? TIMED_OUT : judged?.status || 1;
}

function finish(leader: Leader, verdict: Verdict | undefined, step: Step): void {
  const { host, judged } = leader;
  if (verdict) return (isHeld(leader, verdict) ? hold : failWith)(leader, verdict, step);
  // A job that has only ever succeeded needs no record.
  if (host.history.records.length > 0) writeRecord(leader, judged, { cause: 'done', next: 'exit' }, step);
  enter(leader, { is: 'dismiss' }, step);
  giveOrder(leader, { verb: 'done' }, step);
}

/** Nothing is touched until the time is up, or someone ends the hold. */
function hold(leader: Leader, verdict: Verdict, step: Step): void {
  const { settings, identity } = leader.host;
  const until = step.now + settings.holdMs;
  writeRecord(
    leader,
    leader.judged,
    { cause: verdict.cause, host: verdict.host, next: 'held', until: until + identity.epochMs },
    step,
  );
  enter(leader, { is: 'hold', verdict, until }, step);
  giveOrder(leader, { verb: 'hold' }, step);
  const where = leader.roster.members.size > 1 ? 'any of its pods' : 'its pod';
  step.say(
    `${verdict.text}. The job is held until ${timeInWords(until + identity.epochMs)} (jobssh.dev/hold). ` +
      `To end the hold, run this in ${where}: ${LIVE_DIR}/run --end-hold`,
  );
}

/** Until every pod knows of the success. One that is being replaced would otherwise wait for a leader that has gone. */
function awaitDismissal(leader: Leader, isTick: boolean, step: Step): void {
  const { roster, host, stop } = leader;
  if (roster.wanted && (isTick || roster.pending.size === 0)) followLayout(leader, step);
  const isOver =
    step.now >= leader.phaseBeganAt + host.settings.waitMs || (stop && haveLinkedAnswered(leader, isTick, step));
  const untold = (): string => someOf(pendingNames(roster));
  if (roster.pending.size > 0 && !isOver) {
    if (isTick) remind(leader, 5000, step, () => `waiting to tell ${untold()} that the job is done`);
    return;
  }
  if (roster.pending.size > 0) step.say(`could not tell ${untold()} that the job is done`);
  const { history } = host;
  // A later `run` in this container starts from 0.
  setHistory(host, emptyHistory(), step);
  enter(leader, { is: 'exited' }, step);
  step.emit({ type: 'exit', status: 0, history });
}

function failWith(leader: Leader, verdict: Verdict, step: Step): void {
  const { cause, host, text } = verdict;
  writeRecord(leader, leader.judged, { cause, host, next: 'exit' }, step);
  if (cause === 'unready') return fail(leader, { status: 1, text, diagnose: host }, 'short', step);
  const { members, self } = leader.roster;
  const othersWait = [...members.values()].some((each) => each.name !== self && isLinked(each) && !each.servesOnly);
  const sequel = othersWait && cause !== 'time-limit' ? '; the other pods wait in case the job is retried' : '';
  fail(leader, { status: statusOf(leader, verdict), text, sequel }, 'short', step, cause === 'time-limit');
}

/** Tells the hosts that this leader has failed, and waits until they have ended their work. */
function fail(leader: Leader, ending: Ending, grace: Grace, step: Step, isTimeUp = false): void {
  const deadline = step.now + graceMs(leader.host, 'pod') + SHORT_GRACE_MS;
  enter(leader, { is: 'fail', ending, deadline }, step);
  giveOrder(leader, { verb: 'failed', grace, verdict: ending.text, isTimeUp }, step);
}

function exit(leader: Leader, { status, text, sequel = '', diagnose }: Ending, step: Step): void {
  enter(leader, { is: 'exited' }, step);
  step.emit({ type: 'exit', status, cause: text + sequel, diagnose, history: leader.host.history });
}

/** No rank can go on without its launcher, so those of every host get this pod's grace period. Gives true if it began. */
export function beginStop(leader: Leader, step: Step): boolean {
  const { stop, phase, attempt, child, roster } = leader;
  const isAtTimeLimit = 'reason' in phase && phase.reason === 'time-limit';
  if (!stop || !(isAtTimeLimit || ['gather', 'run', 'survey', 'handover'].includes(phase.is))) return false;
  // The command may have ended by itself, as when the loss of a host fails the whole job.
  if (attempt && phase.is === 'run') attempt.status = child.status;
  const silent = [...roster.members.values()].filter(
    (member) => member.isHost && !isLinked(member) && !member.stopping,
  );
  // If it hears nobody at all, the fault is as likely its own.
  if (silent.length < roster.members.size - 1 || silent.length === 1) stop.silent = silent[0]?.name;
  step.say(`${stop.why}; waiting for the ranks${roster.members.size > 1 ? ' in every pod' : ''} to end`);
  warn(leader, 'stop', step);
  return true;
}

export function endAtTimeLimit(leader: Leader, step: Step): void {
  if (leader.attempt) step.say(`${timeLimitInWords(leader)}; sending the ranks SIGTERM`);
  warn(leader, 'time-limit', step);
}

function timeLimitInWords({ command, host }: Leader): string {
  return `${command.program} has reached the time limit of ${seconds(host.settings.timeLimitMs)} (jobssh.dev/time-limit)`;
}

function warn(leader: Leader, reason: Shutdown['reason'], step: Step): void {
  stopCounting(leader, step);
  const { host, stop } = leader;
  const deadline = stop?.killAt === undefined ? step.now + graceMs(host, 'pod') : ranksDeadline(host, stop.killAt);
  enter(leader, { is: 'warn', reason, deadline }, step);
  giveOrder(leader, { verb: 'warn', reason }, step);
}

function advanceShutdown(leader: Leader, { is, reason, deadline }: Shutdown, isTick: boolean, step: Step): void {
  const { host, stop } = leader;
  const isLate = step.now >= deadline;
  if (!isLate && !(is === 'clear' && stop ? !host.goal : haveLinkedAnswered(leader, isTick, step))) return;
  if (is === 'warn') {
    enter(leader, { is: 'release', reason, deadline }, step);
    giveOrder(leader, { verb: 'release', reason }, step);
  } else if (is === 'release') {
    enter(leader, { is: 'clear', reason, deadline: step.now + 2 * SHORT_GRACE_MS }, step);
    if (!stop) giveOrder(leader, { verb: 'clear', grace: isLate ? 'none' : 'short' }, step);
    else if (!leader.isNew) pursue(host, { goal: 'drain', deadline: isLate ? step.now : undefined }, step);
  } else if (stop) {
    endStop(leader, stop, step);
  } else {
    if (leader.attempt) [leader.attempt.status, leader.attempt.endedAt] = [TIMED_OUT, step.now];
    [leader.judged, leader.attempt] = [leader.attempt, undefined];
    conclude(leader, { cause: 'time-limit', text: timeLimitInWords(leader) }, step);
  }
}

function endStop(leader: Leader, stop: Stop, step: Step): void {
  const { attempt, roster } = leader;
  // Its successor has found it lost, and the two records must agree.
  const cause = stop.isSuperseded ? 'lost' : 'stopped';
  if (attempt) attempt.endedAt = step.now;
  if (attempt) writeRecord(leader, attempt, { cause, host: roster.self, next: 'exit', silent: stop.silent }, step);
  const lingerMs = stop.lingers ? Math.max(0, (stop.killAt ?? 0) - step.now) : undefined;
  enter(
    leader,
    { is: 'fail', ending: { status: stop.status, text: stop.verdict }, deadline: step.now + FAREWELL_MS },
    step,
  );
  giveOrder(leader, { verb: 'failed', grace: 'pod', verdict: `${roster.self}: ${stop.verdict}`, lingerMs }, step);
}
