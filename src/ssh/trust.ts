import { PRINCIPAL } from './certificates.js';
import { algorithmOf } from './keys.js';

/** Every peer is looked up under this name, so one line of known_hosts covers all names and addresses. */
export const HOST_ALIAS = 'jobssh-peer';

export function knownHosts(publicKeys: string[]): string {
  return publicKeys.map((key) => `${HOST_ALIAS} ${key}\n`).join('');
}

/** The signature algorithms of these keys, in order. RSA is offered with SHA-2 only. */
export function hostKeyAlgorithms(publicKeys: string[]): string[] {
  const algorithms = publicKeys.map(algorithmOf);
  return [...new Set(algorithms.flatMap((name) => (name === 'ssh-rsa' ? ['rsa-sha2-512', 'rsa-sha2-256'] : [name])))];
}

/** The authorized_keys line that lets in every key that this authority has certified, as any user. */
export function authorityLine(publicKey: string): string {
  return `cert-authority,principals="${PRINCIPAL}" ${publicKey}`;
}
