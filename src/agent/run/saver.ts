// Gets this pod's results to the store, or else keeps them for the command line.
import { say } from '../command-line.js';
import { downloadPath } from '../pod.js';
import type { Host } from '../policy/host.js';
import { needsLastCopy } from '../policy/results.js';
import { timeInWords, type CommonEvent } from '../policy/step.js';
import type { Handover, SaveTask, Trouble } from '../results/protocol.js';
import type { Ssh } from '../ssh.js';
import { RUN_FILES } from '../state-files.js';
import { STAY_MS } from '../store/protocol.js';
import { ifPossible } from '../system/engine.js';
import { replaceFile, unlink } from '../system/files.js';
import { inBackground, now, sleep } from '../system/loop.js';
import { environment } from '../system/self.js';
import { startTask, type StoreTask } from './store-task.js';

type OnTrouble = (trouble: Trouble) => void;

/** A store that is being replaced is back by then. */
const PASSING_MS = 60_000;
/** For `run`'s last words, before the kubelet kills it. */
const LAST_WORDS_MS = 1500;

export class Saver {
  /** The leader's log belongs to its results. */
  flushLog?: (onTrouble: OnTrouble) => Promise<void>;
  /** Set once the pod has been told to stop. */
  killAt?: number;
  private handover?: Handover;
  private until = Infinity;
  /** The copy that is under way. */
  private current?: { task: StoreTask; end(): void };
  private isReleased = false;

  constructor(
    private readonly ssh: Ssh,
    private readonly host: Host,
    private readonly tell: (event: CommonEvent) => void,
  ) {}

  handOver(copy: Omit<SaveTask, 'type' | 'isFinal'>): void {
    const saving = this.save({ ...copy, type: 'save', isFinal: true }, (why) => this.tell({ type: 'stuck', why }));
    inBackground(saving.then((isOver) => isOver && this.tell({ type: 'handed-over' })));
  }

  /** The command runs again, so there are no results yet. */
  resumeWork(): void {
    this.current?.task.kill();
    [this.current, this.handover, this.until, this.isReleased] = [undefined, undefined, Infinity, false];
    ifPossible(() => unlink(RUN_FILES.handover));
  }

  /** The command line has fetched them. */
  release(): void {
    this.isReleased = this.handover !== undefined;
    if (this.isReleased) this.current?.end();
  }

  noteWaiting(why: string | undefined): void {
    if (!this.handover) return;
    const until = this.until + this.host.identity.epochMs;
    this.handover.waiting = why === undefined ? undefined : { type: 'waiting', until, why };
    ifPossible(() => replaceFile(RUN_FILES.handover, JSON.stringify(this.handover)));
  }

  /** Returns once the store has what this pod leaves, or that cannot be waited for any longer. */
  async saveLast(hasSucceeded: boolean): Promise<void> {
    const { results, identity } = this.host;
    if (!results || this.isReleased || !needsLastCopy(results, hasSucceeded)) return;
    const [name, isFinal] = [environment.get('JOBSSH_DOWNLOAD'), hasSucceeded || results.state === 'saving'];
    let [isOver, trouble]: [boolean, Trouble | undefined] = [false, undefined];
    const onStuck = (why: string): void => {
      const until = timeInWords(this.until + identity.epochMs);
      if (this.killAt === undefined) say(`cannot hand over ${name}: ${why}. This pod stays with it until ${until}`);
    };
    const task = { type: 'save' as const, stop: results.stop, isPartial: results.isPartial, isFinal };
    this.flushLog = undefined;
    inBackground(this.save(task, onStuck, (latest) => (trouble = latest)).then(() => (isOver = true)));
    const isHopeless = (): boolean =>
      this.killAt === undefined ? now() >= this.until : now() >= this.killAt - LAST_WORDS_MS || !!trouble?.lacksRoom;
    while (!isOver && !isHopeless()) await sleep(trouble ? 500 : 20);
    const { text = 'the copy took too long', isFinal: hasGivenUp = false } = (trouble as Trouble | undefined) ?? {};
    if (!isOver || hasGivenUp) say(`the store has no new copy of this pod's ${name}: ${text}`);
    this.current?.task.kill();
  }

  /** Gives false if another copy has taken this one's place. */
  private async save(copy: SaveTask, onStuck: (why: string) => void, onTrouble?: OnTrouble): Promise<boolean> {
    this.current?.task.kill();
    const { stop, isPartial } = copy;
    this.until = Math.min(this.until, now() + STAY_MS);
    // What a pod leaves as it is replaced is no result yet.
    if (copy.isFinal || this.killAt === undefined) this.handover ??= { stop, isPartial, path: downloadPath() ?? '' };
    this.noteWaiting(this.handover?.waiting?.why);
    const [task, stuckAt] = [startTask(this.ssh, copy), now() + Math.min(PASSING_MS, this.host.settings.waitMs)];
    let isStuck = false;
    const hear: OnTrouble = (trouble) => {
      onTrouble?.(trouble);
      if (isStuck || this.current?.task !== task || !(trouble.lacksRoom || now() >= stuckAt)) return;
      isStuck = true;
      this.noteWaiting(trouble.text);
      onStuck(trouble.text);
    };
    await new Promise<void>((end) => {
      this.current = { task, end };
      inBackground(Promise.all([this.follow(task, hear), this.flushLog?.(hear)]).then(() => end()));
    });
    task.kill();
    if (this.current?.task !== task) return false;
    if (isStuck && this.host.identity.host !== this.host.identity.leader) this.noteWaiting(undefined);
    return true;
  }

  /** A child that is killed, as for memory, has stored nothing, and then only the command line can help. */
  private async follow(task: StoreTask, hear: OnTrouble): Promise<void> {
    for (let news; (news = await task.next());) {
      if (news.type === 'trouble') hear(news);
      if (news.type === 'stored' || (news.type === 'trouble' && news.isFinal)) return;
    }
    hear({ type: 'trouble', text: 'the copy was killed', lacksRoom: true });
    await new Promise(() => undefined);
  }
}
