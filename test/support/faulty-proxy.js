import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import https from 'node:https';
import { dirname, join } from 'node:path';
import { SERVER } from './kube.js';

/**
 * Stands between a replica and the API server. `decide(request)` returns a fault or nothing:
 * stall, reset, lose-answer (the server does the work), 429, 500, or 410 (for a watch).
 */
export async function startProxy() {
  const [cert, key] = ['tls.crt', 'tls.key'].map((file) => readFileSync(join(dirname(process.env.KUBECONFIG), file)));
  const agent = new https.Agent({ keepAlive: true, ca: cert });
  const watches = new Set();
  const proxy = { decide: () => undefined, counts: {}, requests: [] };
  const server = https.createServer({ cert, key }, (request, response) => {
    const fault = proxy.decide(request);
    proxy.requests.push({ at: performance.now(), method: request.method, url: request.url, fault });
    if (fault) proxy.counts[fault] = (proxy.counts[fault] ?? 0) + 1;
    if (fault === 'stall') return;
    if (fault === 'reset') return request.socket.destroy();
    if (fault === 410)
      return response.end(`${JSON.stringify({ type: 'ERROR', object: { code: 410, message: 'too old' } })}\n`);
    if (typeof fault === 'number')
      return response.writeHead(fault, fault === 429 ? { 'Retry-After': '2' } : {}).end('{}');
    const upstream = https.request(
      SERVER.server + request.url,
      { method: request.method, headers: request.headers, agent },
      (answer) => {
        if (fault === 'lose-answer') return request.socket.destroy(answer.resume() && undefined);
        response.writeHead(answer.statusCode, answer.headers).flushHeaders();
        answer.on('error', () => request.socket.destroy()).pipe(response);
        if (!request.url.includes('watch=true')) return;
        const watch = { answer, response };
        watches.add(watch);
        response.on('close', () => watches.delete(watch) && answer.destroy());
      },
    );
    request.pipe(upstream.on('error', () => request.socket.destroy()));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return Object.assign(proxy, {
    url: `https://127.0.0.1:${server.address().port}`,
    /** The open watches stay open and never deliver anything again. */
    silenceWatches: () => watches.forEach(({ answer, response }) => answer.unpipe(response)),
    cutWatches: () => watches.forEach(({ response }) => response.destroy()),
    close() {
      server.close().closeAllConnections();
      agent.destroy();
    },
  });
}
