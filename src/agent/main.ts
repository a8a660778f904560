// /etc/jobssh/agent COMMAND [ARG...]: the interpreter of `run`, `each`, `spread` and `gather`.
import { Failure, engineArguments, runCommand } from './command-line.js';
import { gather } from './copy/gather.js';
import { spread } from './copy/spread.js';
import { each } from './each/each.js';
import { run } from './run/run.js';

const COMMANDS = new Map(Object.entries({ run, each, spread, gather }));

const [, path = 'agent', ...args] = engineArguments;
const name = path.slice(path.lastIndexOf('/') + 1);

runCommand(name, () => {
  const command = COMMANDS.get(name);
  if (!command) throw new Failure(`call the agent by one of its names: ${[...COMMANDS.keys()].join(', ')}.`, 2);
  return command(args);
});
