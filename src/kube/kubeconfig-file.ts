import { readFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { parse, type YAMLParseError } from 'yaml';
import { ConnectionError } from './errors.js';

// A kubeconfig as it is written. The library's reader drops several of these fields.

export interface ClusterEntry {
  server?: string;
  'certificate-authority'?: string;
  'certificate-authority-data'?: string;
  'insecure-skip-tls-verify'?: boolean;
  'tls-server-name'?: string;
  'proxy-url'?: string;
  extensions?: { name: string; extension: unknown }[];
}

export interface PluginEntry {
  apiVersion?: string;
  command: string;
  args?: string[] | null;
  env?: { name: string; value: string }[] | null;
  installHint?: string;
  interactiveMode?: string;
  provideClusterInfo?: boolean;
}

export interface UserEntry {
  token?: string;
  tokenFile?: string;
  'client-certificate'?: string;
  'client-certificate-data'?: string;
  'client-key'?: string;
  'client-key-data'?: string;
  username?: string;
  password?: string;
  'auth-provider'?: { name?: string; config?: Record<string, string> };
  exec?: PluginEntry;
  as?: string;
  'as-uid'?: string;
  'as-groups'?: string[];
  'as-user-extra'?: Record<string, string[]>;
}

export interface KubeconfigFile {
  currentContext?: string;
  contexts: { name: string; context?: { cluster?: string; user?: string; namespace?: string } }[];
  clusters: { name: string; cluster?: ClusterEntry }[];
  users: { name: string; user?: UserEntry }[];
}

/** Reads one file. The paths in it are relative to its directory, and come back absolute. */
export function readKubeconfigFile(path: string): KubeconfigFile {
  const content = parseFile(path);
  const entries = <Entry>(list: Entry[] | undefined): Entry[] => (Array.isArray(list) ? list.filter(Boolean) : []);
  const [clusters, users] = [entries(content.clusters), entries(content.users)];
  const absolute = (file: string | undefined): string | undefined => (file ? resolve(dirname(path), file) : undefined);
  for (const { cluster } of clusters) {
    if (cluster) cluster['certificate-authority'] = absolute(cluster['certificate-authority']);
  }
  for (const { user } of users) {
    if (!user) continue;
    for (const field of ['tokenFile', 'client-certificate', 'client-key'] as const) user[field] = absolute(user[field]);
    // A command with no slash is looked for on the PATH.
    if (user.exec?.command?.includes('/')) user.exec.command = resolve(dirname(path), user.exec.command);
  }
  return { currentContext: content['current-context'], contexts: entries(content.contexts), clusters, users };
}

function parseFile(path: string): Partial<KubeconfigFile> & { 'current-context'?: string } {
  try {
    return (parse(readFileSync(path, 'utf8'), { logLevel: 'error', merge: true }) as object | null) ?? {};
  } catch (error) {
    // The parser's message quotes the file, which holds credentials.
    const { linePos, code } = error as YAMLParseError;
    const cause = linePos ? `it is not valid YAML (line ${linePos[0].line})` : (code ?? 'it is not valid YAML');
    throw new ConnectionError(`cannot read the kubeconfig ${path}: ${cause}`);
  }
}
