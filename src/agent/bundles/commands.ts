import { Failure, calledAs, runCommand } from '../command-line.js';
import { gather } from '../copy/gather.js';
import { spread } from '../copy/spread.js';
import { each } from '../each/each.js';

const { name, args } = calledAs();

runCommand(name, () => {
  const command = new Map(Object.entries({ each, spread, gather })).get(name);
  if (!command) throw new Failure('call the agent as run, each, spread or gather.', 2);
  return command(args);
});
