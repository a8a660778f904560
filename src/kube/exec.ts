import { Writable } from 'node:stream';
import type { KubeConfig } from '@kubernetes/client-node';
import { Exec } from '@kubernetes/client-node/dist/exec.js';
import { ConnectionError, messageOf } from './errors.js';

export interface ExecTarget {
  namespace: string;
  pod: string;
  container: string;
}

/** Runs a command in a container. `failure` is the runtime's word on a command that did not exit with 0. */
export function execIn(
  config: KubeConfig,
  { namespace, pod, container }: ExecTarget,
  command: string[],
  timeoutMs: number,
): Promise<{ output: string; failure?: string }> {
  return new Promise((resolve, reject) => {
    let output = '';
    const collect = (): Writable =>
      new Writable({
        write(chunk: Buffer, _encoding, done): void {
          output = (output + chunk.toString()).slice(-65_536);
          done();
        },
      });
    const finish = (failure?: string): void => {
      clearTimeout(timer);
      resolve({ output, failure });
    };
    const opening = new Exec(config).exec(
      namespace,
      pod,
      container,
      command,
      collect(),
      collect(),
      null,
      false,
      (status) => finish(status.status === 'Success' ? undefined : (status.message ?? 'it failed')),
    );
    const timer = setTimeout(() => {
      finish(`no result within ${timeoutMs / 1000}s`);
      opening.then((socket) => socket.terminate()).catch(() => undefined);
    }, timeoutMs);
    opening.then(
      (socket) => socket.on('close', () => finish('the connection closed')),
      (error: unknown) => {
        clearTimeout(timer);
        const cause = /403/.test(messageOf(error)) ? 'you may not create pods/exec here' : messageOf(error);
        reject(new ConnectionError(`cannot run a command in pod ${pod}: ${cause}`));
      },
    );
  });
}
