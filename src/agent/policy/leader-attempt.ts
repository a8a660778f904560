// The leader's phases from the wait for the hosts to the verdict on one start of the command.
import type { AttemptSize, Grace } from '../protocol.js';
import { copyFor, planResumption } from './copies.js';
import { graceMs, setHistory } from './host.js';
import { conclude, endAtTimeLimit } from './leader-ending.js';
import { resumeHandover } from './leader-handover.js';
import { enter, haveLinkedAnswered, remind, stopCounting } from './leader-phases.js';
import { followLayout, giveOrder, lose, writeRecord } from './leader-orders.js';
import type { Leader, Phase } from './leader-state.js';
import { isAnySaving, isLinked, missingSince, pendingNames } from './roster.js';
import { SHORT_GRACE_MS, seconds, someOf, type CommonEvent, type Step } from './step.js';
import { TIMED_OUT, findCause, hasSucceeded, newAttempt, type Attempt } from './verdict.js';

/** After a success, the hosts that are in reach get this long to say that it may be none. */
const QUICK_SURVEY_MS = 5000;

type Tick = CommonEvent & { type: 'tick' };

/** Takes the next step, and gives false if the phase is none of this file's. `tick` is set if time has passed. */
export function advanceAttempt(leader: Leader, tick: Tick | undefined, step: Step): boolean {
  const { phase, attempt } = leader;
  if (phase.is === 'gather') awaitHosts(leader, phase, tick !== undefined, step);
  else if (attempt && phase.is === 'run') awaitCommand(leader, attempt, tick, step);
  else if (attempt && phase.is === 'survey') awaitFacts(leader, attempt, tick !== undefined, step);
  else return false;
  return true;
}

function sizeOf({ roster: { layout } }: Leader, attempt: number): AttemptSize {
  return { attempt, hosts: layout.hosts.length, ranks: layout.ranks };
}

/** Until every host has a link and has ended what earlier attempts left. */
export function gather(leader: Leader, grace: Grace, step: Step): void {
  const { roster, host } = leader;
  enter(leader, { is: 'gather', grace }, step);
  const missing = [...roster.members.values()].filter(({ isHost }) => isHost).map(missingSince);
  const leftMs = missing.reduce((first, since) => Math.min(first, since), step.now) + host.settings.waitMs - step.now;
  if (leftMs > 0 && !isTimeUp(leader))
    step.say(`waiting for ${roster.layout.hosts.length} host(s) to accept a login, for ${seconds(leftMs)} at most`);
  giveOrder(leader, { verb: 'prepare', size: sizeOf(leader, host.history.starts), grace }, step);
}

function awaitHosts(leader: Leader, phase: Phase & { is: 'gather' }, isTick: boolean, step: Step): void {
  const { roster, host, order, command } = leader;
  if (resumeHandover(leader, step)) return;
  const prepare = (): void => {
    const size = sizeOf(leader, host.history.starts);
    giveOrder(leader, { verb: 'prepare', size, grace: phase.grace, stop: phase.resumption?.stop }, step);
  };
  const isReady = (): boolean =>
    roster.pending.size === 0 && leader.hasReachedSelf && !roster.wanted && !isAnySaving(roster, step.now);
  // The launcher will read the hostfile as it is now, and a host may know of more starts than a new leader does.
  const hasScaled = roster.wanted !== undefined && (isTick || roster.pending.size === 0) && followLayout(leader, step);
  if (hasScaled || (order?.verb === 'prepare' && order.size.attempt !== host.history.starts)) prepare();
  if (isTimeUp(leader)) return endAtTimeLimit(leader, step);
  if (command.download && !phase.resumption && isReady()) {
    const hosts = [...roster.members.values()].filter(({ isHost }) => isHost);
    phase.resumption = planResumption(hosts, host.history.starts, command.download);
    const { stop, text } = phase.resumption;
    if (text) step.say(text);
    if (stop !== undefined && hosts.some(({ restored }) => restored && restored.stop !== copyFor(restored, stop)))
      prepare();
  }
  if (isReady()) return beginAttempt(leader, step);
  if (!isTick) return;
  const { waitMs } = host.settings;
  const self = leader.hasReachedSelf ? [] : [host.identity.host];
  // The wait for a host counts from when it went, so a loss that took wait-timeout to see does not take it again.
  const isOverdue = [...roster.pending].some((member) => step.now >= missingSince(member) + waitMs);
  // Ranks that are saving their work have a claim to their grace period.
  const waited = step.now - leader.phaseBeganAt;
  const hasRunOut = waited >= waitMs + (self.length > 0 ? 0 : graceMs(host, 'pod') + SHORT_GRACE_MS);
  const mayGiveUp = step.now >= (phase.fetchingAt ?? -Infinity) + waitMs;
  if (mayGiveUp && (isOverdue || (hasRunOut && !isAnySaving(roster, step.now)))) return timeOut(leader, self, step);
  remind(
    leader,
    30_000,
    step,
    () => `still waiting for ${someOf([...new Set([...self, ...pendingNames(roster)])]) || 'the old ranks to end'}`,
  );
}

