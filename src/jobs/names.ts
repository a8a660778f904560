import { createHash } from 'node:crypto';

export function isDnsLabel(name: string): boolean {
  return name.length <= 63 && /^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/.test(name);
}

export function isDnsName(name: string): boolean {
  return name.length <= 253 && name.split('.').every((part) => /^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/.test(part));
}

/** `<job>-ssh` as a valid Service name. Where the name has to change, a hash keeps `a.b` and `a-b` apart. */
export function serviceNameFor(job: string): string {
  const plain = `${job}-ssh`;
  if (isDnsLabel(plain) && /^[a-z]/.test(plain)) return plain;
  const stem = job.replaceAll('.', '-').replace(/^(?=\d)/, 'job-');
  return `${stem.slice(0, 52)}-${createHash('sha256').update(job).digest('hex').slice(0, 6)}-ssh`;
}

export function isPort(value: number | undefined): value is number {
  return value !== undefined && Number.isInteger(value) && value >= 1 && value <= 65_535;
}
