// `run` in every pod but the leader's: it follows a leader over its links, and outlives it.
import type { Directive, Order } from '../protocol.js';
import { emptyHistory } from '../records.js';
import { learnHistory, obey, onHostEvent, pursue, ranksDeadline, setHistory, takeReport, type Host } from './host.js';
import { HEARTBEAT_MS, SERVER_ENDED, Step, seconds, type Effect, type WorkerEvent } from './step.js';
import { judgeChallenger } from './succession.js';
import { advanceStop, giveUp, witness } from './worker-ending.js';
import { SILENT_MS, giveUpAt, isLeaderActive, isLed, waitFor, type Worker } from './worker-state.js';

export function startWorker(host: Host, now: number): [Worker, Effect[]] {
  const joinAt = now + joinPauseMs(host);
  const worker: Worker = {
    host,
    phase: { is: 'following' },
    knownLinks: new Set(),
    heardAt: now,
    former: [],
    joinAt,
    wakeAt: now,
  };
  return [worker, [{ type: 'say', text: `serving; ${host.identity.leader} runs the command` }]];
}

export function stepWorker(worker: Worker, event: WorkerEvent, now: number): Effect[] {
  if (worker.phase.is === 'exited') return [];
  const step = new Step(now);
  // A pod that was frozen has not been listening, so that time is no silence of the leader's.
  if (now > worker.wakeAt + HEARTBEAT_MS) worker.heardAt = now;
  onEvent(worker, event, step);
  const { challenger } = worker;
  if (challenger && !isLeaderActive(worker, now)) follow(worker, challenger.link, challenger.directive, step);
  const exit = advance(worker, event, step);
  report(worker, step);
  if (exit) {
    worker.phase = { is: 'exited' };
    step.emit({ type: 'exit', ...exit, history: exit.status === 0 ? emptyHistory() : worker.host.history });
  }
  worker.wakeAt = nextWake(worker, now);
  return step.effects;
}

function onEvent(worker: Worker, event: WorkerEvent, step: Step): void {
  const { host, phase } = worker;
  if (event.type === 'directive') {
    worker.address = event.address;
    if (!worker.knownLinks.has(event.link)) host.hasNews = phase.is !== 'done';
    worker.knownLinks.add(event.link);
    onDirective(worker, event.link, event.directive, step);
  } else if (event.type === 'link-closed') {
    worker.knownLinks.delete(event.link);
    if (worker.challenger?.link === event.link) worker.challenger = undefined;
    // A leader that was heard at its last heartbeat has been there until now.
    if (worker.link === event.link && step.now - worker.heardAt <= HEARTBEAT_MS + 1000) worker.heardAt = step.now;
    if (worker.link === event.link) worker.link = undefined;
  } else if (event.type === 'end-hold') {
    step.emit({ type: 'send-up', message: { type: 'end-hold' } });
  } else if (event.type === 'stop' && (phase.is === 'following' || phase.is === 'giving up')) {
    step.say('told to stop; waiting for the ranks to end');
    const killAt = step.now + host.settings.graceMs;
    worker.phase = { is: 'stopping', status: event.status, killAt, lingers: event.lingers };
    [host.hasNews, host.isStopping, host.awaits] = [true, true, undefined];
    pursue(host, { goal: 'warn', withhold: true, deadline: ranksDeadline(host, killAt) }, step);
  } else {
    if (event.type === 'work-ended' && phase.is === 'stopping') [phase.reached, host.hasNews] = [host.goal, true];
    onHostEvent(host, event, step);
  }
}

function onDirective(worker: Worker, link: number, directive: Directive, step: Step): void {
  const { host, phase, former } = worker;
  const current = host.directive;
  if (directive.leaderId === current?.leaderId) return hear(worker, link, directive, step);
  // A later `run` of the leader's container must not take this one, which is ending, for a host.
  if (phase.is === 'done' || phase.is === 'giving up') return;
  const starts = host.place.index === undefined ? undefined : host.history.starts;
  const choice = judgeChallenger({ current, isActive: isLeaderActive(worker, step.now), former, starts }, directive);
  if (choice === 'follow') return follow(worker, link, directive, step);
  if (choice === 'take over') worker.challenger = { link, directive, heardAt: step.now };
  const loser = choice === 'refuse' ? directive : choice === 'take over' && current;
  if (loser) step.emit({ type: 'send-up', message: { type: 'superseded', leaderId: loser.leaderId } });
}

