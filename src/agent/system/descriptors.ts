import { ERRNO, call, checked, ifPossible, tryCall } from './engine.js';

export const O_NONBLOCK = 0o4000;
export const O_CLOEXEC = 0o2000000;
export const POLL = { read: 1, write: 4 };
const [F_GETFL, F_SETFL, TCGETS] = [3, 4, 0x5401];

const opened = new Set<number>();

/** Notes a descriptor that the agent has opened, as opposed to those that it has inherited and passes on. */
export function own(fd: number): number {
  opened.add(fd);
  return fd;
}

export function close(fd: number): void {
  ifPossible(() => closeWritten(fd, 'close'));
}

/** A network file system may report a full disk only now. */
export function closeWritten(fd: number, path: string): void {
  opened.delete(fd);
  call(path, 'close', fd);
}

/** For the child of a fork that does not go on to another program. */
export function closeAllBut(kept: number[]): void {
  for (const fd of opened) if (!kept.includes(fd)) close(fd);
}

export function pipe(): [reading: number, writing: number] {
  const ends = new Int32Array(2);
  call('pipe', 'pipe2', ends, O_CLOEXEC);
  const [reading = -1, writing = -1] = ends;
  return [own(reading), own(writing)];
}

/** Only for a descriptor whose other holders, if any, do not mind. */
export function nonBlocking(fd: number): number {
  tryCall('fcntl', fd, F_SETFL, tryCall('fcntl', fd, F_GETFL) | O_NONBLOCK);
  return fd;
}

export function isTerminal(fd: number): boolean {
  return tryCall('ioctl', fd, TCGETS, new Uint8Array(128)) >= 0;
}

/** Waits until one of the descriptors is ready, for `timeoutMs` at most, and says which are. */
export function poll(wanted: { fd: number; events: number }[], timeoutMs: number): boolean[] {
  // A pollfd is the descriptor, and then the wanted and the seen events in 16 bits each.
  const table = new Int32Array(2 * wanted.length);
  wanted.forEach(({ fd, events }, index) => {
    table[2 * index] = fd;
    table[2 * index + 1] = events;
  });
  const ms = Math.max(0, Math.ceil(timeoutMs));
  const timeout = ms === Infinity ? 0 : new Uint32Array([ms / 1000, 0, (ms % 1000) * 1e6, 0]);
  call('poll', 'ppoll', table, wanted.length, timeout, 0, 0);
  return wanted.map((_, index) => (table[2 * index + 1] ?? 0) >> 16 !== 0);
}

/** It grows to a pipe's size once a read has filled it, which never happens in an idle worker. */
let scratch = new Uint8Array(4096);
const PIPE_BYTES = 65_536;

/** Gives no bytes at the end of the input, and undefined if none are there yet. */
export function readSome(fd: number, subject = 'read', most = Infinity): Uint8Array | undefined {
  const size = tryCall('read', fd, scratch, Math.min(most, scratch.length));
  if (size === -ERRNO.EAGAIN) return undefined;
  const bytes = scratch.slice(0, checked(size, subject));
  if (size === scratch.length && size < PIPE_BYTES) scratch = new Uint8Array(PIPE_BYTES);
  return bytes;
}

/** Gives the number of bytes that there was room for. */
export function writeSome(fd: number, bytes: Uint8Array, subject = 'write'): number {
  const size = tryCall('write', fd, bytes, bytes.length);
  return size === -ERRNO.EAGAIN ? 0 : checked(size, subject);
}

/** Blocks until all is written. */
export function writeAll(fd: number, bytes: Uint8Array, subject?: string): void {
  for (let rest = bytes; rest.length > 0;) {
    const size = writeSome(fd, rest, subject);
    if (size === 0) poll([{ fd, events: POLL.write }], Infinity);
    rest = rest.subarray(size);
  }
}
