import { once } from 'node:events';
import https from 'node:https';
import { issueServingCertificate } from '../../src/webhook/x509.js';
import { IMAGE, SERVE, SLEEP, STOCK_SSHD } from '../support/jobs.js';
import { create, newNamespace, pathTo, remove, request, secretWith } from '../support/kube.js';
import { expectLogin, sh } from '../support/pods.js';
import { eventually } from '../support/shell.js';
import { pair, useInstalledJobssh } from './installed.js';

useInstalledJobssh();

const AS_USER = 'test.local/as-user:1';
const RESTRICTED = { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ['ALL'] } };

/** a-0 runs serve and a-1 the image's stock sshd, so logins both ways try both. */
const BOTH = ['sh', '-c', `case $(hostname) in *-0) exec ${SERVE[0]} ;; *) exec ${STOCK_SSHD.join(' ')} ;; esac`];

async function expectBothWays([first, second], uid) {
  for (const [pod, peer] of [
    [first, 'a-1'],
    [second, 'a-0'],
  ]) {
    expect(await sh(pod, `ssh ${peer} 'hostname; id -u; echo \${SSH_CONNECTION##* }'`)).toEqual({
      code: 0,
      stdout: `${peer}\n${uid}\n22\n`,
      stderr: '',
    });
  }
}

test.concurrent.each([
  ['root with fsGroup', {}, { securityContext: { fsGroup: 1337 } }, {}, 0],
  [
    'root with a read-only root and a volume at /run',
    {},
    { volumes: [{ name: 'run', emptyDir: {} }] },
    { securityContext: { readOnlyRootFilesystem: true }, volumeMounts: [{ name: 'run', mountPath: '/run' }] },
    0,
  ],
  ['runAsUser 1000', {}, { securityContext: { runAsUser: 1000 } }, {}, 1000],
  [
    'a uid that is not in /etc/passwd',
    {},
    { securityContext: { runAsUser: 1000680000, fsGroup: 1000680000 } },
    {},
    1000680000,
  ],
  ['nobody, who has no shell and no home', {}, {}, { securityContext: { runAsUser: 65534 } }, 65534],
  [
    'root in an image with no host keys and no /run/sshd',
    {},
    {},
    { image: AS_USER, securityContext: { runAsUser: 0 } },
    0,
  ],
  ["an image's own USER with runAsNonRoot", {}, { securityContext: { runAsNonRoot: true } }, { image: AS_USER }, 1000],
  ['an ssh-dir that is no home', { 'ssh-dir': '/opt/keys/' }, {}, {}, 0],
])('%s logs in on port 22', async (_name, options, pod, container, uid) => {
  await expectBothWays(await pair(options, { ...pod, container: { command: BOTH, ...container } }), uid);
});

test.concurrent(
  "an image's own USER with ssh-dir logs in, keeps the image's config, and can write to ~/.ssh",
  async () => {
    const pods = await pair({ 'ssh-dir': '/home/mpiuser/.ssh' }, { container: { image: AS_USER, command: BOTH } });
    await expectBothWays(pods, 1000);
    const script = "touch ~/.ssh/mine && ssh -G git.example.com 2>/dev/null | grep '^user ' && ls ~/.ssh";
    expect((await sh(pods[0], script)).stdout).toBe(
      'user from-the-image\nauthorized_keys\nconfig\nid_rsa\nid_rsa.pub\nmine\n',
    );
  },
);

test.concurrent.each([
  ['a volume', '/home/me', [{ name: 'home', mountPath: '/home/me/' }], '/home/me'],
  ["one of the image's directories", '/tmp', [], '/tmp'],
  ['a directory that a volume hides', '/home/mpiuser', [{ name: 'home', mountPath: '/home' }], '/'],
  ['a directory that is not there', '/nowhere', [], '/'],
])('an unknown uid whose HOME is %s logs in quietly, there if it exists', async (_name, value, volumeMounts, start) => {
  const container = { command: BOTH, env: [{ name: 'HOME', value }], volumeMounts };
  const volumes = [{ name: 'home', emptyDir: {} }];
  const [pod] = await pair({}, { securityContext: { runAsUser: 43210 }, volumes, container });
  expect(await sh(pod, 'ssh a-0 pwd; ssh a-1 pwd')).toEqual({ code: 0, stdout: `${start}\n${start}\n`, stderr: '' });
});

test.concurrent('a container that starts as root and then becomes the owner of ssh-dir logs in', async () => {
  const [pod] = await pair({ 'ssh-dir': '/home/mpiuser/.ssh' }, { container: { command: BOTH } });
  expect(await sh(pod, "su mpiuser -c 'ssh a-1 whoami'")).toEqual({ code: 0, stdout: 'mpiuser\n', stderr: '' });
});

test.concurrent('a restricted pod under a ResourceQuota logs in and stays Guaranteed', async () => {
  const namespace = await newNamespace({ 'pod-security.kubernetes.io/enforce': 'restricted' });
  const amounts = { cpu: '300m', memory: '128Mi' };
  const hard = { 'requests.cpu': '600m', 'requests.memory': '256Mi', 'limits.cpu': '600m', 'limits.memory': '256Mi' };
  await create(namespace, { apiVersion: 'v1', kind: 'ResourceQuota', metadata: { name: 'exact' }, spec: { hard } });
  const securityContext = { runAsNonRoot: true, runAsUser: 54321, seccompProfile: { type: 'RuntimeDefault' } };
  const container = { command: BOTH, securityContext: RESTRICTED, resources: { requests: amounts, limits: amounts } };
  const pods = await pair({}, { securityContext, container }, namespace);
  await expectBothWays(pods, 54321);
  expect(pods.map(({ status }) => status.qosClass)).toEqual(['Guaranteed', 'Guaranteed']);
});

