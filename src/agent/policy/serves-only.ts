import type { Directive, Report } from '../protocol.js';

/** For a host that has only an sshd, the link answers each order at once. */
export function reportForServer(
  host: string,
  instance: string,
  address: string | undefined,
  directive: Directive,
): Report {
  const { leaderId, serial } = directive;
  return { type: 'report', host, instance, address, leaderId, serial, servesOnly: true };
}
