import { engineArguments, runCommand } from '../command-line.js';
import { link } from '../link/link.js';

runCommand('link', () => link(engineArguments.slice(1)));
