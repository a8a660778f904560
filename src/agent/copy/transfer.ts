// What `spread` and `gather` share.
import { Failure, causeOf } from '../command-line.js';
import { currentDirectory } from '../pod.js';
import { findSsh, mendSsh, outputOf } from '../ssh.js';
import { ERRNO, hasErrno, ifPossible } from '../system/engine.js';
import { lstat, realPath } from '../system/files.js';
import { SIGNALS, now, onSignal } from '../system/loop.js';
import { environment, print } from '../system/self.js';
import type { Reader, Writer } from '../system/streams.js';
import type { Dialer } from '../tasks.js';
import { receive, send } from '../wire.js';
import { pack, type Directories } from './archive.js';
import { Draft } from './draft.js';
import type { Piece } from './pieces.js';

/** Why a host has not stored or sent a copy, in words. */
export interface Trouble {
  type: 'trouble';
  text: string;
}

const FAST_CIPHER = 'aes128-gcm@openssh.com';

/** The absolute form of a path, which need not exist here. */
export function absolute(given: string): string {
  const path = (given.startsWith('/') ? given : `${currentDirectory() ?? '.'}/${given}`)
    .replace(/\/+/g, '/')
    .replace(/\/$/, '');
  return /\/\.\.?$/.test(path) ? realPath(path) : path;
}

export function sourcePath(given: string): string {
  const path = absolute(given);
  if (given === '' || /^\/?$/.test(path)) throw new Failure('name a file, or a directory other than /.', 2);
  return path;
}

/** Says so if this host lacks the file. */
export function absence(host: string, path: string): string | undefined {
  return ifPossible(() => lstat(path)) ? undefined : `${host} has no ${path}.`;
}

/** Processors run AES-GCM several times as fast as ssh's default, so it goes first if the config allows it. */
export async function dialerFor(host: string, waitSeconds: number, isCaller: boolean): Promise<Dialer> {
  const ssh = isCaller ? await mendSsh() : findSsh();
  const { lines } = await outputOf([ssh.program, '-G', host], new Map(environment).set('JOBSSH_WAIT_SECONDS', '0'));
  const ciphers =
    lines
      .find((line) => /^ciphers /i.test(line))
      ?.split(/[ ,]/)
      .slice(1) ?? [];
  const fast = ciphers.includes(FAST_CIPHER) ? [`-c${[FAST_CIPHER, ...ciphers].join()}`] : [];
  return {
    ssh,
    options: ['-oServerAliveInterval=15', '-oServerAliveCountMax=8', ...fast],
    deadline: now() + waitSeconds * 1000,
    onError: (_, line) => print(2, `${line}\n`),
  };
}

/** Stops early if nobody reads any more. Throws if the source cannot be read. */
export async function sendCopy(output: Writer, path: string, directories?: Directories): Promise<void> {
  for (const piece of pack(path, { directories })) {
    if (output.isBroken) return;
    send(output, piece);
    await output.room();
  }
}

/** Gives false if the input ends before the copy is whole. */
export async function receiveCopy(
  input: Reader,
  { unpacker }: Draft,
  onTrouble?: (text: string) => void,
): Promise<boolean> {
  for (let piece; !unpacker.isWhole && (piece = await receive<Piece | Trouble>(input));) {
    if (piece.type === 'trouble') return (onTrouble?.(piece.text), false);
    unpacker.take(piece);
  }
  return unpacker.isWhole;
}

export function cannotRead(host: string, error: unknown): string {
  return `${host}: ${knownCause(error)}`;
}

export function cannotStore(host: string, what: string, error: unknown): string {
  const hasNoRoom = hasErrno(error, ERRNO.ENOSPC, ERRNO.EDQUOT);
  return hasNoRoom ? `${host} has no room for ${what}.` : `${host} could not store ${what}: ${knownCause(error)}`;
}

function knownCause(error: unknown): string {
  const cause = causeOf(error);
  if (cause === undefined) throw error;
  return cause;
}

/** A signal ends the work, and however that ends, no draft stays. */
export async function leavingNoDrafts(work: () => Promise<number>): Promise<number> {
  const interrupted = new Promise<number>((resolve) => {
    for (const signal of ['HUP', 'INT', 'TERM'] as const) onSignal(signal, () => resolve(128 + SIGNALS[signal]));
  });
  try {
    return await Promise.race([work(), interrupted]);
  } finally {
    for (const draft of Draft.all) draft.discard();
  }
}
