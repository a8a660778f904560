import { LAUNCHER_PROGRAMS } from '../agent/launchers.js';
import { commandLine, type Commanded } from './main-container.js';
import type { Container } from './schema.js';

/** Whether a container's command calls a launcher, also under a name such as Debian's mpirun.mpich. */
export function showsLauncher(container: Commanded): boolean {
  return commandLine(container)
    .split(/[\s;&|(]/)
    .some((word) => LAUNCHER_PROGRAMS.includes(word.slice(word.lastIndexOf('/') + 1).split('.')[0] ?? ''));
}

/** The ssh options that Open MPI and Hydra pass on, then the flags of horovodrun and of DeepSpeed. */
const BEFORE_PORT = [
  /(?:plm_[rs]sh_(?:args|agent)|_EXTRA_ARGS)[= ]["']?(?:ssh )?(?:-o ?\S{1,99} ){0,9}-p ?/,
  /\bhorovodrun(?: -\S{1,99}(?: [^-\s]\S{0,999})?){0,20}? (?:-p|--ssh-port)[= ]/,
  / --ssh_port[= ]/,
];
const LAUNCHER_PORT = new RegExp(`(?:${BEFORE_PORT.map(({ source }) => source).join('|')})(\\d{1,5})\\b`);

/** The port on which a container tells its launcher to log in. That overrides the port in any config. */
export function launcherPort(container: Container): number | undefined {
  const variables = (container.env ?? []).map(({ name, value }) => `${name}=${value}`);
  const text = [commandLine(container), ...variables].join('\n').replace(/(?:\\\n|[ \t])+/g, ' ');
  const port = Number(LAUNCHER_PORT.exec(text)?.[1]);
  return port >= 1 && port <= 65_535 ? port : undefined;
}
