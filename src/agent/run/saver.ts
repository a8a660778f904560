// Gets this pod's results to the store, or else keeps them for the command line.
import { say } from '../command-line.js';
import { downloadPath } from '../pod.js';
import type { Host } from '../policy/host.js';
import { needsLastCopy, originOf } from '../policy/results.js';
import { timeInWords, type CommonEvent } from '../policy/step.js';
import type { Origin } from '../protocol.js';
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
  private current?: { task: StoreTask; isStored: boolean; end(): void };
  private trouble?: Trouble;
  private isReleased = false;

  constructor(
    private readonly ssh: Ssh,
    private readonly host: Host,
    private readonly tell: (event: CommonEvent) => void,
  ) {}

  handOver(origin: Origin): void {
    const saving = this.save({ origin, isFinal: true }, (why) => this.tell({ type: 'stuck', why }));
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
    const [name, origin] = [environment.get('JOBSSH_DOWNLOAD'), originOf(results)];
    const onStuck = (why: string): void => {
      const until = timeInWords(this.until + identity.epochMs);
      if (this.killAt === undefined) say(`cannot hand over ${name}: ${why}. This pod stays with it until ${until}`);
    };
    // The log is sent after `run`'s last line.
    this.flushLog = undefined;
    // A final copy that is under way may be nearly done.
    const isFinal = hasSucceeded || results.state === 'saving';
    if (!isFinal || !this.current || this.trouble) inBackground(this.save({ origin, isFinal }, onStuck));
    while (this.current && !this.current.isStored && !this.isHopeless()) await sleep(this.trouble ? 500 : 20);
    const why = this.current?.isStored === false ? (this.trouble?.text ?? 'the copy took too long') : undefined;
    if (why) say(`the store has no new copy of this pod's ${name}: ${why}`);
    this.current?.task.kill();
  }

  private isHopeless(): boolean {
    const { killAt, until, trouble } = this;
    return killAt === undefined ? now() >= until : now() >= killAt - LAST_WORDS_MS || trouble?.willLast === true;
  }

  /** Gives false if another copy has taken this one's place. */
  private async save(copy: Omit<SaveTask, 'type'>, onStuck: (why: string) => void): Promise<boolean> {
    const { identity, settings } = this.host;
    this.current?.task.kill();
    [this.until, this.trouble] = [Math.min(this.until, now() + STAY_MS), undefined];
    // What a pod leaves as it is replaced is no result yet.
    if (this.killAt === undefined) this.handover ??= { origin: copy.origin, path: downloadPath() ?? '' };
    this.noteWaiting(this.handover?.waiting?.why);
    const task = startTask(this.ssh, { ...copy, type: 'save' });
    const stuckAt = now() + Math.min(PASSING_MS, settings.waitMs);
    let isStuck = false;
    const hear: OnTrouble = (trouble) => {
      if (this.current?.task !== task) return;
      this.trouble = trouble;
      if (isStuck || !(trouble.willLast || now() >= stuckAt)) return;
      isStuck = true;
      this.noteWaiting(trouble.text);
      onStuck(trouble.text);
    };
    await new Promise<void>((end) => {
      const [current, flushing] = [{ task, isStored: false, end }, this.flushLog?.(hear)];
      this.current = current;
      inBackground(
        this.follow(task, hear).then(async (isStored) => (current.isStored = isStored) && end(await flushing)),
      );
    });
    task.kill();
    if (this.current?.task !== task) return false;
    this.current = undefined;
    // The leader's note is of all pods.
    if (identity.host !== identity.leader) this.noteWaiting(undefined);
    return true;
  }

  /** Gives false if the child has failed or been killed, after which only the command line can help. */
  private async follow(task: StoreTask, hear: OnTrouble): Promise<boolean> {
    let news;
    while ((news = await task.next()) && news.type === 'trouble') hear(news);
    if (news?.type === 'stored' || news?.type === 'needless') return true;
    hear({ type: 'trouble', text: news?.type === 'failed' ? news.text : 'the copy was killed', willLast: true });
    return false;
  }
}
