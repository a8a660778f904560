import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { UnusableKey, readAuthorKey } from '../../src/ssh/author-key.js';
import { must, scratch } from '../support/shell.js';

const directory = scratch();
const file = `${directory}/key`;

/** Runs a command line that writes the key to $KEY. */
async function made(command) {
  for (const name of [file, `${file}.pub`]) rmSync(name, { force: true });
  await must('sh', ['-c', command], { env: { KEY: file } });
  return readFileSync(file);
}

const keygen = (options, passphrase = '') => `ssh-keygen -q -N '${passphrase}' -C me@laptop -f $KEY ${options}`;

/** What OpenSSH itself derives from a private key. */
async function publicHalf(privateKey) {
  writeFileSync(`${directory}/check`, privateKey, { mode: 0o600 });
  return (await must('ssh-keygen', ['-y', '-f', `${directory}/check`])).trim().split(' ', 2).join(' ');
}

const AS_SAVED = [
  (text) => text.replaceAll('\n', '\r\n'),
  (text) => text.trimEnd(),
  (text) => `\uFEFF${text.replace(/^/gm, '  ')}\n`,
  (text) => Buffer.from(`\uFEFF${text.replaceAll('\n', '\r\n')}`, 'utf16le'),
];

test.each([
  keygen('-t rsa -b 2048'),
  keygen('-t rsa -b 2048 -m PEM'),
  keygen('-t rsa -b 2048 -m PKCS8'),
  keygen('-t ecdsa'),
  keygen('-t ecdsa -b 384 -m PEM'),
  keygen('-t ecdsa -b 521'),
  keygen('-t ed25519'),
  'openssl genrsa -out $KEY 2048',
  'openssl ecparam -name prime256v1 -genkey -out $KEY',
  'openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-384 -text -out $KEY',
  'openssl genpkey -algorithm ed25519 -out $KEY',
])('reads the key from `%s`, also as editors save it', async (command) => {
  const original = await made(command);
  const pair = readAuthorKey(original);
  expect(await publicHalf(pair.privateKey)).toBe(pair.publicKey);
  // OpenSSH cannot read openssl's Ed25519 keys, so openssl gives that public half.
  if (command.includes('algorithm ed25519')) {
    const pem = await must('openssl', ['pkey', '-in', file, '-pubout']);
    const raw = Buffer.from(pem.split('\n')[1], 'base64').subarray(-32);
    expect(Buffer.from(pair.publicKey.split(' ')[1], 'base64').subarray(-32)).toEqual(raw);
  } else expect(await publicHalf(original)).toBe(pair.publicKey);
  for (const save of AS_SAVED)
    expect(readAuthorKey(Buffer.from(save(original.toString()))).publicKey).toBe(pair.publicKey);
});

test.each([
  [keygen('-t ed25519', 'secret words'), /^has a passphrase/],
  [keygen('-t ecdsa -m PEM', 'secret words'), /^has a passphrase/],
  ['openssl genpkey -algorithm ed25519 -aes256 -pass pass:secret -out $KEY', /^has a passphrase/],
  [`${keygen('-t ecdsa')} && mv $KEY.pub $KEY`, /^is a public key/],
  ['openssl genpkey -algorithm ed25519 | openssl pkey -pubout -out $KEY', /^is a public key/],
  [`${keygen('-t ecdsa')} && ssh-keygen -e -f $KEY.pub >$KEY`, /^is a public key/],
  [keygen('-t rsa -b 1024'), /^is a weak key \(RSA of 1024 bits\)/],
  ['openssl dsaparam -genkey -noout -out $KEY 1024', /^is a weak key \(DSA\)/],
  ['openssl ecparam -name secp256k1 -genkey -out $KEY', /OpenSSH cannot use \(secp256k1\)/],
  [`${keygen('-t ecdsa')} && sed -i 3,4d $KEY`, /^is not a private key/],
  ['echo hello >$KEY', /^is not a private key/],
  ['head -c 40000 /dev/zero >$KEY', /^is too large/],
])('refuses the file from `%s`', async (command, reason) => {
  const bytes = await made(command);
  expect(() => readAuthorKey(bytes)).toThrow(UnusableKey);
  expect(() => readAuthorKey(bytes)).toThrow(reason);
});
