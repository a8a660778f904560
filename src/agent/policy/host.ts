// What every pod's `run` does with the leader's orders, the leader's own too.
import type { AttemptSize, Directive, Facts, Grace, Report } from '../protocol.js';
import { mergeHistories, type History } from '../records.js';
import { isCopying, noteHistory, noteOrder, type Results } from './results.js';
import type { Goal } from './shutdown.js';
import { SHORT_GRACE_MS, type CommonEvent, type Identity, type Place, type Settings, type Step } from './step.js';

export interface Host {
  readonly identity: Identity;
  settings: Settings;
  place: Place;
  history: History;
  /** The part of `history` that is on disk. */
  saved: History;
  /** The last directive that brought an order. */
  directive?: Directive;
  /** Its serial, once the order is carried out. */
  carriedOut: number;
  /** What the order still waits for. */
  awaits?: 'work' | 'description' | 'copy';
  /** The shutdown that is under way. */
  goal?: Goal;
  memoryKillAt?: number;
  failedLogin?: { status: number; at: number };
  description?: string;
  mayHideLoss: boolean;
  /** Only in a job with a download. */
  results?: Results;
  /** A worker that has been told to stop. It makes its copy as it leaves. */
  isStopping?: boolean;
  /** The leader has yet to get a report with all of this. */
  hasNews: boolean;
}

/** A restarted container that knows no other pod may count this much of the time limit twice. */
const SAVE_TIME_EVERY_MS = 5000;

const NO_FACTS = { memoryKillAt: undefined, failedLogin: undefined, description: undefined, mayHideLoss: false };

export function newHost(identity: Identity, settings: Settings, place: Place, history: History): Host {
  return { identity, settings, place, history, saved: history, carriedOut: 0, mayHideLoss: false, hasNews: false };
}

export function setHistory(host: Host, history: History, step: Step): void {
  const { saved, settings } = host;
  host.history = history;
  if (host.results) noteHistory(host.results, history);
  const hasAged = settings.timeLimitMs > 0 && history.usedMs - saved.usedMs >= SAVE_TIME_EVERY_MS;
  const isSame = history.starts === saved.starts && JSON.stringify(history.records) === JSON.stringify(saved.records);
  if (isSame && !hasAged) return;
  host.saved = history;
  step.emit({ type: 'save-history', history });
}

/** `mayEndWork` is false where there can be none yet, or where the pod's own stop is ending it. */
export function obey(host: Host, directive: Directive, mayEndWork: boolean, step: Step): void {
  const { order } = directive;
  host.directive = directive;
  if ('size' in order) step.emit({ type: 'set-variables', variables: variablesFor(host, order.size) });
  if (order.verb === 'work') Object.assign(host, NO_FACTS);
  if (host.results) noteOrder(host.results, order, step);
  if (mayEndWork) endWorkFor(host, directive, step);
  host.awaits = mayEndWork && host.goal ? 'work' : undefined;
  if (order.verb === 'survey' && order.describeRanks) {
    host.awaits = 'description';
    step.emit({ type: 'describe-ranks' });
  }
  if (!host.awaits) copyOrAnswer(host, step);
}

function copyOrAnswer(host: Host, step: Step): void {
  const { results, directive, isStopping } = host;
  if (results && directive && !isStopping && isCopying(results, directive.order, step)) host.awaits = 'copy';
  else answer(host);
}

function endWorkFor(host: Host, { order, isNew }: Directive, step: Step): void {
  // A deadline that has been set holds, so ranks get no more time for a leader that repeats itself.
  if (host.goal === 'clear') return;
  // What a new leader finds is another's work, whose launcher may still be listening.
  if ('grace' in order && order.grace)
    pursue(host, { goal: 'clear', deadline: step.now + graceMs(host, order.grace), withhold: isNew }, step);
  else if (order.verb === 'warn' || order.verb === 'release') pursue(host, { goal: order.verb }, step);
}

