import { readFileSync } from 'node:fs';
import type { OutgoingHttpHeaders } from 'node:http';
import type { RequestOptions } from 'node:https';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { CredentialPlugin } from './credential-plugin.js';
import type { ClusterEntry, UserEntry } from './kubeconfig-file.js';
import { proxyFor } from './proxy.js';

/** One context of a kubeconfig, with the parts of it that the library would leave out of a request. */
export class ClusterAccess extends KubeConfig {
  private readonly plugin?: CredentialPlugin;

  constructor(
    context: { name: string; namespace?: string },
    cluster: ClusterEntry & { server: string },
    private readonly user: UserEntry,
  ) {
    super();
    const { name } = context;
    const server = new URL(cluster.server);
    const libraryCluster = {
      name,
      server: cluster.server,
      caFile: cluster['certificate-authority'],
      caData: cluster['certificate-authority-data'],
      // The library refuses plain HTTP, as to `kubectl proxy`, without this.
      skipTLSVerify: cluster['insecure-skip-tls-verify'] === true || server.protocol === 'http:',
      tlsServerName: cluster['tls-server-name'],
      proxyUrl: proxyFor(server, cluster['proxy-url'], process.env),
    };
    const libraryUser = {
      name,
      token: user.token,
      certFile: user['client-certificate'],
      certData: user['client-certificate-data'],
      keyFile: user['client-key'],
      keyData: user['client-key-data'],
      username: user.username,
      password: user.password,
      authProvider: user['auth-provider'],
    };
    const contexts = [{ ...context, cluster: name, user: name }];
    this.loadFromOptions({ clusters: [libraryCluster], users: [libraryUser], contexts, currentContext: name });
    this.plugin = user.exec && new CredentialPlugin(user.exec, cluster);
  }

  override async applyToHTTPSOptions(options: RequestOptions): Promise<void> {
    const { tokenFile } = this.user;
    const given = await this.plugin?.credentials();
    const token = tokenFile ? readFileSync(tokenFile, 'utf8').trim() : given?.token;
    Object.assign(options, { cert: given?.clientCertificateData, key: given?.clientKeyData });
    await super.applyToHTTPSOptions(options);
    options.headers = {
      ...(options.headers as OutgoingHttpHeaders),
      ...(token && { Authorization: `Bearer ${token}` }),
      ...impersonation(this.user),
    };
  }

  /** Lets a credential plugin ask the user to log in before any call's time-out runs. */
  async logIn(): Promise<void> {
    await this.plugin?.credentials();
  }

  /** For when the API server has refused them. */
  forgetCredentials(): void {
    this.plugin?.forget();
  }
}

function impersonation(user: UserEntry): OutgoingHttpHeaders {
  const extras = Object.entries(user['as-user-extra'] ?? {});
  const headers: [string, string[]][] = [
    ['Impersonate-User', user.as ? [user.as] : []],
    ['Impersonate-Uid', user['as-uid'] ? [user['as-uid']] : []],
    ['Impersonate-Group', user['as-groups'] ?? []],
    ...extras.map(([key, values]): [string, string[]] => [`Impersonate-Extra-${encodeURIComponent(key)}`, values]),
  ];
  // Node writes a header's characters as single bytes, and the API server reads UTF-8.
  const asBytes = (value: string): string => Buffer.from(String(value)).toString('latin1');
  return Object.fromEntries(headers.filter(([, all]) => all.length > 0).map(([name, all]) => [name, all.map(asBytes)]));
}
