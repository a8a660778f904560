#!/usr/bin/env node
import { basename } from 'node:path';
import { Command, CommanderError, InvalidArgumentError, Option } from 'commander';

// Each command's code is loaded when it runs, so --help, render and migrate never load the Kubernetes client.

// A dependency of the Kubernetes client loads a deprecated module, and the warning is of no use to a user.
process.noDeprecation = true;

const name = basename(process.argv[1] ?? '').startsWith('kubectl-') ? 'kubectl jobssh' : 'jobssh';
const program = new Command(name)
  .description('Passwordless, host-verified SSH between the pods of a Kubernetes job.')
  .version(JOBSSH_VERSION)
  .exitOverride()
  .showSuggestionAfterError();

function command(usage: string, description: string, examples: string[]): Command {
  const text = examples.map((example) => `  ${example.replace('jobssh', name)}`).join('\n');
  return program.command(usage).description(description).addHelpText('after', `\nExamples:\n${text}`);
}

function withKubeconfig(target: Command): Command {
  return target
    .option('--kubeconfig <file>', 'the kubeconfig to use (default: KUBECONFIG, then ~/.kube/config)')
    .option('--context <name>', "the kubeconfig's context to use");
}

function withClusterFlags(target: Command): Command {
  return target
    .option('--cluster-domain <name>', "the cluster's DNS domain (default: this pod's, else cluster.local)")
    .option('--pod-networks <cidrs>', 'addresses in these ranges count as peers (default: all private ranges)')
    .option('--default <name=value...>', 'a default for an annotation, such as key-type=ecdsa')
    .option('--toolkit-image <image>', 'the jobssh image from which pods copy the toolkit (default: jobssh:VERSION)')
    .option('--fips', 'refuse Ed25519 keys');
}

function exitWith(code: number): void {
  process.exitCode = code;
}

/** NAME, KIND/NAME, or KIND NAME as kubectl takes it. */
function jobIn(words: string[]): string | undefined {
  if (words.length > 2 || (words.length === 2 && words.join('').includes('/')))
    throw new Error('name one job, as NAME or KIND/NAME');
  return words.length > 0 ? words.join('/') : undefined;
}

function once(value: string, previous: string | undefined): string {
  if (previous !== undefined) throw new InvalidArgumentError('Give one file at a time.');
  return value;
}

/** kubectl takes its own flags before the command too. */
function commandFirst(words: string[]): string[] {
  const flag = /^(-n|--namespace|--context|--kubeconfig)(=.*)?$/;
  let at = 0;
  while (flag.test(words[at] ?? '')) at += words[at]?.includes('=') ? 1 : 2;
  return [...words.slice(at, at + 1), ...words.slice(0, at), ...words.slice(at + 1)];
}

const NAMESPACE = "the namespace (default: the context's)";

withKubeconfig(
  command(
    'status [job...]',
    "Show a job's SSH state, or a table of the namespace's jobs. Never prints a private key.",
    ['jobssh status -A', 'jobssh status job/ring -o yaml', 'jobssh status ring --file hostfile'],
  ),
)
  .option('-n, --namespace <name>', NAMESPACE)
  .usage('[[KIND/]NAME] [options]')
  .option('-A, --all-namespaces', 'list the jobs of every namespace')
  .addOption(new Option('-o, --output <format>', 'the output format').choices(['json', 'yaml', 'wide']))
  .option('--file <name>', 'print one public file: config, authorized_keys, hostfile or known_hosts')
  .action(async (words: string[], flags: object) =>
    exitWith(await (await import('./status.js')).status(jobIn(words), flags)),
  );

withKubeconfig(
  command('doctor [job...]', "Try a job's logins and say why they fail. With no job, check the installation.", [
    'jobssh doctor',
    'jobssh doctor sts/trainer -n team-a',
  ]),
)
  .option('-n, --namespace <name>', NAMESPACE)
  .usage('[[KIND/]NAME] [options]')
  .option('--pod <name>', 'the pod to log in from (default: the first running one)')
  .option('--parallel <number>', 'how many peers to try at once', '8')
  .action(async (words: string[], flags: object) =>
    exitWith(await (await import('./doctor.js')).doctor(jobIn(words), flags)),
  );

withClusterFlags(
  command('render', 'Print the Secret, Service and pod changes for the jobs in a manifest. Needs no cluster.', [
    'jobssh render -f job.yaml',
    'helm template my-chart | jobssh render -f - -o json',
  ]),
)
  .requiredOption('-f, --filename <file>', 'a YAML or JSON manifest, or - for standard input', once)
  .option('-n, --namespace <name>', 'the namespace of jobs that name none', 'default')
  .addOption(new Option('-o, --output <format>', 'the output format').choices(['yaml', 'json']).default('yaml'))
  .option('--show-private-keys', 'print the private keys too')
  .action(async (flags: { filename: string }) => exitWith(await (await import('./render.js')).render(flags)));

command('migrate', "Print a manifest with Volcano's ssh plugin turned into annotations. Needs no cluster.", [
  'jobssh migrate -f mpi-job.yaml > mpi-job.new.yaml',
])
  .requiredOption('-f, --filename <file>', 'a YAML or JSON manifest, or - for standard input', once)
  .action(async (flags: { filename: string }) => exitWith(await (await import('./migrate.js')).migrate(flags)));

withClusterFlags(
  withKubeconfig(
    command('controller', 'Run the controller and its webhooks. The Helm chart does this for you.', [
      'jobssh controller --namespace jobssh-system --kinds job,statefulset',
    ]),
  ),
)
  .option('-n, --namespace <name>', 'where the Lease and the certificate are kept', 'jobssh-system')
  .option('--name <name>', 'the name of the Service, the Lease and the webhook configuration', 'jobssh')
  .option('--kinds <kinds>', 'the job kinds to serve (default: all)')
  .option('--namespaces <names>', 'the namespaces to serve (default: all)')
  .option('--webhook-port <port>', 'the HTTPS port', '9443')
  .option('--metrics-port <port>', 'the port of /metrics, /healthz and /readyz', '8080')
  .option('--key-pool <number>', 'how many RSA keys the leader makes ahead', '256')
  .option('--certificate-lifetime <duration>', 'the life of the serving certificate', '365d')
  .option('--certificate-hosts <names>', 'more names or addresses for the serving certificate')
  .option('--certificate-secret <name>', 'serve the certificate in this Secret, and issue none')
  .option('--shutdown-delay <duration>', 'how long to go on answering admissions after SIGTERM', '0s')
  .option('--log-level <level>', 'debug, info, warn or error', 'info')
  .action(async (flags: Record<string, unknown>) =>
    exitWith(await (await import('./controller.js')).controller(flags)),
  );

program.addHelpText(
  'after',
  `\nExamples:\n  ${name} status -A\n  ${name} doctor job/ring\n  ${name} render -f job.yaml\n
Exit status: 0 if all is well, 1 if a problem was found, 2 for a usage or connection error.`,
);

// A reader such as head may close the pipe early.
process.stdout.on('error', (error: NodeJS.ErrnoException) =>
  process.exit(error.code === 'EPIPE' ? process.exitCode : 2),
);

try {
  await program.parseAsync(commandFirst(process.argv.slice(2)), { from: 'user' });
} catch (error) {
  if (!(error instanceof CommanderError)) process.stderr.write(`error: ${(error as Error).message}\n`);
  // A command that failed half-way may have left a server or a connection open.
  process.stderr.write('', () => process.exit(error instanceof CommanderError && error.exitCode === 0 ? 0 : 2));
}