function timeOut(leader: Leader, self: string[], step: Step): void {
  const { roster, host } = leader;
  const unlinked = [...roster.pending].filter((member) => !isLinked(member));
  const late = (unlinked.length > 0 ? unlinked : [...roster.pending]).sort(
    (a, b) => missingSince(a) - missingSince(b) || 0,
  );
  const names = [...new Set([...self, ...late.map(({ name }) => name)])];
  const others = roster.layout.hosts.filter((name) => name !== host.identity.host).length;
  if (host.history.starts === 0 && others > 0 && unlinked.length >= others)
    step.say(
      "pods that have succeeded are never made again. If this job's have, an earlier leader was lost at its very end.",
    );
  const text = `after ${seconds(host.settings.waitMs)} (jobssh.dev/wait-timeout), ${names.length} host(s) are not ready: ${someOf(names)}`;
  leader.judged = undefined;
  conclude(leader, { cause: 'unready', host: names[0], text }, step);
}

function isTimeUp({ host: { settings, history } }: Leader): boolean {
  return settings.timeLimitMs > 0 && history.usedMs >= settings.timeLimitMs;
}

function beginAttempt(leader: Leader, step: Step): void {
  const { host, command } = leader;
  const attempt = newAttempt(host.history.starts, command.program, command.hidesLosses, step.now);
  const { number, beganAt } = attempt;
  [leader.attempt, leader.isNew] = [attempt, false];
  setHistory(host, { ...host.history, starts: number + 1 }, step);
  enter(leader, { is: 'run' }, step);
  giveOrder(leader, { verb: 'work', size: sizeOf(leader, number), began: beganAt + host.identity.epochMs }, step);
  step.say(`all hosts accept a login; starting ${command.program}${number > 0 ? ` (attempt ${number})` : ''}`);
  leader.countedUntil = step.now;
  leader.child = { id: leader.child.id + 1 };
  step.emit({ type: 'start', child: leader.child.id, watched: host.settings.stallMs > 0 });
}

/** Until the command ends, stalls or runs out of time. A loss does not end it. */
function awaitCommand(leader: Leader, attempt: Attempt, tick: Tick | undefined, step: Step): void {
  const { stallMs } = leader.host.settings;
  if (leader.child.status !== undefined) return survey(leader, attempt, leader.child.status, step);
  if (!tick) return;
  followLayout(leader, step);
  if (isTimeUp(leader)) return endAtTimeLimit(leader, step);
  if (stallMs === 0 || step.now - (tick.printedAt ?? Infinity) < stallMs) return;
  attempt.stalledMs = stallMs;
  step.say(`${attempt.program} has stalled, with no output for ${seconds(stallMs)}. The hosts' ranks:`);
  survey(leader, attempt, TIMED_OUT, step);
}

/** A host that is killed takes the command with it before its link is missed. So every host is asked before the verdict. */
function survey(leader: Leader, attempt: Attempt, status: number, step: Step): void {
  [attempt.status, attempt.endedAt] = [status, step.now];
  stopCounting(leader, step);
  enter(leader, { is: 'survey' }, step);
  giveOrder(leader, { verb: 'survey', describeRanks: attempt.stalledMs !== undefined }, step);
}

function awaitFacts(leader: Leader, attempt: Attempt, isTick: boolean, step: Step): void {
  const { roster, host } = leader;
  const waited = step.now - leader.phaseBeganAt;
  if (isTick) followLayout(leader, step);
  if (attempt.status === 0 && !attempt.mayHideLoss) {
    if (haveLinkedAnswered(leader, isTick, step) || waited >= QUICK_SURVEY_MS) judge(leader, attempt, step);
    return;
  }
  if (waited >= host.settings.waitMs) for (const member of roster.pending) lose(leader, member, 'silent', step);
  if (roster.pending.size === 0 || attempt.losses.size > 0 || waited >= host.settings.waitMs)
    return judge(leader, attempt, step);
  if (isTick)
    remind(
      leader,
      5000,
      step,
      () => `${attempt.program} has ended; waiting to hear from ${someOf(pendingNames(roster))}`,
    );
}

/** The only place that decides between success, another start and failure. */
function judge(leader: Leader, attempt: Attempt, step: Step): void {
  const { roster, host } = leader;
  const { retries } = host.settings;
  [leader.attempt, leader.judged] = [undefined, attempt];
  if (hasSucceeded(attempt)) {
    step.say(`${attempt.program} succeeded`);
    return conclude(leader, undefined, step);
  }
  const verdict = findCause(attempt, roster.members.size === 1 ? roster.self : undefined);
  const startAgain = (next: 'again' | 'retry', grace: Grace, how: string): void => {
    writeRecord(leader, attempt, { cause: verdict.cause, host: verdict.host, next }, step);
    step.say(`${verdict.text}; ${how}`);
    gather(leader, grace, step);
  };
  if (attempt.losses.size > 0) return startAgain('again', 'pod', 'starting again once all hosts are back');
  if (leader.retried >= retries) return conclude(leader, verdict, step);
  leader.retried++;
  startAgain('retry', 'short', `retry ${leader.retried} of ${retries} (jobssh.dev/retries)`);
}