function follow(worker: Worker, link: number, directive: Directive, step: Step): void {
  const { host } = worker;
  const { order, leaderId } = host.directive ?? {};
  if (leaderId !== undefined) worker.former.push(leaderId);
  witness(
    worker,
    order && 'reason' in order && order.reason === 'stop' ? 'stopped' : 'lost',
    host.identity.leader,
    step,
  );
  [host.directive, host.carriedOut, worker.challenger, worker.attempt] = [undefined, 0, undefined, undefined];
  hear(worker, link, directive, step);
}

function hear(worker: Worker, link: number, directive: Directive, step: Step): void {
  const { host, phase } = worker;
  const { order, serial, lost } = directive;
  const lastSerial = host.directive?.serial ?? 0;
  if (serial < lastSerial) return;
  [worker.link, worker.heardAt] = [link, step.now];
  if (phase.is === 'done' || phase.is === 'giving up') return;
  learnHistory(host, directive, step);
  if (lost.length > 0) step.emit({ type: 'end-logins', lost });
  if (serial === lastSerial) return;
  if (order.verb === 'work') worker.attempt = { number: order.size.attempt, began: order.began, beganAt: step.now };
  const news = phase.is === 'following' ? inWords(host, order) : undefined;
  if (news) step.say(news);
  obey(host, directive, phase.is === 'following', step);
  // A pod that is stopping answers these as its own shutdown gets there.
  if (phase.is === 'stopping' && 'reason' in order) host.carriedOut = 0;
  if (phase.is === 'following' && order.verb === 'done') {
    worker.phase = { is: 'done' };
    // A later `run` in this container starts from 0.
    setHistory(host, emptyHistory(), step);
  }
}

function inWords(host: Host, order: Order): string | undefined {
  const { leader } = host.identity;
  switch (order.verb) {
    case 'warn':
      return `${order.reason === 'stop' ? `${leader} is stopping` : 'the time limit is reached'}; sending the ranks SIGTERM`;
    case 'hold':
      return `the job is held; ${leader}'s log says until when`;
    case 'failed':
      return order.isTimeUp
        ? `the time is used up; staying for ${seconds(waitFor(host, order))}, so that no new leader starts the command again`
        : `the attempt has failed; waiting ${seconds(waitFor(host, order))} for a retry (jobssh.dev/wait-timeout)`;
    case 'done':
      return 'the command succeeded';
  }
  return undefined;
}

/** Gives the status and the cause, once it is time to exit. */
function advance(worker: Worker, event: WorkerEvent, step: Step): { status: number; cause?: string } | undefined {
  const { host, phase } = worker;
  if (phase.is === 'done') return isLed(worker, step.now) && event.type !== 'stop' ? undefined : { status: 0 };
  if (phase.is === 'giving up')
    return host.goal && step.now < phase.deadline ? undefined : { status: 1, cause: phase.cause };
  if (phase.is === 'stopping') return advanceStop(worker, phase, step);
  if (event.type === 'server-ended') return { status: 1, cause: SERVER_ENDED };
  if (event.type !== 'tick') return undefined;
  if (step.now >= giveUpAt(worker)) giveUp(worker, event.serverIsFrozen === true, step);
  else if (wantsToJoin(worker) && step.now >= worker.joinAt) {
    worker.joinAt = step.now + 2 * joinPauseMs(host);
    step.emit({ type: 'join' });
  }
  return undefined;
}

/** After a scale, the leader's hostfile lags by up to a minute. So a pod that it has not reached speaks up. */
function wantsToJoin({ host }: Worker): boolean {
  return !host.directive;
}

/** One pod's word is enough for a whole scale, so the others speak up later, and not all at once. */
function joinPauseMs({ place }: Host): number {
  return place.isLast ? 5000 : 20_000 + 50 * (place.index ?? 0);
}

function report({ host, phase, address }: Worker, step: Step): void {
  const message = takeReport(host, step.now);
  if (!message || phase.is === 'giving up') return;
  const stopping =
    phase.is === 'stopping'
      ? {
          graceMs: Math.max(0, phase.killAt - step.now),
          ranksHaveEnded: phase.reached !== undefined,
          lingers: phase.lingers,
        }
      : undefined;
  step.emit({ type: 'send-up', message: { ...message, address, stopping } });
}

function nextWake(worker: Worker, now: number): number {
  const { phase } = worker;
  if (phase.is === 'giving up') return phase.deadline;
  const silentAt = isLed(worker, now) ? worker.heardAt + SILENT_MS : Infinity;
  const deadline = phase.is === 'stopping' ? ranksDeadline(worker.host, phase.killAt) : Infinity;
  if (phase.is !== 'following') return Math.min(silentAt, deadline > now ? deadline : Infinity);
  return Math.min(silentAt, giveUpAt(worker), wantsToJoin(worker) ? worker.joinAt : Infinity);
}