export function pursue(host: Host, wish: { goal: Goal; deadline?: number; withhold?: boolean }, step: Step): void {
  host.goal = wish.goal;
  step.emit({ type: 'end-work', ...wish });
}

export function graceMs({ settings }: Host, grace: Grace): number {
  return { pod: Math.max(settings.graceMs - settings.copyMs, SHORT_GRACE_MS), short: SHORT_GRACE_MS, none: 0 }[grace];
}

/** Until when the ranks of a pod that has been told to stop may run. The kubelet sees to that, unless a copy follows. */
export function ranksDeadline({ settings }: Host, killAt: number): number {
  return settings.copyMs > 0 ? killAt - settings.copyMs : Infinity;
}

export function answer(host: Host): void {
  host.awaits = undefined;
  host.carriedOut = host.directive?.serial ?? 0;
  host.hasNews = true;
}

function variablesFor({ identity, place }: Host, { attempt, hosts, ranks }: AttemptSize): Record<string, string> {
  return {
    JOBSSH_HOST: identity.host,
    JOBSSH_FIRST: place.first,
    JOBSSH_COUNT: `${hosts}`,
    JOBSSH_RANKS: `${ranks}`,
    JOBSSH_ATTEMPT: `${attempt}`,
    ...(place.index !== undefined && { JOBSSH_INDEX: `${place.index}`, JOBSSH_SLOTS: `${place.slots}` }),
  };
}

/** The events that mean the same to the leader's pod and to a worker's. */
export function onHostEvent(host: Host, event: CommonEvent, step: Step): void {
  const { now } = step;
  switch (event.type) {
    case 'settings':
      [host.settings, host.place] = [event.settings, event.place];
      break;
    case 'work-ended':
      host.goal = undefined;
      if (host.awaits === 'work') copyOrAnswer(host, step);
      break;
    case 'restored':
    case 'handed-over':
      if (host.results)
        [host.results.state, host.results.stuck] = [event.type === 'restored' ? 'older' : 'saved', undefined];
      if (host.awaits === 'copy') copyOrAnswer(host, step);
      break;
    case 'stuck':
      if (host.results) [host.results.stuck, host.hasNews] = [event.why, true];
      break;
    case 'ranks-described':
      host.description = event.text;
      if (host.awaits === 'description') answer(host);
      break;
    case 'may-hide-loss':
      host.mayHideLoss = host.hasNews = true;
      break;
    case 'memory-kill':
      host.memoryKillAt = now;
      break;
    case 'login-failed':
      host.failedLogin = { status: event.status, at: now };
      break;
  }
}

/** Takes what the leader knows of the attempts, and keeps what it does not. */
export function learnHistory(host: Host, { history }: Directive, step: Step): void {
  setHistory(host, mergeHistories(history, host.history), step);
}

/** Gives a report if there is news. */
export function takeReport(host: Host, now: number): Report | undefined {
  if (!host.hasNews) return undefined;
  host.hasNews = false;
  const { identity, directive, history } = host;
  const verb = directive?.order.verb;
  return {
    type: 'report',
    host: identity.host,
    instance: identity.instance,
    leaderId: directive?.leaderId,
    serial: host.carriedOut,
    ...(host.mayHideLoss && { mayHideLoss: true }),
    ...(directive && verb === 'prepare' && knowsMore(history, directive.history) && { history }),
    ...(host.results && { restored: host.results.restored, stuck: host.results.stuck }),
    ...(verb === 'survey' && !host.awaits && { facts: factsOf(host, now) }),
  };
}

function knowsMore(own: History, leaders: History): boolean {
  return JSON.stringify(mergeHistories(leaders, own)) !== JSON.stringify(mergeHistories(leaders, leaders));
}

function factsOf({ memoryKillAt, failedLogin, description }: Host, now: number): Facts {
  return {
    memoryKillMs: memoryKillAt === undefined ? undefined : now - memoryKillAt,
    login: failedLogin && { status: failedLogin.status, agoMs: now - failedLogin.at },
    ranks: description,
  };
}
