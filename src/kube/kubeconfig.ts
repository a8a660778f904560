import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { ConnectionError } from './errors.js';

export interface KubeconfigOptions {
  kubeconfig?: string;
  context?: string;
}

/**
 * Finds the cluster as kubectl does. The library's own loader fails on a missing file in KUBECONFIG and on a name that
 * two files share, lets the last current-context win, and falls back to localhost:8080.
 */
export function loadKubeconfig({ kubeconfig, context }: KubeconfigOptions): KubeConfig {
  const listed = (process.env.KUBECONFIG ?? '').split(delimiter).filter(Boolean);
  const wanted = kubeconfig ? [kubeconfig] : listed.length > 0 ? listed : [join(homedir(), '.kube', 'config')];
  const files = wanted.filter((file) => existsSync(file));
  const config = new KubeConfig();
  if (files.length === 0) {
    if (kubeconfig || listed.length > 0 || !process.env.KUBERNETES_SERVICE_HOST) {
      throw new ConnectionError(
        `no kubeconfig found at ${wanted.join(' or ')}; name one with --kubeconfig or KUBECONFIG`,
      );
    }
    config.loadFromCluster();
    return config;
  }
  const parts = files.map(readFile);
  // Lookups by name take the first match, which is kubectl's rule too.
  config.loadFromOptions({
    clusters: parts.flatMap((part) => part.clusters),
    users: parts.flatMap((part) => part.users),
    contexts: parts.flatMap((part) => part.contexts),
    currentContext: context ?? parts.find((part) => part.currentContext)?.currentContext,
  });
  if (!config.currentContext)
    throw new ConnectionError('the kubeconfig has no current context; name one with --context');
  if (!config.getContextObject(config.currentContext)) {
    const known = config.contexts.map(({ name }) => name).join(', ') || 'none';
    throw new ConnectionError(`the kubeconfig has no context "${config.currentContext}"; it has ${known}`);
  }
  if (!URL.canParse(config.getCurrentCluster()?.server ?? '')) {
    throw new ConnectionError(`the context "${config.currentContext}" names no cluster with a server URL`);
  }
  return config;
}

function readFile(file: string): KubeConfig {
  const config = new KubeConfig();
  try {
    config.loadFromFile(file, { onInvalidEntry: 'filter' });
  } catch (error) {
    // The parser's message quotes the file, which holds credentials.
    const { code, mark, name } = error as { code?: string; mark?: { line: number }; name?: string };
    if (name === 'TypeError') return Object.assign(config, { clusters: [], users: [], contexts: [] });
    throw new ConnectionError(
      `cannot read the kubeconfig ${file}: ${code ?? `it is not valid YAML (line ${(mark?.line ?? 0) + 1})`}`,
    );
  }
  return config;
}

export function namespaceOf(config: KubeConfig): string {
  return config.getContextObject(config.currentContext)?.namespace || 'default';
}
