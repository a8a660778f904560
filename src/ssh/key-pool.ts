import { availableParallelism } from 'node:os';
import { generateKey, type KeyPair, type KeyType } from './keys.js';

interface Waiter {
  type: KeyType;
  resolve: (pair: KeyPair) => void;
  reject: (error: unknown) => void;
}

/** Refilling waits this long after the last request, so that it takes no CPU from a burst that the pool can cover. */
const QUIET_MS = 200;

/**
 * Hands out keys, each one once. RSA keys are slow to make, so some of one type are made ahead. They exist only in
 * this process's memory.
 */
export class KeyPool {
  private readonly ready: KeyPair[] = [];
  private readonly waiters: Waiter[] = [];
  private target = 0;
  private running = 0;
  private quietTimer?: NodeJS.Timeout;
  // Two of libuv's threads stay free for DNS and files.
  private readonly threads = Math.max(
    1,
    Math.min(availableParallelism(), Number(process.env.UV_THREADPOOL_SIZE ?? 4) - 2),
  );

  constructor(
    private readonly pooledType: KeyType,
    private readonly generate: (type: KeyType) => Promise<KeyPair> = generateKey,
  ) {}

  get size(): number {
    return this.ready.length;
  }

  /** Sets how many keys are kept ready. */
  resize(target: number): void {
    this.target = isSlow(this.pooledType) ? target : 0;
    this.work();
  }

  /** An urgent request, one that an admission waits for, goes before the others. */
  take(type: KeyType, urgent = false): Promise<KeyPair> {
    if (!isSlow(type)) return this.generate(type);
    clearTimeout(this.quietTimer);
    this.quietTimer = setTimeout(() => {
      this.quietTimer = undefined;
      this.work();
    }, QUIET_MS).unref();
    const pair = type === this.pooledType ? this.ready.pop() : undefined;
    if (pair) return Promise.resolve(pair);
    return new Promise((resolve, reject) => {
      this.waiters[urgent ? 'unshift' : 'push']({ type, resolve, reject });
      this.work();
    });
  }

  private work(): void {
    while (this.running < this.threads) {
      const waiter = this.waiters.shift() ?? this.refill();
      if (!waiter) return;
      this.running++;
      void this.generate(waiter.type)
        .then(waiter.resolve, waiter.reject)
        .finally(() => {
          this.running--;
          this.work();
        });
    }
  }

  /** Refilling uses one thread, and only while nothing else is asked for. */
  private refill(): Waiter | undefined {
    if (this.running > 0 || this.quietTimer || this.ready.length >= this.target) return undefined;
    // After a failure, keys are made on demand, where the error reaches someone who reports it.
    return { type: this.pooledType, resolve: (pair) => this.ready.push(pair), reject: () => (this.target = 0) };
  }
}

function isSlow(type: KeyType): boolean {
  return type.startsWith('rsa');
}
