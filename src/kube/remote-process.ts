import type { IncomingMessage } from 'node:http';
import { PassThrough, Writable } from 'node:stream';
import { text } from 'node:stream/consumers';
import type { V1Status } from '@kubernetes/client-node';
import { ApiError } from './errors.js';

/** The streams of an exec, in the order of their numbers in the WebSocket protocol. `error` carries the outcome. */
export const CHANNELS = ['stdin', 'stdout', 'stderr', 'error'] as const;

/** What a protocol does for an exec. */
export interface Transport {
  /** Sends input. `sent` is called when there is room for more. */
  send(chunk: Buffer, sent: () => void): void;
  endInput(): void;
  ping(): void;
  pause(): void;
  resume(): void;
  destroy(): void;
}

/** `code` is unset if the command did not run or its end was not seen. `failure` is unset only for success. */
export interface Outcome {
  code?: number;
  failure?: string;
}

/** Load balancers drop a connection that is silent for a minute or so. */
const PING_MS = 20_000;

/** A command that runs in a container. Its output must be read, or the command is held up. */
export class RemoteProcess {
  readonly stdin: Writable;
  readonly stdout = new PassThrough({ highWaterMark: 256 * 1024 });
  readonly stderr = new PassThrough();
  readonly outcome: Promise<Outcome>;
  private readonly error = new PassThrough();
  private readonly received = new Map<number, Buffer[]>();
  private readonly pinger: NodeJS.Timeout;

  constructor(private readonly transport: Transport) {
    this.stdin = new Writable({
      write: (chunk: Buffer, _encoding, done) => transport.send(chunk, () => done()),
      final: (done) => {
        transport.endInput();
        done();
      },
    });
    for (const output of [this.stdout, this.stderr, this.error]) output.on('drain', () => transport.resume());
    this.outcome = text(this.error).then(outcomeIn);
    // A ping to a server that has closed resets the connection, and output that is still unread would be lost.
    this.pinger = setInterval(
      () => this.stdout.writableNeedDrain || this.stderr.writableNeedDrain || transport.ping(),
      PING_MS,
    ).unref();
  }

  /** For the protocol: data has come on a channel. What comes in one turn of the event loop is passed on together. */
  receive(channel: number, data: Buffer): void {
    if (this.received.size === 0) setImmediate(() => this.passOn());
    if (!this.received.get(channel)?.push(data)) this.received.set(channel, [data]);
  }

  /** For the protocol: the connection has closed. */
  closed(): void {
    clearInterval(this.pinger);
    this.passOn();
    for (const output of [this.stdout, this.stderr, this.error]) output.end();
  }

  private passOn(): void {
    for (const [channel, pieces] of this.received) {
      const output = [undefined, this.stdout, this.stderr, this.error][channel];
      if (output?.writable && !output.write(Buffer.concat(pieces))) this.transport.pause();
    }
    this.received.clear();
  }

  /** Hangs up. The command sees the end of its input, and no signal. */
  disconnect(): void {
    this.transport.destroy();
  }
}

function statusIn(json: string): V1Status | undefined {
  try {
    return JSON.parse(json) as V1Status;
  } catch {
    return undefined;
  }
}

function outcomeIn(report: string): Outcome {
  const { status, message = 'the connection to the pod was lost', details } = statusIn(report) ?? {};
  if (status === 'Success') return { code: 0 };
  const code = details?.causes?.find(({ reason }) => reason === 'ExitCode')?.message;
  return code ? { code: Number(code), failure: `exit status ${code}` } : { failure: message };
}

/** Why the API server did not switch protocols. */
export async function refusalIn(response: IncomingMessage): Promise<ApiError> {
  const body = await text(response).catch(() => '');
  // What the kubelet refuses comes as plain text.
  return new ApiError(response.statusCode ?? 0, statusIn(body) ?? { message: body.trim() || undefined });
}
