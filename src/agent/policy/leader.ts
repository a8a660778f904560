// `run` in the leader's pod: one loop over named phases.
import { onHostEvent, type Host } from './host.js';
import { advanceAttempt, gather } from './leader-attempt.js';
import { advanceEnding, beginStop } from './leader-ending.js';
import {
  checkSilence,
  countTime,
  endHold,
  followLayout,
  hearOwnHost,
  noteLoss,
  onMessage,
  sendDirective,
} from './leader-orders.js';
import type { Command, Leader } from './leader-state.js';
import { join, newRoster } from './roster.js';
import { SERVER_ENDED, Step, type Effect, type Layout, type LeaderEvent } from './step.js';

const TICK_MS = 1000;

export function startLeader(host: Host, command: Command, layout: Layout, now: number): [Leader, Effect[]] {
  const leader: Leader = {
    host,
    command,
    roster: newRoster(host.identity.host, layout),
    phase: { is: 'gather', grace: 'pod' },
    phaseBeganAt: now,
    remindAt: Infinity,
    serial: 0,
    isNew: true,
    retried: 0,
    child: { id: 0 },
    hasReachedSelf: host.place.index === undefined,
    noticed: new Set(),
    heartbeatAt: now,
    wakeAt: now,
  };
  const step = new Step(now);
  followLayout(leader, step);
  gather(leader, 'pod', step);
  return [leader, step.effects];
}

export function stepLeader(leader: Leader, event: LeaderEvent, now: number): Effect[] {
  if (leader.phase.is === 'exited') return [];
  const step = new Step(now);
  const { host } = leader;
  // The other pods have given up on a leader that was frozen for that long, so the trouble began here.
  if (now - leader.wakeAt >= host.settings.waitMs && leader.roster.members.size > 1)
    noteLoss(leader, host.identity.host, { cause: 'silent', host: host.identity.host }, step);
  onEvent(leader, event, step);
  hearOwnHost(leader, step);
  // Only a tick pays for a look at every pod.
  const tick = event.type === 'tick' ? event : undefined;
  if (tick) {
    countTime(leader, step);
    checkSilence(leader, step);
  }
  for (let phase, look = tick; phase !== leader.phase; look ??= { type: 'tick' }) {
    phase = leader.phase;
    if (!beginStop(leader, step) && !advanceAttempt(leader, look, step))
      advanceEnding(leader, look !== undefined, step);
  }
  if (tick && now >= leader.heartbeatAt && leader.order) sendDirective(leader, leader.order, step);
  leader.wakeAt = Math.min(tick ? now + TICK_MS : leader.wakeAt, leader.heartbeatAt);
  return step.effects;
}

function onEvent(leader: Leader, event: LeaderEvent, step: Step): void {
  const { host, roster, attempt } = leader;
  switch (event.type) {
    case 'message':
      return onMessage(leader, event.message, step);
    case 'layout':
      roster.wanted = event.layout;
      return;
    case 'join':
      return join(roster, event);
    case 'reached-self':
      leader.hasReachedSelf = true;
      return;
    case 'hosts-fetching':
      if (leader.phase.is === 'gather') leader.phase.fetchingAt = step.now;
      return;
    case 'child-ended':
      if (event.child === leader.child.id) leader.child.status = event.status;
      return;
    case 'blame':
      if (attempt) attempt.blame = { ...event.blame, at: step.now };
      return;
    case 'end-hold':
      return endHold(leader);
    case 'stop': {
      const killAt = leader.stop?.killAt ?? step.now + host.settings.graceMs;
      leader.stop = {
        ...leader.stop,
        status: event.status,
        why: 'told to stop',
        verdict: 'stopped',
        killAt,
        lingers: event.lingers,
      };
      return;
    }
    case 'server-ended':
      leader.stop ??= { status: 1, why: "this pod's sshd has ended", verdict: SERVER_ENDED };
      return;
    default:
      onHostEvent(host, event, step);
  }
}
