import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import https from 'node:https';
import { dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import { connect } from 'node:tls';
import { SERVER } from './kube.js';

/**
 * Stands between a replica and the API server. `decide(request)` returns a fault or nothing:
 * stall, reset, lose-answer (the server does the work), 429, 500, or 410 (for a watch). With a promise, it delays.
 * For an exec it returns `{ after, fault }`: a stall or a reset once that many bytes have passed.
 * `versionsAhead` is added to the versions in the lists and watches of all namespaces.
 */
export async function startProxy() {
  const [cert, key] = ['tls.crt', 'tls.key'].map((file) => readFileSync(join(dirname(process.env.KUBECONFIG), file)));
  const agent = new https.Agent({ keepAlive: true, ca: cert });
  const watches = new Set();
  const proxy = { decide: () => undefined, counts: {}, requests: [], retryAfter: 2, versionsAhead: 0 };
  const server = https.createServer({ cert, key }, async (request, response) => {
    const fault = await proxy.decide(request);
    proxy.requests.push({ at: performance.now(), method: request.method, url: request.url, fault });
    if (fault) proxy.counts[fault] = (proxy.counts[fault] ?? 0) + 1;
    if (fault === 'stall') return;
    if (fault === 'reset') return request.socket.destroy();
    if (fault === 410)
      return response.end(`${JSON.stringify({ type: 'ERROR', object: { code: 410, message: 'too old' } })}\n`);
    if (typeof fault === 'number')
      return response.writeHead(fault, fault === 429 ? { 'Retry-After': proxy.retryAfter } : {}).end('{}');
    const ahead = /\/v1\/(jobs|secrets|services)\?/.test(request.url) ? proxy.versionsAhead : 0;
    const upstream = https.request(
      SERVER.server + request.url.replace(/(?<=resourceVersion=)\d+/, (version) => version - ahead),
      { method: request.method, headers: request.headers, agent },
      (answer) => {
        if (fault === 'lose-answer') return request.socket.destroy(answer.resume() && undefined);
        if (ahead) delete answer.headers['content-length'];
        response.writeHead(answer.statusCode, answer.headers).flushHeaders();
        answer.on('error', () => request.socket.destroy());
        const source = ahead ? Readable.from(withVersionsAhead(answer, ahead)).on('error', () => undefined) : answer;
        source.pipe(response);
        if (!request.url.includes('watch=true')) return;
        const watch = { source, response };
        watches.add(watch);
        response.on('close', () => watches.delete(watch) && answer.destroy());
      },
    );
    request.pipe(upstream.on('error', () => request.socket.destroy()));
  });
  server.on('upgrade', (request, client) => {
    let { after = Infinity, fault } = proxy.decide(request) ?? {};
    const upstream = connect(new URL(SERVER.server).port, '127.0.0.1', { ca: cert });
    const headers = Object.entries(request.headers).map(([name, value]) => `${name}: ${value}\r\n`);
    upstream.write(`${request.method} ${request.url} HTTP/1.1\r\n${headers.join('')}\r\n`);
    const relay = (from, to) => {
      from.on('error', () => undefined).on('close', () => to.end());
      from.pipe(to);
      from.on('data', ({ length }) => {
        if ((after -= length) > 0) return;
        after = Infinity;
        proxy.counts[fault] = (proxy.counts[fault] ?? 0) + 1;
        if (fault === 'stall') from.unpipe(to);
        else [client, upstream].forEach((socket) => socket.destroy());
      });
    };
    relay(client, upstream);
    relay(upstream, client);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return Object.assign(proxy, {
    url: `https://127.0.0.1:${server.address().port}`,
    /** The open watches stay open and never deliver anything again. */
    silenceWatches: () => watches.forEach(({ source, response }) => source.unpipe(response)),
    cutWatches: () => watches.forEach(({ response }) => response.destroy()),
    endWatches: () => watches.forEach(({ source, response }) => source.unpipe(response) && response.end()),
    close() {
      server.close().closeAllConnections();
      agent.destroy();
    },
  });
}

async function* withVersionsAhead(answer, ahead) {
  for await (const line of createInterface(answer))
    yield `${line.replace(/(?<="resourceVersion":")\d+/g, (version) => Number(version) + ahead)}\n`;
}
