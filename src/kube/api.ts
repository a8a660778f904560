import type { IncomingMessage } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import type { KubeConfig, V1Status } from '@kubernetes/client-node';
import { Connection } from './connection.js';
import { ApiError, ConnectionError, hasCode } from './errors.js';
import type { KubeObject, List } from './resources.js';

export type Query = Record<string, string | number | undefined>;

export interface Options {
  query?: Query;
  body?: unknown;
  contentType?: string;
  /** Ask for metadata alone: of a list's items, or of the object that a POST made. */
  metadataOnly?: boolean;
  timeoutMs?: number;
}

export interface WatchEvent<Item> {
  type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK' | 'ERROR';
  object: Item;
}

const TIMEOUT_MS = 10_000;
const METADATA = 'application/json;g=meta.k8s.io;v=v1;as=PartialObjectMetadata';

/** The API calls that jobssh makes. Each has a time-out, and a 429 pauses them for as long as the server asks. */
export class Api {
  private readonly connection: Connection;
  private pausedUntil = 0;
  /** Called for each answer, or with code 0 for none. */
  onResult: (method: string, code: number) => void = () => undefined;

  constructor(config: KubeConfig) {
    this.connection = new Connection(config);
  }

  /** Undefined if there is no such object. */
  async get<Item>(path: string, options?: Options): Promise<Item | undefined> {
    try {
      return await this.call<Item>('GET', path, options);
    } catch (error) {
      if (hasCode(error, 404)) return undefined;
      throw error;
    }
  }

  create<Item>(path: string, body: unknown, query?: Query): Promise<Item> {
    return this.call('POST', path, { body, query });
  }

  /** A JSON merge patch. Put `metadata.resourceVersion` in it to make it conditional. */
  patch<Item>(path: string, body: unknown): Promise<Item> {
    return this.call('PATCH', path, { body, contentType: 'application/merge-patch+json' });
  }

  /** Deletes the object only if it is still the one that was seen; fails with 409 otherwise. */
  async delete(path: string, preconditions: { uid: string; resourceVersion: string }): Promise<void> {
    try {
      await this.call('DELETE', path, { body: { apiVersion: 'v1', kind: 'DeleteOptions', preconditions } });
    } catch (error) {
      if (!hasCode(error, 404)) throw error;
    }
  }

  /** A list, a page at a time, so that memory does not grow with its length. */
  async *pages<Item>(path: string, { query, ...options }: Options = {}): AsyncGenerator<List<Item>> {
    let token: string | undefined;
    do {
      const page = await this.call<List<Item>>('GET', path, {
        ...options,
        query: { limit: 100, ...query, continue: token },
      });
      yield { metadata: page.metadata, items: page.items ?? [] };
      token = page.metadata.continue || undefined;
    } while (token);
  }

  async list<Item>(path: string, options?: Options): Promise<Item[]> {
    const items: Item[] = [];
    for await (const page of this.pages<Item>(path, options)) items.push(...page.items);
    return items;
  }

  /** Yields events until the server ends the watch or the signal fires. */
  async *watch<Item extends KubeObject>(
    path: string,
    query: Query,
    signal: AbortSignal,
  ): AsyncGenerator<WatchEvent<Item>> {
    const response = await this.open(
      'GET',
      path,
      { query: { ...query, watch: 'true', allowWatchBookmarks: 'true' } },
      signal,
    );
    let rest = '';
    try {
      for await (const chunk of response.setEncoding('utf8') as AsyncIterable<string>) {
        const lines = chunk.split('\n');
        lines[0] = rest + lines[0];
        rest = lines.pop() ?? '';
        for (const line of lines) {
          const event = parseJson(line) as WatchEvent<Item> | undefined;
          if (!event) throw new Error('its answer is not JSON');
          if (event.type === 'ERROR') throw new ApiError((event.object as V1Status).code ?? 500, event.object);
          yield event;
        }
      }
    } catch (error) {
      throw error instanceof ApiError ? error : this.connection.failure(error, signal);
    }
  }

  async call<Result>(method: string, path: string, options: Options = {}): Promise<Result> {
    const deadline = performance.now() + (options.timeoutMs ?? TIMEOUT_MS);
    const abort = new AbortController();
    const timer = setTimeout(() => abort.abort(), options.timeoutMs ?? TIMEOUT_MS);
    try {
      for (let attempt = 0; ; attempt++) {
        try {
          const body = parseJson(await this.read(await this.open(method, path, options, abort.signal), abort.signal));
          if (body === undefined) throw this.connection.failure(new Error('its answer is not JSON'), abort.signal);
          return body as Result;
        } catch (error) {
          const throttled =
            error instanceof ApiError && error.retryAfterMs !== undefined && this.pausedUntil < deadline;
          // The server may close a kept-alive connection just as it is used. Every write here is safe to repeat.
          const reset = error instanceof ConnectionError && attempt === 0 && !abort.signal.aborted;
          if (!throttled && !reset) throw error;
        }
      }
    } finally {
      clearTimeout(timer);
    }
  }

  close(): void {
    this.connection.close();
  }

  private async open(method: string, path: string, options: Options, signal: AbortSignal): Promise<IncomingMessage> {
    // Leases are exempt: the API server gives them a priority level of their own, and a pause would cost the leadership.
    const pause = path.includes('/leases') ? 0 : this.pausedUntil - performance.now();
    if (pause > 0) await sleep(pause + 1, undefined, { signal }).catch(() => undefined);
    const query = Object.entries(options.query ?? {}).filter(([, value]) => value !== undefined);
    const search = new URLSearchParams(
      query.map(([name, value]): [string, string] => [name, String(value)]),
    ).toString();
    const body = options.body === undefined ? undefined : JSON.stringify(options.body);
    const headers = {
      Accept: options.metadataOnly ? `${METADATA}${method === 'GET' ? 'List' : ''}` : 'application/json',
      ...(body && {
        'Content-Type': options.contentType ?? 'application/json',
        'Content-Length': `${Buffer.byteLength(body)}`,
      }),
    };
    let code = 0;
    try {
      const response = await this.connection.open({
        method,
        path: search ? `${path}?${search}` : path,
        headers,
        body,
        signal,
      });
      code = response.statusCode ?? 0;
      if (code >= 200 && code < 300) return response;
      const status = parseJson(await this.read(response, signal)) as V1Status | undefined;
      throw new ApiError(code, status, path.includes('/leases') ? undefined : this.pause(response));
    } finally {
      this.onResult(method, code);
    }
  }

  private pause({ statusCode, headers }: IncomingMessage): number | undefined {
    if (statusCode !== 429 && headers['retry-after'] === undefined) return undefined;
    const wait = Math.min(Number(headers['retry-after']) || 1, 60) * 1000;
    this.pausedUntil = Math.max(this.pausedUntil, performance.now() + wait);
    return wait;
  }

  private read(response: IncomingMessage, signal: AbortSignal): Promise<string> {
    return new Promise((resolve, reject) => {
      const chunks: Buffer[] = [];
      response.on('data', (chunk: Buffer) => chunks.push(chunk));
      response.on('end', () => resolve(Buffer.concat(chunks).toString()));
      response.on('error', (error) => reject(this.connection.failure(error, signal)));
    });
  }
}

/** JSON.parse's error quotes the text, which may be part of a Secret. */
function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
