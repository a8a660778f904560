// What the leader does in every phase: give orders, hear the hosts, and notice losses.
import type { Directive, Order, Report, Upward } from '../protocol.js';
import { mergeHistories, withRecord, type AttemptRecord } from '../records.js';
import { obey, setHistory, takeReport } from './host.js';
import type { Leader } from './leader-state.js';
import { applyLayout, isLinked, markDown, markLost, markUp, recentLosses, type Member } from './roster.js';
import { HEARTBEAT_MS, type Step } from './step.js';
import { lossInWords, type Attempt, type Loss } from './verdict.js';

const MAX_HOSTS_DESCRIBED = 20;
/** Losses come in crowds, and are announced together. */
const ANNOUNCE_MS = 100;

/** All pods get the order. It is pending for those that must answer. */
export function giveOrder(leader: Leader, order: Order, step: Step): void {
  const { roster, host } = leader;
  [leader.order, leader.serial] = [order, leader.serial + 1];
  roster.pending = new Set([...roster.members.values()].filter((member) => mustAnswer(leader, member)));
  // In a leader that has started nothing, the only login is its own trial of its sshd.
  obey(host, sendDirective(leader, order, step), !leader.isNew, step);
  hearOwnHost(leader, step);
}

function mustAnswer({ order, roster, stop }: Leader, { name, isHost, instance, followsAnother }: Member): boolean {
  // Such a host has none of a stopping leader's ranks to end.
  if (stop && followsAnother) return false;
  const takesPart = isHost || name === roster.self;
  if (order?.verb === 'work' || order?.verb === 'hold') return false;
  if (order?.verb === 'survey') return takesPart && instance !== undefined;
  return order?.verb !== 'prepare' || takesPart;
}

export function sendDirective(leader: Leader, order: Order, step: Step): Directive {
  const { host, roster, serial, isNew } = leader;
  const lost = recentLosses(roster, step.now);
  const directive: Directive = {
    type: 'directive',
    leaderId: host.identity.instance,
    isNew,
    serial,
    order,
    history: host.history,
    lost,
  };
  step.emit({ type: 'send-down', directive });
  if (lost.length > 0) step.emit({ type: 'end-logins', lost });
  leader.heartbeatAt = step.now + (host.settings.waitMs < 3 * HEARTBEAT_MS ? 1000 : HEARTBEAT_MS);
  return directive;
}

export function hearOwnHost(leader: Leader, step: Step): void {
  const report = takeReport(leader.host, step.now);
  if (report) onReport(leader, report, step);
}

export function onMessage(leader: Leader, message: Upward, step: Step): void {
  if (message.type === 'report') onReport(leader, message, step);
  else if (message.type === 'down') onDown(leader, message.hosts, step);
  else if (message.type === 'end-hold') endHold(leader);
  else if (message.type === 'notice' && !leader.noticed.has(message.topic)) {
    leader.noticed.add(message.topic);
    step.say(message.text);
  } else if (message.type === 'superseded' && message.leaderId === leader.host.identity.instance) {
    const why = 'another pod has taken over as the leader';
    leader.stop ??= { status: 1, why, verdict: why, isSuperseded: true };
  }
}

export function endHold({ phase }: Leader): void {
  if (phase.is === 'hold') phase.until = -Infinity;
}

function onReport(leader: Leader, report: Report, step: Step): void {
  const { roster, host, attempt, order } = leader;
  const member = roster.members.get(report.host);
  if (!member) return;
  if (member.instance !== undefined && member.instance !== report.instance) lose(leader, member, 'lost', step);
  markUp(roster, member, report, step);
  if (report.stopping && member.isHost) noteLoss(leader, member.name, { cause: 'stopped', host: member.name }, step);
  if (report.history) setHistory(host, mergeHistories(host.history, report.history), step);
  if (attempt && report.mayHideLoss) attempt.mayHideLoss = true;

  const isOurs = report.leaderId === host.identity.instance;
  // It is the replacement of a pod that is stopping that must be ready, or know of the success.
  const isVoid = report.stopping && ['prepare', 'hand over', 'done'].includes(order?.verb ?? '');
  const hasAnswered = isOurs && report.serial === leader.serial;
  member.followsAnother = !isOurs;
  if (report.stuck && leader.phase.is === 'handover') leader.phase.stuck ??= `${member.name}: ${report.stuck}`;
  if ((hasAnswered && !isVoid) || !mustAnswer(leader, member)) roster.pending.delete(member);
  else roster.pending.add(member);
  if (attempt && hasAnswered && order?.verb === 'survey' && !attempt.facts.has(member.name)) {
    attempt.facts.set(member.name, { ...report.facts, at: step.now });
    attempt.hasBlindSpot ||= report.servesOnly === true;
    const ranks = member.isHost ? report.facts?.ranks : undefined;
    if (ranks && attempt.facts.size <= MAX_HOSTS_DESCRIBED) step.say(`  ${member.name}: ${ranks}`);
  }
}

