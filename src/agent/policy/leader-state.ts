// The leader's state.
import type { Grace, Order } from '../protocol.js';
import type { Resumption } from './copies.js';
import type { Host } from './host.js';
import type { Roster } from './roster.js';
import type { Attempt, Verdict } from './verdict.js';

/** How `run` is to end. */
export interface Ending {
  status: number;
  text: string;
  /** What follows `text` in this pod's log. */
  sequel?: string;
  diagnose?: string;
}

/** docs/agent.md has their table. */
export type Phase =
  /** The wait does not run out while hosts get their files, as they did at `fetchingAt`. */
  | { is: 'gather'; grace: Grace; resumption?: Resumption; fetchingAt?: number }
  | { is: 'run' | 'survey' | 'dismiss' | 'exited' }
  /** `verdict` is unset after a success. `stuck` says why the first host that cannot hand its results over cannot. */
  | { is: 'handover'; verdict?: Verdict; stuck?: string; hasSaid?: boolean }
  | { is: 'hold'; verdict: Verdict; until: number }
  | { is: 'warn' | 'release' | 'clear'; reason: 'stop' | 'time-limit'; deadline: number }
  | { is: 'fail'; ending: Ending; deadline: number };

/** Why the leader must stop. */
export interface Stop {
  status: number;
  why: string;
  verdict: string;
  /** Set if the kubelet will see to its end. */
  killAt?: number;
  lingers?: boolean;
  isSuperseded?: boolean;
  /** A host that had stopped answering by then. */
  silent?: string;
}

export interface Command {
  /** Its name, fit for a message. */
  program: string;
  /** Intel MPI's launcher exits with 0 when it loses a host whose ranks the others do not wait for. */
  hidesLosses: boolean;
  /** What `jobssh submit` downloads. Only a job that has one hands results over. */
  download?: string;
}

export interface Leader {
  readonly host: Host;
  readonly command: Command;
  readonly roster: Roster;
  phase: Phase;
  phaseBeganAt: number;
  /** When it next says whom it waits for. */
  remindAt: number;
  serial: number;
  order?: Order;
  /** The one that runs, or has yet to be judged. */
  attempt?: Attempt;
  /** The last one that was judged. */
  judged?: Attempt;
  /** While the command runs: up to when its time is in the history. */
  countedUntil?: number;
  /** It has started no attempt. */
  isNew: boolean;
  retried: number;
  /** The child whose end it waits for, and that child's status. */
  child: { id: number; status?: number };
  /** A login to this pod by its name has worked, as the other hosts' will have to. */
  hasReachedSelf: boolean;
  stop?: Stop;
  readonly noticed: Set<string>;
  heartbeatAt: number;
  /** When it next needs a tick. */
  wakeAt: number;
}
