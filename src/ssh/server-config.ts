import { KEYS_DIR } from './paths.js';

/**
 * What any sshd in the pod needs: a stock one reads it from sshd_config.d, and `serve` starts from it.
 * The second and third files are sshd's defaults, kept so that the author's own keys still work.
 */
export function serverConfig(port: number): string {
  return [
    '# Made by jobssh.',
    // Also the default: ports add up, so sshd then listens on this one beside any that the image names.
    `Port ${port}`,
    // By default sshd drops logins at random once ten are under way, and a launcher starts more.
    'MaxStartups 200',
    `AuthorizedKeysFile ${KEYS_DIR}/authorized_keys .ssh/authorized_keys .ssh/authorized_keys2`,
    '',
  ].join('\n');
}
