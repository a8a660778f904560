import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import https from 'node:https';
import { setTimeout as sleep } from 'node:timers/promises';
import tls from 'node:tls';
import { HOME } from '../support/chart.js';
import { suspendedJob } from '../support/jobs.js';
import { create, filesOf, get, kubectl, remove } from '../support/kube.js';
import { Ledger } from '../support/ledger.js';
import { useJobssh, webhookAnswers } from '../support/replica.js';
import { eventually } from '../support/shell.js';

const replicas = useJobssh({ webhook: { certificateLifetime: '2m' }, defaults: { 'key-type': 'ecdsa' } }, 2);

const bundle = async () =>
  atob((await get('mutatingwebhookconfigurations', undefined, 'jobssh')).webhooks[1].clientConfig.caBundle ?? '');

/** A connection that trusts what the API server trusts. */
async function connect({ port }) {
  const socket = tls.connect({ host: '127.0.0.1', port, servername: `jobssh.${HOME}.svc`, ca: await bundle() });
  await once(socket, 'secureConnect');
  return socket.on('error', () => undefined);
}

async function send(path, body, { method = 'POST', headers, socket } = {}) {
  socket ??= await connect(replicas[0]);
  const options = {
    method,
    path,
    createConnection: () => socket,
    headers: { 'Content-Type': 'application/json', ...headers },
  };
  const [response] = await once(
    https
      .request(options)
      .on('error', () => undefined)
      .end(body),
    'response',
  );
  const text = Buffer.concat(await response.toArray()).toString();
  socket.destroy();
  return { status: response.statusCode, text };
}

const review = (object) =>
  JSON.stringify({ apiVersion: 'admission.k8s.io/v1', request: { uid: '1', namespace: 'default', object } });

// The first test outlasts a certificate, and the others run meanwhile.
test.concurrent('admissions run on past the end of a certificate that lives two minutes', async () => {
  const ledger = await Ledger.open();
  const first = new X509Certificate(filesOf(await get('secrets', HOME, 'jobssh-webhook-tls'))['tls.crt']);
  const served = replicas.map(() => new Set());
  let made = 0;
  for (; Date.now() < Date.parse(first.validTo) + 3000; await sleep(1000)) {
    await create(ledger.namespace, suspendedJob(`j${made++}`));
    // The API server keeps its connections, so only a new one shows that the certificate is trusted at this moment.
    for (const [index, replica] of replicas.entries()) {
      const socket = await connect(replica);
      served[index].add(socket.getPeerCertificate().serialNumber);
      socket.destroy();
    }
  }
  await ledger.check(made);
  for (const [index, replica] of replicas.entries()) {
    expect(served[index].size).toBeGreaterThanOrEqual(2);
    expect((await replica.metric('jobssh_webhook_certificate_expiry_timestamp_seconds')) * 1000).toBeGreaterThan(
      Date.now(),
    );
  }
  const waits = await Promise.all(replicas.map((replica) => replica.metric('jobssh_job_to_secret_seconds_count')));
  expect(waits[0] + waits[1]).toBe(made);
});

test.concurrent.each([
  ['text that is not JSON', '/jobs', '{"a', {}, 400],
  ['JSON that is no review', '/pods', '[]', {}, 400],
  ['a review without an object', '/pods', review(null), {}, 400],
  ['deep nesting', '/jobs', '['.repeat(1e5) + ']'.repeat(1e5), {}, 400],
  ['another path', '/constructor', review({}), {}, 404],
  ['another method', '/jobs', undefined, { method: 'GET' }, 405],
  ['another type', '/jobs', 'a=b', { headers: { 'Content-Type': 'text/plain' } }, 415],
  ['a declared gigabyte', '/jobs', undefined, { headers: { 'Content-Length': 2 ** 30 } }, 413],
])('the webhook refuses %s', async (_name, path, body, options, status) => {
  expect((await send(path, body, options)).status).toBe(status);
});

test.concurrent('a review with a mangled job is denied', async () => {
  const job = suspendedJob('x');
  for (const object of [
    { ...job, spec: 7 },
    { ...job, metadata: { name: 7, annotations: { 'jobssh.dev/enabled': {} } } },
  ]) {
    expect(JSON.parse((await send('/jobs', review(object))).text).response).toMatchObject({ uid: '1', allowed: false });
  }
});

test.concurrent('a request that trickles or never ends is cut off', async () => {
  const head = 'POST /jobs HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\n';
  const starts = [
    'POST /jo',
    `${head}Content-Length: 99\r\n\r\n{`,
    `${head}Transfer-Encoding: chunked\r\n\r\n1000000\r\n${'x'.repeat(8e6)}`,
  ];
  await Promise.all(
    starts.map(async (start) => {
      const socket = await connect(replicas[0]);
      socket.resume().write(start);
      await eventually(() => socket.destroyed, 30);
    }),
  );
  expect((await replicas[0].http('/readyz')).status).toBe(200);
});

// In a burst the API server opens more connections than it needs, and uses the spare ones later.
test.concurrent('a connection that has sent nothing yet stays usable', async () => {
  const socket = await connect(replicas[0]);
  await sleep(7000);
  expect([socket.readableLength, socket.destroyed]).toEqual([0, false]);
  expect((await send('/jobs', review(suspendedJob('x')), { socket })).status).toBe(200);
});

test('a blanked caBundle and a deleted certificate are repaired', async () => {
  await kubectl(
    HOME,
    'patch',
    'mutatingwebhookconfiguration',
    'jobssh',
    '--type=json',
    '-p',
    '[{"op":"remove","path":"/webhooks/1/clientConfig/caBundle"}]',
  );
  await eventually(async () => expect(await bundle()).toContain('BEGIN CERTIFICATE'), 15);
  await remove('secrets', HOME, 'jobssh-webhook-tls');
  await eventually(async () => {
    const { serialNumber } = new X509Certificate(filesOf(await get('secrets', HOME, 'jobssh-webhook-tls'))['tls.crt']);
    for (const replica of replicas) {
      const socket = await connect(replica);
      const served = socket.getPeerCertificate().serialNumber;
      socket.destroy();
      expect(served).toBe(serialNumber);
    }
  }, 30);
  await webhookAnswers();
});
