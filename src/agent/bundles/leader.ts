import { calledAs, runCommand } from '../command-line.js';
import { lead } from '../run/lead.js';
import { run } from '../run/run.js';

runCommand('run', () => run(calledAs().args, lead));
