import { close, closeAllBut, pipe, readSome, writeAll } from './descriptors.js';
import { ERRNO, SystemError, call, checked, encode, engine, ifPossible, tryCall } from './engine.js';
import { open } from './files.js';
import { SIGNALS, exit, onSignal, type Signal } from './loop.js';
import { becomeSubreaper, type Environment } from './self.js';
import { Reader } from './streams.js';

export interface Launch {
  /** The program is looked for on the PATH of `environment`. */
  words: string[];
  environment: Environment;
  /** The descriptors that become its 0, 1 and 2. `null` stands for /dev/null. */
  stdio: [number | null, number | null, number | null];
  /** It starts there, if this host has that directory. */
  directory?: string;
  /** Out of reach of the signals that a terminal or an init sends to our whole process group. */
  newSession?: boolean;
  subreaper?: boolean;
  /** It is killed when this process ends, however that does. */
  diesWithUs?: boolean;
}

export interface Child {
  pid: number;
  /** As a shell gives it: 128 and the number, for a signal. */
  status: Promise<number>;
}

const [WNOHANG, PR_SET_PDEATHSIG] = [1, 1];
const KILLED = 128 + SIGNALS.KILL;
const awaited = new Map<number, (status: number) => void>();

// This reaps every child, so also the orphans that come to process 1.
onSignal('CHLD', () => {
  for (let ended; (ended = reap(WNOHANG));) {
    awaited.get(ended.pid)?.(ended.status);
    awaited.delete(ended.pid);
  }
});

function reap(options: number): { pid: number; status: number } | undefined {
  const result = new Int32Array(1);
  const pid = tryCall('wait4', -1, result, options, 0);
  const [word = 0] = result;
  return pid > 0 ? { pid, status: word & 0x7f ? 128 + (word & 0x7f) : word >> 8 } : undefined;
}

export function sendSignal(pid: number, signal: Signal): void {
  tryCall('kill', pid, SIGNALS[signal]);
}

/** False once it has been reaped, when its number may be another's. */
export function isRunning({ pid }: Child): boolean {
  return awaited.has(pid);
}

/** Throws a SystemError if the program cannot be started. */
export function spawn(launch: Launch): Child {
  const pid = start(launch);
  return { pid, status: new Promise((resolve) => awaited.set(pid, resolve)) };
}

function start(launch: Launch): number {
  const [reading, writing] = pipe();
  const pid = engine.fork();
  if (pid === 0) {
    try {
      become(launch);
    } catch (error) {
      if (error instanceof SystemError) tryCall('write', writing, new Uint8Array([error.errno]), 1);
    } finally {
      exit(127);
    }
  }
  close(writing);
  // The pipe closes with no word once the program has taken the child's place.
  const [errno = 0] = readSome(reading) ?? [];
  close(reading);
  return checked(errno > 0 ? -errno : pid, launch.words[0] ?? '');
}

function become({ words, environment, stdio, directory, newSession, subreaper, diesWithUs }: Launch): void {
  stdio.forEach((fd, target) => {
    if (fd !== target) call('dup', 'dup3', fd ?? open('/dev/null', target === 0 ? 'read' : 'write'), target, 0);
  });
  if (newSession) tryCall('setsid');
  if (subreaper) becomeSubreaper();
  if (diesWithUs) tryCall('prctl', PR_SET_PDEATHSIG, SIGNALS.KILL);
  if (directory !== undefined && tryCall('chdir', directory) === 0) environment.set('PWD', directory);
  const pairs = [...environment].map(([name, value]) => `${name}=${value}`);
  checked(engine.exec(words, pairs), 'exec');
}

/**
 * Starts a program below a keeper: a subreaper that stays for as long as anything that descends from the program does.
 * Process 1 cannot play that part, since it also gets the orphans of `kubectl exec`.
 */
export async function spawnKept(launch: Launch, onKeeper: (keeper: Child) => void): Promise<Child> {
  const [reading, writing] = pipe();
  const keeper = engine.fork();
  if (keeper === 0) keep(launch, writing);
  close(writing);
  const news = new Reader(reading);
  if (keeper > 0) onKeeper({ pid: keeper, status: new Promise((resolve) => awaited.set(keeper, resolve)) });
  const pid = Number((await news.line()) ?? Math.min(keeper, -1));
  if (pid < 0) news.close();
  checked(pid, launch.words[0] ?? '');
  const status = news.line().then((line) => (news.close(), Number(line ?? KILLED)));
  return { pid, status };
}

/** Writes the program's pid or negative errno, and then its status. */
function keep(launch: Launch, news: number): never {
  const tell = (number: number): void => ifPossible(() => writeAll(news, encode(`${number}\n`)));
  try {
    closeAllBut([news, ...launch.stdio.filter((fd) => fd !== null)]);
    becomeSubreaper();
    const pid = start(launch);
    closeAllBut([news]);
    tell(pid);
    for (let ended; (ended = reap(0));) if (ended.pid === pid) tell(ended.status);
  } catch (error) {
    if (error instanceof SystemError) tell(-error.errno);
  }
  exit(0);
}

/** As a shell gives it. */
export function statusOfFailedStart({ errno }: SystemError): number {
  return errno === ERRNO.ENOENT ? 127 : 126;
}
