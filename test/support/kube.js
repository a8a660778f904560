// The tests' own way to the API server, as the cluster's administrator. It shares no code with the product.
import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import https from 'node:https';
import { parse } from 'yaml';
import { eventually, must, run } from './shell.js';

const config = parse(readFileSync(process.env.KUBECONFIG, 'utf8'));
export const SERVER = config.clusters[0].cluster;
const TOKEN = config.users[0].user.token;
const agent = new https.Agent({ keepAlive: true, ca: Buffer.from(SERVER['certificate-authority-data'], 'base64') });

const GROUPS = {
  jobs: 'batch/v1',
  cronjobs: 'batch/v1',
  statefulsets: 'apps/v1',
  deployments: 'apps/v1',
  networkpolicies: 'networking.k8s.io/v1',
  leases: 'coordination.k8s.io/v1',
  endpointslices: 'discovery.k8s.io/v1',
  mutatingwebhookconfigurations: 'admissionregistration.k8s.io/v1',
};

export function pathTo(plural, namespace, name, apiVersion = GROUPS[plural] ?? 'v1') {
  const base = apiVersion === 'v1' ? '/api/v1' : `/apis/${apiVersion}`;
  return [base, namespace && `namespaces/${namespace}`, plural, name].filter(Boolean).join('/');
}

/** Resolves with the response stream. */
export function open(method, path, body, headers = {}) {
  const type = method === 'PATCH' ? 'application/merge-patch+json' : 'application/json';
  const options = { method, agent, headers: { Authorization: `Bearer ${TOKEN}`, 'Content-Type': type, ...headers } };
  return new Promise((resolve, reject) => {
    https
      .request(SERVER.server + path, options, resolve)
      .on('error', reject)
      .end(body && JSON.stringify(body));
  });
}

export async function request(method, path, body, headers) {
  const response = await open(method, path, body, headers);
  const text = Buffer.concat(await response.toArray()).toString();
  const result = text.startsWith('{') ? JSON.parse(text) : text;
  if (response.statusCode < 300) return result;
  throw Object.assign(new Error(result.message ?? text), { code: response.statusCode });
}

/** Undefined if there is no such object. */
export function get(plural, namespace, name) {
  return request('GET', pathTo(plural, namespace, name)).catch((error) =>
    error.code === 404 ? undefined : Promise.reject(error),
  );
}

export async function list(plural, namespace, labelSelector = '') {
  return (await request('GET', `${pathTo(plural, namespace)}?${new URLSearchParams({ labelSelector })}`)).items;
}

export function create(namespace, object, headers) {
  const plural = `${object.kind.toLowerCase().replace(/y$/, 'ie')}s`;
  return request('POST', pathTo(plural, namespace, undefined, object.apiVersion), object, headers);
}

export function patch(plural, namespace, name, change) {
  return request('PATCH', pathTo(plural, namespace, name), change);
}

export function remove(plural, namespace, name, propagationPolicy = 'Background') {
  return request('DELETE', `${pathTo(plural, namespace, name)}?propagationPolicy=${propagationPolicy}`);
}

export function kubectl(namespace, ...args) {
  return must('kubectl', ['-n', namespace, ...args]);
}

/** `kubectl apply`, as a user sees it. */
export function apply(namespace, object, ...flags) {
  const input = typeof object === 'string' ? object : JSON.stringify(object);
  return run('kubectl', ['-n', namespace, 'apply', '-f', '-', ...flags], { input });
}

export async function newNamespace(labels = {}, name = `t-${randomBytes(4).toString('hex')}`) {
  await create(undefined, {
    apiVersion: 'v1',
    kind: 'Namespace',
    metadata: { name, labels: { test: 'jobssh', ...labels } },
  });
  await eventually(async () => Boolean(await get('serviceaccounts', name, 'default')));
  return name;
}

export function removeNamespaces() {
  return must('kubectl', ['delete', 'namespace', '-l', 'test=jobssh', '--wait=false']);
}

export function appears(plural, namespace, name) {
  return eventually(async () => (await get(plural, namespace, name)) ?? false);
}

export function disappears(plural, namespace, name) {
  return eventually(async () => (await get(plural, namespace, name)) === undefined);
}

export function filesOf(secret) {
  return Object.fromEntries(
    Object.entries(secret.data).map(([name, text]) => [name, Buffer.from(text, 'base64').toString()]),
  );
}

export function secretWith(name, stringData, metadata = {}) {
  return { apiVersion: 'v1', kind: 'Secret', metadata: { name, ...metadata }, stringData };
}

export function eventOn(namespace, name, reason) {
  const matches = (event) => event.involvedObject.name === name && event.reason === reason;
  return eventually(async () => (await list('events', namespace)).find(matches) ?? false);
}

export function kubeconfigFor(user, cluster = SERVER, namespace) {
  return JSON.stringify({
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': 'test',
    clusters: [{ name: 'test', cluster }],
    users: [{ name: 'test', user: user ?? { token: TOKEN } }],
    contexts: [{ name: 'test', context: { cluster: 'test', user: 'test', namespace } }],
  });
}
