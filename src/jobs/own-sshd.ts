// The examples of mpi-operator and Trainer start `sshd -f` with a config of the image's, which reads nothing of ours.
// It has a port of its own, and serves ~/.ssh/id_rsa as its host key.
import { hasDefaultSshd } from './commands.js';
import type { Job } from './job.js';
import type { TaskSpec } from './kind.js';
import { commandLine } from './main-container.js';
import type { Problem } from './refusal.js';
import { probedPort, type Container } from './schema.js';
import { annotationFor } from './settings.js';

const OR_SERVE = 'or make /etc/jobssh/serve its command';

/** For the tasks to which an operator gives keys: why an sshd that the author starts would refuse the job's logins. */
export function ownSshdObstacles(job: Job, tasks: TaskSpec[]): Problem[] {
  return tasks.flatMap(({ name, template, operatorSsh }) => {
    const container = template.spec.containers.find((each) => each.name === operatorSsh?.container);
    if (!container || hasDefaultSshd(container, operatorSsh)) return [];
    const options = /\bsshd( +-[^;&|\n]{0,500})/.exec(commandLine(container))?.[1] ?? '';
    const hasOwnConfig = / -[A-Za-z]*f/.test(options);
    const port = options ? visiblePort(container, options) : undefined;
    const isAmiss = port === undefined ? hasOwnConfig && !hasFixedPort(job) : port !== job.settings.port;
    return [...(isAmiss ? [portProblem(name, port)] : []), ...(hasOwnConfig ? keyProblems(job, name) : [])];
  });
}

function hasFixedPort({ portIsSet, settings }: Job): boolean {
  return portIsSet && settings.port !== 'auto';
}

/** A probe tells only of a container that runs nothing but sshd. */
function visiblePort(container: Container, options: string): number | undefined {
  const given = / -(?:[De]*p|o ?["']?Port[ =]) ?(\d{1,5})\b/i.exec(options)?.[1];
  if (given) return Number(given);
  return /^\S*sshd /.test(commandLine(container)) ? probedPort(container, container.readinessProbe) : undefined;
}

function portProblem(task: string, port: number | undefined): Problem {
  const code = 'own-sshd-port';
  if (port !== undefined) {
    const problem = `task ${task} starts its own sshd on port ${port}, which is not the job's port`;
    return { problem, fix: `set jobssh.dev/port: "${port}", ${OR_SERVE}`, code };
  }
  const problem = `task ${task} starts sshd with a config of its own, whose port jobssh cannot see`;
  return { problem, fix: `set jobssh.dev/port to it (Kubeflow's images use "2222"), ${OR_SERVE}`, code };
}

function keyProblems({ settings }: Job, task: string): Problem[] {
  const options = [
    ...(settings.keyType.startsWith('rsa') || settings.privateKeySecret ? [] : [annotationFor('keyType')]),
    ...(settings.keyScope === 'replica' ? [annotationFor('keyScope')] : []),
    ...(settings.keyLifetime ? [annotationFor('keyLifetime')] : []),
  ];
  if (options.length === 0) return [];
  const problem = `task ${task} starts sshd with a config of its own, which needs one lasting RSA key for the whole job`;
  return [{ problem, fix: `leave ${options.join(' and ')} at the default, ${OR_SERVE}`, code: 'own-sshd-keys' }];
}
