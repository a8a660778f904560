import { KEYS_DIR } from './paths.js';

/**
 * What any sshd in the pod needs: a stock one reads it from sshd_config.d, and `serve` starts from it.
 * The second and third files are sshd's defaults, kept so that the author's own keys still work.
 */
export function serverConfig(port: number): string {
  return [
    '# Made by jobssh.',
    ...(port === 22 ? [] : [`Port ${port}`]),
    `AuthorizedKeysFile ${KEYS_DIR}/authorized_keys .ssh/authorized_keys .ssh/authorized_keys2`,
    '',
  ].join('\n');
}
