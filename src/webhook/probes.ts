import { createServer, type Server } from 'node:http';
import type { Registry } from 'prom-client';

/** Plain HTTP: /healthz, /metrics, and /readyz, which names each check that fails. */
export function createProbeServer(checks: Record<string, () => boolean>, registry: Registry): Server {
  return createServer({ requestTimeout: 5000, headersTimeout: 5000 }, (request, response) => {
    const send = (code: number, body: string, type = 'text/plain'): void =>
      void response.writeHead(code, { 'Content-Type': type }).end(body);
    const path = request.url?.split('?')[0];
    if (path === '/healthz') return send(200, 'ok\n');
    if (path === '/readyz') {
      const failing = Object.keys(checks).filter((name) => !checks[name]?.());
      return failing.length === 0 ? send(200, 'ok\n') : send(503, `not ready: ${failing.join(', ')}\n`);
    }
    if (path !== '/metrics') return send(404, 'not found\n');
    registry.metrics().then(
      (text) => send(200, text, registry.contentType),
      () => send(500, 'cannot collect the metrics\n'),
    );
  });
}
