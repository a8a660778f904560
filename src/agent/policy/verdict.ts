// From the command's status and the hosts' news to the cause of a failure. It names a host only where it knows one.
import type { Blame, Facts } from '../protocol.js';
import type { Cause } from '../records.js';
import { seconds } from './step.js';

export interface Loss {
  cause: 'stopped' | 'lost' | 'silent';
  /** Unset if all other hosts fell silent at once, which points at none of them. */
  host?: string;
}

/** One start of the command, and what the leader has learnt of it. Moments are by the leader's clock. */
export interface Attempt {
  number: number;
  beganAt: number;
  endedAt?: number;
  program: string;
  status?: number;
  /** The stall-timeout that it ran into. */
  stalledMs?: number;
  /** By the name of the host. The first is where the trouble began. */
  losses: Map<string, Loss>;
  /** The command's 0 may hide a rank that did not finish. */
  mayHideLoss: boolean;
  blame?: Blame & { at: number };
  facts: Map<string, Facts & { at: number }>;
  /** Some host cannot tell of its logins. */
  hasBlindSpot: boolean;
}

export interface Verdict {
  cause: Cause;
  host?: string;
  text: string;
}

/** A host whose rank is known to have failed. */
interface Suspect {
  host: string;
  status: number;
  at: number;
}

/** The status after a stall and at the time limit, as timeout(1) gives it. */
export const TIMED_OUT = 124;
/** The statuses by which shells, MPICH and Python's launchers pass on a SIGKILL. */
const KILLED = [137, 9, 247];
/** A host looks at its counter once a heartbeat, and a launcher takes a moment to end. */
const MEMORY_KILL_MS = 15_000;
/** A script that ends later than this after `each` has gone on to something else. */
const BLAME_MS = 2000;

export function newAttempt(number: number, program: string, mayHideLoss: boolean, now: number): Attempt {
  return { number, beganAt: now, program, losses: new Map(), mayHideLoss, facts: new Map(), hasBlindSpot: false };
}

export function hasSucceeded({ status, losses, mayHideLoss }: Attempt): boolean {
  return status === 0 && (losses.size === 0 || !mayHideLoss);
}

export function lossInWords({ cause, host }: Loss): string {
  if (host === undefined) return 'all other hosts stopped answering';
  return `${host} ${cause === 'stopped' ? 'was told to stop' : 'was lost'}`;
}

/** `onlyHost` is set in a job that has no other pod. */
export function findCause(attempt: Attempt, onlyHost: string | undefined): Verdict {
  const text = failureInWords(attempt);
  const [loss] = attempt.losses.values();
  if (loss) return { ...loss, text: `${lossInWords(loss)}, and ${text}` };
  const suspects = suspectsIn(attempt, onlyHost);
  const starved = starvedHost(attempt, suspects);
  if (starved) return { cause: 'memory', host: starved, text: `${starved} ran out of memory, and ${text}` };
  if (attempt.stalledMs !== undefined) return { cause: 'stalled', text };
  const host = suspects.length === 1 ? suspects[0]?.host : undefined;
  return { cause: 'failed', host, text: host && !onlyHost ? `${text}, which began on ${host}` : text };
}

function failureInWords({ program, status, stalledMs }: Attempt): string {
  if (stalledMs !== undefined)
    return `${program} stalled: it printed nothing for ${seconds(stalledMs)} (jobssh.dev/stall-timeout)`;
  return status === 0 ? `${program} ended before its ranks had finished` : `${program} failed with status ${status}`;
}

/** `each` says where it failed. Where every rank is a login, so do the logins. An MPI daemon's status says nothing. */
function suspectsIn(attempt: Attempt, onlyHost: string | undefined): Suspect[] {
  const { blame, status = 0, endedAt = 0, program, facts, hasBlindSpot } = attempt;
  if (blame?.status === status && endedAt - blame.at <= BLAME_MS)
    return blame.hosts.map((each) => ({ ...each, at: blame.at - blame.agoMs }));
  if (onlyHost) return [{ host: onlyHost, status, at: endedAt }];
  if (hasBlindSpot || !/(^|\/)(ssh|pdsh|deepspeed)$/.test(program)) return [];
  const logins = [...facts].flatMap(([host, { login, at }]) =>
    login ? { host, status: login.status, at: at - login.agoMs } : [],
  );
  return logins.some((login) => login.status === status) ? logins : [];
}

/** A job can survive a kill for memory, so one is the cause only if it fits the failure in time and place. */
function starvedHost({ facts, status = 0, endedAt = 0, stalledMs }: Attempt, suspects: Suspect[]): string | undefined {
  const kills = [...facts]
    .flatMap(([host, { memoryKillMs, at }]) => (memoryKillMs === undefined ? [] : { host, at: at - memoryKillMs }))
    .sort((a, b) => a.at - b.at);
  const fits = ({ host, at }: { host: string; at: number }): boolean => {
    // The ranks that wait for a killed one print nothing from then on.
    if (stalledMs !== undefined) return Math.abs(endedAt - stalledMs - at) <= MEMORY_KILL_MS;
    if (suspects.length === 0) return KILLED.includes(status) && endedAt - at <= MEMORY_KILL_MS;
    const suspect = suspects.find((each) => each.host === host);
    return suspect !== undefined && Math.abs(suspect.at - at) <= MEMORY_KILL_MS;
  };
  return kills.findLast(fits)?.host;
}
