import type { Job } from '../jobs/job.js';
import { Refusal } from '../jobs/refusal.js';
import { UnusableKey, readAuthorKey } from '../ssh/author-key.js';
import { KEY_FILES, keyFileFor, type KeyPair } from '../ssh/keys.js';
import type { ClusterSettings } from './cluster-settings.js';

const ENTRIES = ['ssh-privatekey', ...KEY_FILES];

/** The key in the Secret that `private-key-secret` names, from its base64 data; undefined data means no such Secret. */
export function authorKeyIn(job: Job, data: Record<string, string> | undefined, cluster: ClusterSettings): KeyPair {
  const secret = `the Secret ${job.settings.privateKeySecret} (jobssh.dev/private-key-secret)`;
  if (!data) throw new Refusal(`${secret} does not exist in namespace ${job.namespace}`, 'create it before the job');
  const entry = ENTRIES.find((name) => data[name]);
  if (!entry) {
    const found = Object.keys(data).some((name) => name.endsWith('.pub')) ? 'only a public key' : 'no key';
    throw new Refusal(`${secret} holds ${found}`, `store the private key under one of ${ENTRIES.join(', ')}`);
  }
  try {
    const pair = readAuthorKey(Buffer.from(data[entry] ?? '', 'base64'));
    if (cluster.fips && keyFileFor(pair.publicKey) === 'id_ed25519') {
      throw new UnusableKey("is an Ed25519 key, which this cluster's FIPS setting refuses", 'use RSA or ECDSA');
    }
    return pair;
  } catch (error) {
    throw error instanceof UnusableKey ? new Refusal(`${entry} in ${secret} ${error.problem}`, error.fix) : error;
  }
}