test.concurrent(
  'a later webhook adds fsGroup and a sidecar: the pod logs in, and the sidecar has no keys',
  async () => {
    const { ca, cert, key } = await issueServingCertificate(['127.0.0.1'], new Date(), 3_600_000);
    const server = https.createServer({ cert, key }, async (incoming, response) => {
      const { uid } = JSON.parse(Buffer.concat(await incoming.toArray())).request;
      const changes = [
        { op: 'add', path: '/spec/securityContext/fsGroup', value: 1337 },
        { op: 'add', path: '/spec/containers/-', value: { name: 'proxy', image: IMAGE, command: SLEEP } },
      ];
      const answer = { uid, allowed: true, patchType: 'JSONPatch', patch: btoa(JSON.stringify(changes)) };
      response
        .setHeader('Content-Type', 'application/json')
        .end(JSON.stringify({ apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', response: answer }));
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const namespace = await newNamespace({ mesh: 'on' });
    const webhook = {
      name: 'mesh.example.com',
      clientConfig: { url: `https://127.0.0.1:${server.address().port}/`, caBundle: btoa(ca) },
      rules: [{ apiGroups: [''], apiVersions: ['v1'], resources: ['pods'], operations: ['CREATE'] }],
      namespaceSelector: { matchLabels: { mesh: 'on' } },
      admissionReviewVersions: ['v1'],
      sideEffects: 'None',
    };
    await create(undefined, {
      apiVersion: 'admissionregistration.k8s.io/v1',
      kind: 'MutatingWebhookConfiguration',
      metadata: { name: 'zz-mesh' },
      webhooks: [webhook],
    });
    try {
      const probe = { metadata: { name: 'probe' }, spec: { containers: [{ name: 'main', image: IMAGE }] } };
      await eventually(
        async () =>
          (await request('POST', `${pathTo('pods', namespace)}?dryRun=All`, probe)).spec.containers.length === 2,
      );
      const pods = await pair({}, { container: { command: BOTH } }, namespace);
      expect(pods[0].spec.securityContext.fsGroup).toBe(1337);
      await expectBothWays(pods, 0);
      expect(await sh(pods[0], 'ls -d /etc/jobssh* /root/.ssh/* 2>/dev/null | wc -l', 'proxy')).toMatchObject({
        stdout: '0\n',
      });
    } finally {
      await remove('mutatingwebhookconfigurations', undefined, 'zz-mesh');
      server.close().closeAllConnections();
    }
  },
);

test.concurrent('a plain root pod gets mounts alone, in init containers too, and can write to ~/.ssh', async () => {
  const initContainers = [
    {
      name: 'init',
      image: IMAGE,
      command: ['sh', '-c', 'cd /root/.ssh && cat id_rsa id_rsa.pub authorized_keys config >/dev/null'],
    },
  ];
  const [pod] = await pair({ agent: 'false' }, { initContainers });
  expect(pod.spec.initContainers.map(({ name }) => name)).toEqual(['init']);
  expect(
    await sh(pod, 'echo line >>~/.ssh/known_hosts && ssh-keygen -q -t ed25519 -N "" -f ~/.ssh/id_ed25519'),
  ).toMatchObject({ code: 0 });
  await expectLogin(pod, 'a-1');
});

test.concurrent.each([
  ['a read-only volume at ~/.ssh', {}, {}, '/root/.ssh'],
  ['a read-only volume over the home', {}, {}, '/root'],
  [
    'a read-only volume over a non-root home',
    { 'ssh-dir': '/home/mpiuser/.ssh' },
    { runAsUser: 1000 },
    '/home/mpiuser',
  ],
])("with %s, logins work and the author's files are untouched", async (_name, options, securityContext, mountPath) => {
  const namespace = await newNamespace();
  await create(namespace, secretWith('mine', { id_rsa: 'my own key\n' }));
  const pod = {
    securityContext,
    volumes: [{ name: 'mine', secret: { secretName: 'mine' } }],
    container: { command: BOTH, volumeMounts: [{ name: 'mine', mountPath }] },
  };
  const pods = await pair(options, pod, namespace);
  await expectBothWays(pods, securityContext.runAsUser ?? 0);
  expect((await sh(pods[0], `cd ${mountPath} && ls -A | grep -v '^\\.\\.' && cat id_rsa`)).stdout).toBe(
    'id_rsa\nmy own key\n',
  );
});

test.concurrent(
  'containers with different users each get keys that they can use; one with no shell stops nothing',
  async () => {
    const containers = [
      { name: 'exporter', image: 'test.local/busybox:1', command: SLEEP },
      { name: 'main', image: IMAGE, command: SERVE, securityContext: { runAsUser: 1000 } },
      { name: 'root', image: IMAGE, command: SLEEP },
    ];
    const [pod] = await pair({}, { securityContext: { fsGroup: 7 }, containers });
    expect(pod.spec.initContainers.map(({ image }) => image)).toEqual(['jobssh:dev', IMAGE, IMAGE]);
    expect(await sh(pod, 'ssh a-1 whoami', 'main')).toEqual({ code: 0, stdout: 'mpiuser\n', stderr: '' });
    expect(await sh(pod, 'ssh mpiuser@a-1 whoami', 'root')).toEqual({ code: 0, stdout: 'mpiuser\n', stderr: '' });
  },
);
