// Jobs that are large in the three ways that cost the controller most.
import { suspendedJob } from './jobs.js';

export function jobWithLargeTemplate(name) {
  const env = [{ name: 'PADDING', value: 'x'.repeat(1_000_000) }];
  return suspendedJob(name, { 'key-type': 'ecdsa' }, { pod: { container: { env } } });
}

export function jobWithManyReplicas(name) {
  return suspendedJob(name.padEnd(45, 'x'), { 'key-type': 'ecdsa' }, { replicas: 11_000 });
}

export function jobWithSlowKeys(name) {
  return suspendedJob(name, { 'key-type': 'rsa-4096', 'key-scope': 'replica' }, { replicas: 1024 });
}
