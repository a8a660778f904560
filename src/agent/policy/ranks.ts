// Which of a job's processes are its ranks: the topmost programs, seen through shells, launchers and filters.
import { MPI_DAEMONS } from '../launchers.js';
import { childrenOf, isAlive, parentOf, pipeAt, roleOf, type Process, type Role } from './processes.js';

export interface Ranks {
  ranks: Process[];
  /** The shells above the ranks. */
  shells: Process[];
  /** Those shells, and the programs that read a rank's output, by generation. The innermost come first. */
  waves: Process[][];
  filters: Process[];
  /** One child of each MPI daemon that has any. */
  underDaemons: Process[];
}

/** `work` holds whole trees. */
export function findRanks(work: Process[]): Ranks {
  const table = work.filter(isAlive);
  const roles = new Map(table.map((process) => [process, roleOf(process, table)]));
  const withRole = (processes: Process[], ...wanted: Role[]): Process[] =>
    processes.filter((process) => wanted.some((role) => roles.get(process) === role));
  const found: Ranks = { ranks: [], shells: [], waves: [], filters: [], underDaemons: [] };
  let generation = table.filter((process) => !parentOf(process, table));
  let plumbing: Process[] = [];
  while (generation.length + plumbing.length > 0) {
    const passedOn = withRole(plumbing, 'carrier', 'each');
    generation = [...generation, ...passedOn];
    const working = generation.filter((process) => roles.get(process) !== 'filter');
    // Like a filter, such a process carries a rank's output. If it does not end with its input, its turn comes later.
    const fed = withRole(working, 'shell', 'program').filter((process) => isFedBy(working, process));
    const others = working.filter((process) => !fed.includes(process));
    const shells = withRole(others, 'shell');
    found.ranks.push(...withRole(others, 'program'));
    found.shells.push(...shells);
    if (fed.length + shells.length > 0) found.waves.unshift([...fed, ...shells]);
    found.filters.push(...withRole(generation, 'filter'));
    // A filter that writes to a paused shell could never finish.
    if (shells.some((shell) => isFedBy(found.filters, shell))) found.filters = [];
    for (const daemon of generation.filter(({ name }) => MPI_DAEMONS.includes(name)))
      found.underDaemons.push(...childrenOf([daemon], table).slice(-1));
    const scripts = [...withRole(generation, 'script'), ...plumbing.filter((process) => !passedOn.includes(process))];
    plumbing = childrenOf(scripts, table);
    generation = childrenOf([...withRole(generation, 'carrier', 'each'), ...shells], table);
  }
  return found;
}

function isFedBy(writers: Process[], reader: Process): boolean {
  const input = pipeAt(reader, 0);
  return input !== undefined && writers.some((writer) => pipeAt(writer, 1) === input);
}
