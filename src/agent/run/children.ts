// Starts the leader's children: the author's command, and the steps before and after it.
import { LIVE_DIR } from '../../ssh/paths.js';
import { findOnPath } from '../pod.js';
import type { Command } from '../policy/leader-state.js';
import type { Task } from '../policy/step.js';
import { sendSignal, spawnKept, statusOfFailedStart, type Launch } from '../system/children.js';
import { close, pipe } from '../system/descriptors.js';
import { SystemError } from '../system/engine.js';
import { readFileIfAny } from '../system/files.js';
import { now, onSignal, within } from '../system/loop.js';
import { environment, print, type Environment } from '../system/self.js';
import { Reader, Writer } from '../system/streams.js';
import type { Container } from './container.js';

const BINDING_VARIABLES = ['OMPI_MCA_hwloc_base_binding_policy', 'PRTE_MCA_hwloc_default_binding_policy'];
/** For the command's last output, unless it has left something in the background. */
const LAST_OUTPUT_MS = 1000;

export function describeCommand([first = '']: string[], path: string): Command {
  // The name goes into messages, where it must stay plain words on one line.
  const plain = first.replace(/[^\w./+=@:, -][^]*/, '').slice(0, 100);
  // A whole command line that was given as one word may hold a secret, and the name goes into the pod's status.
  const program = (findOnPath(first, path) ? plain : plain.replace(/[ =].*/, '')) || 'the command';
  const isSet = (name: string): boolean => Boolean(environment.get(name));
  return {
    program,
    hidesLosses: isSet('I_MPI_HYDRA_HOST_FILE'),
    hasCopies: isSet('JOBSSH_UPLOAD') || isSet('JOBSSH_DOWNLOAD'),
  };
}

export class Children {
  private lastPrint?: number;
  private waitingRelays = 0;
  private commandPid?: number;
  private readonly output = new Writer(1, true);

  constructor(
    private readonly container: Container,
    private readonly words: string[],
  ) {
    for (const signal of ['HUP', 'USR1', 'USR2'] as const)
      onSignal(signal, () => this.commandPid && sendSignal(this.commandPid, signal));
  }

  /** When the command last wrote, if its output is watched. One that waits for its reader has not stalled. */
  get printedAt(): number | undefined {
    return this.waitingRelays > 0 ? now() : this.lastPrint;
  }

  /** Gives its status. */
  async run(task: Task): Promise<number> {
    const { container } = this;
    const stage = `${LIVE_DIR}/stage`;
    const words =
      task.is === 'command'
        ? this.words
        : task.is === 'upload'
          ? [stage, 'before']
          : [stage, 'after', `${task.status}`];
    const launch: Launch = {
      words,
      environment: withOwnBinding(container.environmentWith(container.variables)),
      stdio: [0, 1, 2],
      newSession: container.needsOwnSessions,
    };
    this.lastPrint = undefined;
    try {
      const relays = task.is === 'command' && task.watched ? [this.relay(launch, 1), this.relay(launch, 2)] : [];
      const child = await spawnKept(launch, (keeper) => container.work.addKeeper(keeper)).finally(() => {
        for (const fd of launch.stdio) if (fd !== null && fd > 2) close(fd);
      });
      if (task.is === 'command') this.commandPid = child.pid;
      const status = await child.status;
      if (this.commandPid === child.pid) this.commandPid = undefined;
      if (relays.length > 0) await this.finish(relays);
      return status;
    } catch (error) {
      if (!(error instanceof SystemError)) throw error;
      // This is the command's own last output, and no line of run's.
      print(2, `cannot start ${error.message}\n`);
      return statusOfFailedStart(error);
    }
  }

  /** Neither a reader that has stopped nor a child that floods the log must keep the pod. */
  async flush(): Promise<void> {
    await within(10 * LAST_OUTPUT_MS, this.output.flushed());
  }

  /** For stall-timeout, the output passes through a pipe. */
  private async relay(launch: Launch, fd: 1 | 2): Promise<void> {
    const [reading, writing] = pipe();
    launch.stdio[fd] = writing;
    this.lastPrint = now();
    const reader = new Reader(reading);
    for (let bytes; !this.output.isBroken && (bytes = await reader.chunk());) {
      this.output.write(bytes, fd);
      this.waitingRelays++;
      await this.output.room();
      this.waitingRelays--;
      if (this.lastPrint !== undefined) this.lastPrint = now();
    }
    reader.close();
  }

  /** What the command has printed comes before our word on its end. */
  private async finish(relays: Promise<void>[]): Promise<void> {
    await this.flush();
    await within(LAST_OUTPUT_MS, Promise.all(relays));
    await this.flush();
  }
}

/**
 * Admission cannot know whether a pod has cores of its own, so it has turned Open MPI's binding off. A pod that may use
 * just as many cores as it asked for owns them.
 */
function withOwnBinding(variables: Environment): Environment {
  const ranges = /^Cpus_allowed_list:\s*(.*)/m.exec(readFileIfAny('/proc/self/status') ?? '')?.[1]?.split(',') ?? [];
  const sizes = ranges
    .map((range) => range.split('-').map(Number))
    .map(([first = 0, last = first]) => last - first + 1);
  const ownsCores = variables.get('JOBSSH_OWN_CPUS') === `${sizes.reduce((sum, size) => sum + size, 0)}`;
  if (ownsCores && variables.get(BINDING_VARIABLES[0] ?? '') === 'none')
    for (const name of BINDING_VARIABLES) variables.delete(name);
  return variables;
}
