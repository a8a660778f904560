// What the leader's phases have in common.
import { countTime } from './leader-orders.js';
import type { Leader, Phase } from './leader-state.js';
import { isLinked, type Member } from './roster.js';
import type { Step } from './step.js';

const REMIND_EVERY_MS = 30_000;
/** The hosts behind one that has just ended have a new link by then. */
const RELINK_MS = 2500;

export function enter(leader: Leader, phase: Phase, step: Step): void {
  [leader.phase, leader.phaseBeganAt, leader.remindAt] = [phase, step.now, -Infinity];
}

/** Says what a phase waits for, once it has lasted `firstMs`, and then now and again. */
export function remind(leader: Leader, firstMs: number, step: Step, text: () => string): void {
  if (step.now < Math.max(leader.phaseBeganAt + firstMs, leader.remindAt)) return;
  leader.remindAt = step.now + REMIND_EVERY_MS;
  step.say(text());
}

/** Whether all pods that are in reach have carried out the order. */
export function haveLinkedAnswered({ roster }: Leader, isTick: boolean, step: Step): boolean {
  const { pending, lastDownAt, saving } = roster;
  const hasLeft = ({ stopping, instance = '' }: Member): boolean => stopping !== undefined && !saving.has(instance);
  const mayAnswer = (member: Member): boolean =>
    isLinked(member) || (step.now < lastDownAt + RELINK_MS && !hasLeft(member));
  return pending.size === 0 || (isTick && ![...pending].some(mayAnswer));
}

export function stopCounting(leader: Leader, step: Step): void {
  countTime(leader, step);
  leader.countedUntil = undefined;
}
