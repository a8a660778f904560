// Carries out a shutdown on real processes.
import { STATE_DIR } from '../ssh/paths.js';
import { keyOf, type Process } from './policy/processes.js';
import { SHUTDOWN_START, stepShutdown, type Goal, type Shutdown, type Signalling } from './policy/shutdown.js';
import { sendSignal } from './system/children.js';
import { ERRNO, hasErrno, ifPossible } from './system/engine.js';
import { unlink, writeFile } from './system/files.js';
import { after, now, type Cancel } from './system/loop.js';

export interface Wish {
  goal: Goal;
  deadline?: number;
  /** Called just before the ranks get their SIGTERM. */
  beforeRanks?(underDaemons: Process[], work: Process[]): void;
  onReached(): void;
}

const LOOK_EVERY_MS = 100;

export class Terminator {
  private state?: Shutdown;
  private cancel?: Cancel;
  /** The files that say which processes have had their SIGTERM, since `run` and `each` may both be ending them. */
  private readonly marks = new Set<string>();

  constructor(private readonly findWork: () => Process[]) {}

  get hasBegun(): boolean {
    return this.state !== undefined;
  }

  /** Takes the place of an earlier wish, and goes on from where that one has got. */
  pursue(wish: Wish): void {
    this.cancel?.();
    for (;;) {
      const work = this.findWork();
      const { state, signals, next, underDaemons } = stepShutdown(
        this.state ?? SHUTDOWN_START,
        work,
        wish.goal,
        now(),
        wish.deadline,
      );
      this.state = state;
      if (underDaemons) wish.beforeRanks?.(underDaemons, work);
      signals.forEach((each) => this.send(each));
      if (next === 'soon') return void (this.cancel = after(LOOK_EVERY_MS, () => this.pursue(wish)));
      if (next === 'reached') break;
    }
    if (this.state.phase === 'sweeping') this.forget();
    wish.onReached();
  }

  private send({ signal, process }: Signalling): void {
    if (signal !== 'TERM' || this.isFirstToMark(`${STATE_DIR}/warned-${keyOf(process)}`))
      sendSignal(process.pid, signal);
  }

  private isFirstToMark(file: string): boolean {
    if (this.marks.has(file)) return false;
    this.marks.add(file);
    try {
      writeFile(file, '', 'create');
    } catch (error) {
      return !hasErrno(error, ERRNO.EEXIST);
    }
    return true;
  }

  private forget(): void {
    for (const file of this.marks) ifPossible(() => unlink(file));
    this.marks.clear();
    this.state = undefined;
  }
}
