/** Returns the milliseconds after which the key needs another look, if it does. A throw means retry with back-off. */
export type Handler = (key: string) => Promise<number | undefined>;

const FIRST_DELAY_MS = 50;
/** Pods are waiting, so the back-off stops growing early. */
const MAX_DELAY_MS = 10_000;
const MAX_TIMER_MS = 86_400_000;

/** A work queue of keys: one entry a key, one worker a key, and a back-off that grows for each key alone. */
export class WorkQueue {
  private readonly urgent = new Set<string>();
  private readonly background = new Set<string>();
  private readonly active = new Map<string, Promise<void>>();
  /** Keys that were added while a worker had them. */
  private readonly again = new Set<string>();
  private readonly timers = new Map<string, NodeJS.Timeout>();
  private readonly failures = new Map<string, number>();
  private running = false;
  private scheduled = false;

  constructor(
    private readonly handle: Handler,
    private readonly workers: number,
  ) {}

  get depth(): number {
    return this.urgent.size + this.background.size;
  }

  /** A paused queue takes nothing: whoever starts it adds every key. Background keys wait for the others. */
  add(key: string, background = false): void {
    if (!this.running) return;
    if (this.active.has(key)) this.again.add(key);
    else if (!background) {
      this.background.delete(key);
      this.urgent.add(key);
    } else if (!this.urgent.has(key)) this.background.add(key);
    this.schedule();
  }

  start(): void {
    this.running = true;
  }

  /** Drops what is queued, and resolves when the workers have finished what they hold. */
  async pause(): Promise<void> {
    this.running = false;
    this.timers.forEach((timer) => clearTimeout(timer));
    for (const each of [this.urgent, this.background, this.again, this.timers, this.failures]) each.clear();
    await Promise.all(this.active.values());
  }

  /** Through the event loop, so that thousands of keys that need no I/O cannot hold up an admission. */
  private schedule(): void {
    if (this.scheduled) return;
    this.scheduled = true;
    setImmediate(() => {
      this.scheduled = false;
      // Background work leaves half of the workers free for new jobs.
      this.take(this.urgent, this.workers);
      this.take(this.background, this.workers / 2);
    });
  }

  private take(keys: Set<string>, limit: number): void {
    for (const key of keys) {
      if (this.active.size >= limit) return;
      keys.delete(key);
      this.active.set(key, this.process(key));
    }
  }

  private async process(key: string): Promise<void> {
    clearTimeout(this.timers.get(key));
    this.timers.delete(key);
    let delay: number | undefined;
    try {
      delay = await Promise.resolve(key).then(this.handle);
      this.failures.delete(key);
    } catch {
      const failures = this.failures.get(key) ?? 0;
      this.failures.set(key, failures + 1);
      delay = Math.min(FIRST_DELAY_MS * 2 ** failures, MAX_DELAY_MS);
    }
    this.active.delete(key);
    if (this.again.delete(key)) this.add(key);
    else if (delay !== undefined && this.running) {
      const timer = setTimeout(() => this.add(key, true), Math.min(delay, MAX_TIMER_MS));
      this.timers.set(key, timer);
    }
    this.schedule();
  }
}
