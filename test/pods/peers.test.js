// Which addresses count as peers, and how long a peer that has gone is awaited.
import { RUN, sh, withJob } from './job.js';

const SERVE = { command: ['/etc/jobssh/serve'] };
const OTHER_SSHD = {
  command: sh("ssh-keygen -qt ecdsa -N '' -f /tmp/key; exec /usr/sbin/sshd -De -f /dev/null -h /tmp/key"),
};
const addressOf = ({ number }) => `10.77.0.${number}`;
const ACCEPT = 'ssh -o BatchMode=yes -o StrictHostKeyChecking=accept-new';

test.concurrent.each([{}, { port: '2222' }])('with %j an in-house server keeps the settings of the image', (options) =>
  withJob([], { options }, async (job) => {
    const [own, peer, server] = [job.start(0, SERVE), job.start(1, SERVE), job.start('git', OTHER_SSHD)];
    await server.shows('Server listening');
    const { stderr } = await own.sh(`${ACCEPT} ${addressOf(server)} true`);
    expect(stderr).toMatch(/Permanently added[^]*Permission denied/);
    expect(await own.sh(`ssh ${addressOf(peer)} hostname`)).toMatchObject({ code: 0, stdout: 'j-1\n' });
  })(),
);

test.concurrent(
  'an impostor at a listed address is refused, even if known_hosts has its key',
  withJob([], {}, async (job) => {
    const [own, impostor] = [job.start(0, SERVE), job.start(1, OTHER_SSHD)];
    await impostor.shows('Server listening');
    const login = `${ACCEPT} ${addressOf(impostor)} true`;
    for (const script of [login, `mkdir -p ~/.ssh; ssh-keyscan ${addressOf(impostor)} >~/.ssh/known_hosts; ${login}`])
      expect((await own.sh(script)).stderr).toContain('Host key verification failed');
  }),
);

test.concurrent(
  'a silent address that no name lists is awaited as a peer',
  withJob([], {}, async (job) => {
    const own = job.start(0, SERVE);
    const late = job.start('late', {
      command: sh('until [ -e /shared/go ]; do sleep 0.2; done; exec /etc/jobssh/serve'),
    });
    const login = own.sh(`ssh ${addressOf(late)} hostname & sleep 2; touch /shared/go; wait $!`);
    expect(await login).toMatchObject({ code: 0, stdout: 'late\n' });
  }),
);

test.concurrent.each([
  ['for 30 s', {}, SERVE, 'ssh j-1 true', 30],
  ['for 30 s, also where wait saw it', {}, SERVE, '/etc/jobssh/wait', 30],
  ['as long as the job says', { 'wait-timeout': '10m' }, SERVE, 'ssh j-1 true', 600],
  ['in full under run', {}, { command: [RUN, 'sleep', 'infinity'] }, '/etc/jobssh/wait', 600],
])('a host that has answered and gone is awaited %s', (_name, options, start, first, seconds) =>
  withJob([], { options }, async (job) => {
    const [own, peer] = [job.start(0, start), job.start(1, SERVE)];
    expect(await own.sh(first)).toMatchObject({ code: 0 });
    await peer.kill();
    const { stderr } = await own.sh('sleep 5; timeout 36 ssh j-1 true');
    expect(stderr).toMatch(seconds === 30 ? /gave up on j-1\S* after 30s/ : /still waiting for j-1\S*, for 600s/);
  })(),
);
