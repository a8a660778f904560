import { generateKeyPair, randomBytes } from 'node:crypto';
import { isIP } from 'node:net';
import { promisify } from 'node:util';
import forge from 'node-forge';
import { BACKDATE_MS } from './rotation.js';

export interface Issued {
  ca: string;
  cert: string;
  key: string;
}

/** A new CA and one serving certificate from it. The CA's key is thrown away, so nothing else can ever be signed. */
export async function issueServingCertificate(hosts: string[], now: Date, lifetimeMs: number): Promise<Issued> {
  const [caKey, key] = await Promise.all([newKey(), newKey()]);
  const signer = forge.pki.privateKeyFromPem(caKey.privateKey);
  // Old and new CA are trusted side by side, so their names must differ.
  const issuer = [{ name: 'commonName', value: `jobssh-ca-${randomBytes(4).toString('hex')}` }];
  const sign = (publicKey: string, subject: forge.pki.CertificateField[], extensions: object[]): string => {
    const certificate = forge.pki.createCertificate();
    certificate.publicKey = forge.pki.publicKeyFromPem(publicKey);
    // The API server refuses a negative serial number.
    certificate.serialNumber = `01${randomBytes(15).toString('hex')}`;
    certificate.validity.notBefore = new Date(now.getTime() - BACKDATE_MS);
    certificate.validity.notAfter = new Date(now.getTime() + lifetimeMs);
    certificate.setSubject(subject);
    certificate.setIssuer(issuer);
    certificate.setExtensions(extensions);
    certificate.sign(signer, forge.md.sha256.create());
    return forge.pki.certificateToPem(certificate).replaceAll('\r\n', '\n');
  };
  const altNames = hosts.map((host) => (isIP(host) ? { type: 7, ip: host } : { type: 2, value: host }));
  return {
    ca: sign(caKey.publicKey, issuer, [
      { name: 'basicConstraints', cA: true, critical: true },
      { name: 'keyUsage', keyCertSign: true, critical: true },
    ]),
    cert: sign(
      key.publicKey,
      [{ name: 'commonName', value: 'jobssh' }],
      [
        { name: 'keyUsage', digitalSignature: true, keyEncipherment: true, critical: true },
        { name: 'extKeyUsage', serverAuth: true },
        { name: 'subjectAltName', altNames },
      ],
    ),
    key: key.privateKey,
  };
}

function newKey(): Promise<{ publicKey: string; privateKey: string }> {
  return promisify(generateKeyPair)('rsa', {
    modulusLength: 2048,
    publicKeyEncoding: { type: 'spki', format: 'pem' },
    privateKeyEncoding: { type: 'pkcs1', format: 'pem' },
  });
}
