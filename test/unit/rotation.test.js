import { writeFileSync } from 'node:fs';
import { certificatesIn, nextStep, withAuthority } from '../../src/webhook/rotation.js';
import { issueServingCertificate } from '../../src/webhook/x509.js';
import { must, scratch } from '../support/shell.js';

const DAY = 86_400_000;
const HOSTS = ['jobssh.system.svc', '10.0.0.1'];
const directory = scratch();
const start = Date.now();
const day = (count) => start + count * DAY;
const [first, second] = await Promise.all(
  [0, 51].map((at) => issueServingCertificate(HOSTS, new Date(day(at)), 100 * DAY)),
);
const served = { 'ca.crt': first.ca, 'tls.crt': first.cert, 'tls.key': first.key };
const staged = { ...served, 'ca.crt': first.ca + second.ca, 'next.crt': second.cert, 'next.key': second.key };

test('openssl accepts the certificate for its hosts', async () => {
  writeFileSync(`${directory}/ca`, staged['ca.crt']);
  const options = ['-purpose', 'sslserver', '-verify_hostname', HOSTS[0], '-verify_ip', HOSTS[1]];
  expect(await must('openssl', ['verify', '-CAfile', `${directory}/ca`, ...options], { input: first.cert })).toContain(
    'OK',
  );
});

test.each([
  ['no certificate', {}, 0, 0, 'issue'],
  ['a young certificate', served, 49, DAY, 'none'],
  ['one past half its life', served, 51, DAY, 'stage'],
  ['a successor whose CA was just published', staged, 51, 1000, 'none'],
  ['a successor whose CA has been trusted for a minute', staged, 51, 60_000, 'promote'],
  ['an expired certificate with a successor', staged, 101, 0, 'promote'],
  ['an expired certificate', served, 101, DAY, 'issue'],
  ['the wrong key', { ...served, 'tls.key': second.key }, 1, DAY, 'issue'],
  ['the wrong CA', { ...served, 'ca.crt': second.ca }, 1, DAY, 'issue'],
  ['junk', { ...served, 'tls.key': 'junk' }, 1, DAY, 'issue'],
])('the step for %s', (_name, files, at, trustedFor, step) => {
  expect(nextStep(files, HOSTS, day(at), trustedFor)).toBe(step);
});

test('a new host needs a new certificate', () => {
  expect(nextStep(served, ['other.system.svc'], day(1), DAY)).toBe('issue');
});

test('an earlier CA stays in the bundle until it expires', () => {
  const sizeOn = (at) => certificatesIn(withAuthority(first.ca, second.ca, day(at))).length;
  expect([sizeOn(99), sizeOn(101)]).toEqual([2, 1]);
});
