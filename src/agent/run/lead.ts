// The leader's `run`: its links and its children, around the reducer in policy/leader.ts.
import { LIVE_DIR } from '../../ssh/paths.js';
import { Branches } from '../link/branches.js';
import { fanOut, uploadDirectory } from '../pod.js';
import { startLeader, stepLeader } from '../policy/leader.js';
import type { Leader } from '../policy/leader-state.js';
import type { Effect, Layout, LeaderEvent } from '../policy/step.js';
import type { Request } from '../protocol.js';
import { logIn } from '../ssh.js';
import { ifPossible } from '../system/engine.js';
import { inBackground, now, sleep, within } from '../system/loop.js';
import { onPrint } from '../system/self.js';
import type { Duplex } from '../system/sockets.js';
import { receive } from '../wire.js';
import { Children, describeCommand } from './children.js';
import type { Container } from './container.js';
import { Driver, leave } from './driver.js';
import { readJobFiles } from './job-files.js';
import { markHost } from './state-directory.js';
import { StoreLink } from './store-link.js';

const TRIAL_MS = 60_000;

export async function lead(container: Container, words: string[]): Promise<number> {
  const { host, ssh } = container;
  let { layout } = readJobFiles(host.identity.host);
  const [leader, effects] = startLeader(host, describeCommand(words, ssh.path), layout, now());
  const link = linkToStore(container, () => tell({ type: 'hosts-fetching' }));
  const children = new Children(container, words, host.results && link?.addToLog.bind(link));
  const tell = (event: LeaderEvent): void => driver.tell(event);
  // What the event leads to, such as a start or a verdict, must rest on the job and the container as they are now.
  const lookAndTell = (event: LeaderEvent): void => {
    container.look();
    tell(event);
  };
  const branches = new Branches(ssh, fanOut(), (message) =>
    (leader.roster.pending.size > 1 ? tell : lookAndTell)({ type: 'message', message }),
  );

  const perform = (effect: Effect): void => {
    if (effect.type === 'save-history') link?.setHistory(effect.history);
    if (effect.type === 'link-to') branches.linkTo(effect.hosts);
    else if (effect.type === 'send-down') branches.sendDown(effect.directive);
    else if (effect.type === 'mark-up') markHost(effect.host, effect.isUp);
    else if (effect.type === 'note-waiting') container.saver.noteWaiting(effect.why);
    else if (effect.type !== 'start') container.perform(effect);
    else
      inBackground(
        children
          .run(effect.watched)
          .then((status) => lookAndTell({ type: 'child-ended', child: effect.child, status })),
      );
  };
  const onTick = (): void => {
    if (leader.phase.is === 'gather') link?.askIfServing();
    lookAndTell({ type: 'tick', printedAt: children.printedAt });
  };
  const driver = new Driver<LeaderEvent>(leader, (event, time) => stepLeader(leader, event, time), perform, onTick);

  const onLayout = (current: Layout): void => {
    if (JSON.stringify(current) !== JSON.stringify(layout)) tell({ type: 'layout', layout: (layout = current) });
  };
  const onRequest = async (request: Request, connection: Duplex): Promise<void> => {
    if (request.type === 'join') tell(request);
    if (request.type === 'log-results') await link?.sendRest(connection);
  };
  driver.start(() => container.open({ tell, onLayout, onRequest }), effects);
  if (!leader.hasReachedSelf)
    inBackground(reachSelf(container, leader).then(() => lookAndTell({ type: 'reached-self' })));
  const exit = await driver.exit;
  branches.linkTo([]);
  await children.flush();
  link?.setHistory(exit.history);
  return leave(container, exit, async () =>
    link?.close(leader.stop && exit.status !== 0 ? undefined : exit.status === 0),
  );
}

function linkToStore({ ssh, host, saver }: Container, onServing: () => void): StoreLink | undefined {
  if (!host.results && !uploadDirectory()) return undefined;
  const link = new StoreLink(ssh, host.identity, onServing);
  if (host.results) onPrint((bytes) => link.addToLog(bytes));
  saver.flushLog = (onTrouble) => link.flush(onTrouble);
  return link;
}

/** The other hosts will log in here too, by this pod's name in DNS. */
async function reachSelf({ ssh, host }: Container, leader: Leader): Promise<void> {
  const target = { host: host.identity.host, command: `${LIVE_DIR}/link --try`, options: ['-n', '-oControlPath=none'] };
  for (let pauseMs = 100; leader.phase.is !== 'exited'; pauseMs = Math.min(2 * pauseMs, 500)) {
    await sleep(pauseMs);
    const login = ifPossible(() => logIn(ssh, target, () => undefined));
    if (!login) continue;
    const greeting = await within(TRIAL_MS, receive(login.output));
    await within(1000, login.status);
    login.kill();
    if (greeting) return markHost(host.identity.host, true);
  }
}
