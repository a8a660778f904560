// The logins of one level of `each`, whose messages it passes on.
import { waitSeconds } from '../pod.js';
import type { Piped, Ssh } from '../ssh.js';
import { encode } from '../system/engine.js';
import { inBackground, now } from '../system/loop.js';
import { dial, fanOutTo, hangUp, type Dialer } from '../tasks.js';
import { receive, send } from '../wire.js';
import type { FromTask, Job, Target, ToTask } from './protocol.js';

export interface Sink {
  take(message: FromTask): void;
  /** Settles when it can take more. */
  room(): Promise<void>;
}

const ALIVE_SECONDS = 15;

export class Relay {
  isStopped = false;
  /** Each with whether it has its task. */
  readonly logins = new Map<Piped, boolean>();

  constructor(private readonly sink: Sink) {}

  /** Has the command run on these hosts, and gives the sink one result for each. */
  async reach(ssh: Ssh, job: Job, targets: Target[]): Promise<void> {
    // Silence alone ends nothing before wait-timeout.
    const beats = Math.max(8, Math.floor(waitSeconds() / ALIVE_SECONDS) + 1);
    const dialer: Dialer = {
      ssh,
      options: [`-oServerAliveInterval=${ALIVE_SECONDS}`, `-oServerAliveCountMax=${beats}`],
      deadline: now() + job.waitSeconds * 1000,
      onError: (host, line) => this.complain(host, line),
      onOutput: (host, line) => this.complain(host, line),
      onStart: (login) => this.add(login),
    };
    await fanOutTo(targets, job.fanOut, async (own, others) => {
      const login = this.isStopped ? undefined : await dial(dialer, own.host);
      if (login) await this.assign(login, { type: 'task', job, own, others });
      else this.sink.take({ type: 'result', host: own.host });
      return login !== undefined;
    });
  }

  add(login: Piped): void {
    this.logins.set(login, false);
    inBackground(login.status.then(() => this.logins.delete(login)));
  }

  /** Gives a task to a far end that has greeted, and passes on what it says. */
  async assign(login: Piped, task: ToTask & { type: 'task' }): Promise<void> {
    const awaited = new Set([task.own, ...task.others].map(({ host }) => host));
    if (this.logins.has(login)) this.logins.set(login, true);
    send(login.input, task);
    const onNoise = (line: string): void => this.complain(task.own.host, line);
    for (let message; (message = await receive<FromTask>(login.output, onNoise)) && message.type !== 'end';) {
      if (message.type === 'result') awaited.delete(message.host);
      this.sink.take(message);
      await this.sink.room();
    }
    // What ssh has to say of a lost connection comes before the result.
    await hangUp(login);
    for (const host of awaited) this.sink.take({ type: 'result', host });
  }

  /** The commands that have started get their time to end, and are still heard. */
  stop(): void {
    this.isStopped = true;
    for (const [login, hasTask] of this.logins) {
      login.input.close();
      if (!hasTask) login.kill();
    }
  }

  signal(signal: 'USR1' | 'USR2'): void {
    for (const [login, hasTask] of this.logins) if (hasTask) send<ToTask>(login.input, { type: 'signal', signal });
  }

  /** What ssh or a login shell says is that host's error output. */
  complain(host: string, line: string): void {
    if (line) this.sink.take({ type: 'output', fd: 2, payload: encode(`${host}: ${line}\n`) });
  }
}