/** A host that was ready no longer is. What it has answered to any other order still holds. */
function onDown(leader: Leader, names: string[], step: Step): void {
  const { roster, order } = leader;
  for (const member of names.flatMap((name) => roster.members.get(name) ?? [])) {
    // The others may only have lost their way to the leader.
    if (member.name === names[0] && isLinked(member)) roster.saving.delete(member.instance ?? '');
    markDown(roster, member, step);
    if (order?.verb === 'prepare' && mustAnswer(leader, member)) roster.pending.add(member);
  }
}

/** Loses the hosts that have been silent for wait-timeout. */
export function checkSilence(leader: Leader, step: Step): void {
  const limit = step.now - leader.host.settings.waitMs;
  for (const member of leader.roster.members.values())
    if (member.instance !== undefined && (member.downSince ?? Infinity) <= limit) lose(leader, member, 'silent', step);
}

export function lose(leader: Leader, member: Member, cause: Loss['cause'], step: Step): void {
  const { roster, attempt } = leader;
  // If the leader hears nobody at all, the fault is as likely its own.
  const isCutOff = (): boolean =>
    roster.members.size > 2 &&
    [...roster.members.values()].every((each) => each.name === roster.self || !isLinked(each));
  const [first] = attempt?.losses.values() ?? [];
  const isNobodys = cause === 'silent' && (first ? first.host === undefined : isCutOff());
  if (member.isHost)
    noteLoss(leader, isNobodys ? '' : member.name, isNobodys ? { cause } : { cause, host: member.name }, step);
  markLost(roster, member, step.now);
  leader.heartbeatAt = Math.min(leader.heartbeatAt, step.now + ANNOUNCE_MS);
}

export function noteLoss({ attempt, stop }: Leader, name: string, loss: Loss, step: Step): void {
  if (!attempt || attempt.losses.has(name)) return;
  attempt.losses.set(name, loss);
  if (!stop) step.say(lossInWords(loss));
}

/** Follows a scale, if it can. The pods that it adds owe an answer to the standing order. */
export function followLayout(leader: Leader, step: Step): boolean {
  const { roster } = leader;
  const known = roster.members;
  const removed = applyLayout(roster, step);
  if (!removed) return false;
  for (const member of removed.filter(({ instance }) => instance !== undefined)) {
    noteLoss(leader, member.name, { cause: 'stopped', host: member.name }, step);
    // It is never heard of again, so its logins could otherwise hang for ever.
    markLost(roster, member, step.now);
  }
  for (const member of roster.members.values())
    if (!known.has(member.name) && mustAnswer(leader, member)) roster.pending.add(member);
  leader.heartbeatAt = step.now;
  return true;
}

/** Adds the command's running time to the history. */
export function countTime(leader: Leader, step: Step): void {
  const { host, countedUntil } = leader;
  if (countedUntil === undefined) return;
  leader.countedUntil = step.now;
  setHistory(host, { ...host.history, usedMs: host.history.usedMs + step.now - countedUntil }, step);
}

/** With no attempt, the record is of the wait for one. The next directive takes it to every host. */
export function writeRecord(
  leader: Leader,
  attempt: Attempt | undefined,
  fields: Pick<AttemptRecord, 'cause' | 'host' | 'next' | 'until' | 'silent'>,
  step: Step,
): void {
  const { host, phaseBeganAt } = leader;
  const { epochMs } = host.identity;
  const record: AttemptRecord = {
    attempt: attempt?.number ?? host.history.starts,
    began: (attempt?.beganAt ?? phaseBeganAt) + epochMs,
    ended: (attempt?.endedAt ?? step.now) + epochMs,
    status: attempt?.status,
    ...fields,
  };
  setHistory(host, withRecord(host.history, record), step);
}
