import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { constants, tmpdir } from 'node:os';
import { join } from 'node:path';
import { isatty } from 'node:tty';
import { Unavailable } from '../inspect/errors.js';
import { kubeconfigFiles } from '../kube/kubeconfig.js';
import { ClientFiles } from '../remote/client-files.js';
import { withAllHosts } from '../remote/hosts.js';
import { aliasOf, encodeRoute, hostIn, type Route } from '../remote/route.js';
import { findSite, type Site } from '../remote/site.js';
import { includableConfig, settings } from '../remote/ssh-config.js';
import { openTunnel } from '../remote/tunnel.js';
import { UsageError } from './errors.js';
import { requiredJobIn, withSession, type Session, type SessionFlags } from './session.js';

interface Flags extends SessionFlags {
  host?: string;
  container?: string;
}

/** Absolute, since an editor starts ssh with a PATH of its own. */
const PROGRAM = [process.execPath, process.argv[1] ?? ''];

function routeTo({ namespace, context }: Session, { title }: Site, flags: Flags, directory: string): Route {
  const { container, as, asGroup } = flags;
  return { job: title, namespace, context, container, as, asGroup, kubeconfigs: kubeconfigFiles(flags), directory };
}

export async function sshConfig(words: string[], flags: Flags): Promise<number> {
  const argument = requiredJobIn(words);
  return withSession(flags, async (session) => {
    const site = await withAllHosts(session, await findSite(session, argument));
    if (site.hosts.length + site.samples.length === 0) {
      throw new Unavailable(`${site.title} has no pod yet, and its pods have no stable names; try again when one runs`);
    }
    const files = ClientFiles.lasting(encodeRoute(routeTo(session, site, flags, '')));
    const config = includableConfig(site, routeTo(session, site, flags, files.directory), PROGRAM);
    await files.publicKey();
    process.stdout.write(config);
    return 0;
  });
}

/** Logs in with a key and a config that last as long as this login. The user's own ssh config is not read. */
export async function ssh(words: string[], command: string[], flags: Flags): Promise<number> {
  const argument = requiredJobIn(words);
  if (spawnSync('ssh', ['-V']).error) {
    throw new UsageError(
      'there is no ssh on the PATH; install an OpenSSH client (openssh-client), or use "jobssh exec"',
    );
  }
  const { route, host, user } = await withSession(flags, async (session) => {
    const site = await findSite(session, argument);
    const wanted = flags.host && hostIn(flags.host, session.namespace);
    const { host, user, remote } = await openTunnel(session, site, { host: wanted, container: flags.container });
    remote.disconnect();
    return { route: routeTo(session, site, flags, ''), host, user };
  });
  const directory = mkdtempSync(join(tmpdir(), 'jobssh-'));
  try {
    await new ClientFiles(directory).publicKey();
    const config = join(directory, 'config');
    writeFileSync(config, [...settings({ ...route, directory }, PROGRAM), 'LogLevel ERROR', ''].join('\n'));
    // With a terminal, Ctrl-C reaches the command and programs such as top work.
    const terminal = [0, 1, 2].every(isatty) ? ['-t'] : [];
    return await runSsh([
      '-F',
      config,
      '-l',
      user,
      ...terminal,
      '--',
      aliasOf(host, route.namespace),
      ...line(command),
    ]);
  } finally {
    rmSync(directory, { recursive: true, force: true });
  }
}

/** One word is a line for the shell, as for ssh. Several are a program and its arguments, as for kubectl exec. */
function line(command: string[]): string[] {
  return command.length > 1 ? [command.map((word) => `'${word.replaceAll("'", "'\\''")}'`).join(' ')] : command;
}

async function runSsh(args: string[]): Promise<number> {
  const child = spawn('ssh', args, { stdio: 'inherit' });
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) process.on(name, () => child.kill(name));
  const [code, signal] = (await once(child, 'exit')) as [number | null, NodeJS.Signals];
  return code ?? 128 + constants.signals[signal];
}
