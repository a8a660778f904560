import { Failure, asksForHelp, operandsIn, say, showUsage } from '../command-line.js';
import { fanOut, ownHost, readHosts, waitSeconds } from '../pod.js';
import { someOf } from '../policy/step.js';
import { TASK_FLAG, dial, fanOutTo, greet, hangUp } from '../tasks.js';
import { receive, send } from '../wire.js';
import type { Directories } from './archive.js';
import { Draft } from './draft.js';
import {
  absence,
  cannotRead,
  cannotStore,
  dialerFor,
  leavingNoDrafts,
  receiveCopy,
  sendCopy,
  sourcePath,
  type Trouble,
} from './transfer.js';

const USAGE = `spread PATH: copies a file or directory to the same path on every other host of the hostfile, with its modes, times and
links. A directory that a host has already keeps its other files. It fails, and names the hosts, unless all got the copy.`;

/** The copy's pieces follow it. `host` is the one that has the task, and passes the copy on to `others`. */
interface Task {
  type: 'task';
  host: string;
  others: string[];
  path: string;
  fanOut: number;
  waitSeconds: number;
}

type News = Trouble | { type: 'stored'; host: string };
/** `arrived` says that the host has the whole copy, and sees to the others. */
type FromTask = News | { type: 'arrived' } | { type: 'end' };

export async function spread(args: string[]): Promise<number> {
  if (args[0] === TASK_FLAG) return leavingNoDrafts(serveTask);
  if (asksForHelp(args)) return showUsage(USAGE, true);
  const [given, ...more] = operandsIn(args);
  if (given === undefined || more.length > 0) return showUsage(USAGE, false);
  const [path, host] = [sourcePath(given), ownHost()];
  const others = readHosts().flatMap(({ name }) => (name === host ? [] : name));
  const task: Task = { type: 'task', host, others, path, fanOut: fanOut(), waitSeconds: waitSeconds() };
  const complaint = absence(host, path);
  if (complaint) throw new Failure(complaint);
  return leavingNoDrafts(async () => {
    const missing = new Set(others);
    await handOut(task, { top: path }, (news) => (news.type === 'stored' ? missing.delete(news.host) : say(news.text)));
    if (missing.size > 0) throw new Failure(`${path} did not reach ${missing.size} host(s): ${someOf([...missing])}`);
    return 0;
  });
}

/** `source` is the caller's own tree, or the draft of a host that passes a copy on. */
async function handOut(
  task: Task,
  source: { top: string; directories?: Directories },
  tell: (news: News) => unknown,
): Promise<void> {
  if (task.others[0] === undefined) return;
  const dialer = await dialerFor(task.others[0], task.waitSeconds, source.directories === undefined);
  let isUnreadable = false;
  // What one host cannot store may fit none, and must not go from here to every host.
  let spareCopies = task.fanOut;
  await fanOutTo(task.others, task.fanOut, async (host, others) => {
    const login = isUnreadable ? undefined : await dial(dialer, host);
    if (!login) return isUnreadable;
    send<Task>(login.input, { ...task, host, others });
    const sent = sendCopy(login.input, source.top, source.directories).catch((error: unknown) => {
      if (!isUnreadable) tell({ type: 'trouble', text: cannotRead(task.host, error) });
      isUnreadable = true;
      login.input.close();
    });
    let hasArrived = false;
    for (let message; (message = await receive<FromTask>(login.output)) && message.type !== 'end';) {
      if (message.type === 'arrived') hasArrived = true;
      else tell(message);
    }
    await Promise.all([hangUp(login), sent]);
    return hasArrived || spareCopies-- <= 0;
  });
}

async function serveTask(): Promise<number> {
  const { input, output } = greet();
  const tell = (message: FromTask): void => send(output, message);
  const task = await receive<Task>(input);
  if (!task) return 1;
  try {
    const draft = new Draft(task.path);
    if (await receiveCopy(input, draft)) {
      tell({ type: 'arrived' });
      // It passes on what arrived, and not its own directory, which may hold more.
      await handOut(task, draft.unpacker, tell);
      draft.place();
      tell({ type: 'stored', host: task.host });
    }
  } catch (error) {
    tell({ type: 'trouble', text: cannotStore(task.host, task.path, error) });
  }
  // The caller may return at the last word, and must then find no draft.
  for (const draft of Draft.all) draft.discard();
  tell({ type: 'end' });
  await output.flushed();
  return 0;
}
