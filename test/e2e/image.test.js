import { readFileSync } from 'node:fs';
import { create, newNamespace, removeNamespaces } from '../support/kube.js';
import { ended } from '../support/pods.js';
import { must } from '../support/shell.js';

const { version } = JSON.parse(readFileSync('package.json', 'utf8'));
const fromImage = async (name) => JSON.parse(await must('tar', ['-xOf', 'build/jobssh-image.tar', name]));

afterAll(removeNamespaces);

test('the image has OCI labels', async () => {
  const [{ Config }] = await fromImage('manifest.json');
  expect((await fromImage(Config)).config.Labels).toMatchObject({
    'org.opencontainers.image.title': 'jobssh',
    'org.opencontainers.image.version': version,
    'org.opencontainers.image.licenses': 'Apache-2.0',
    'org.opencontainers.image.revision': expect.stringMatching(/^[0-9a-f]{40}$/),
  });
});

test('any user finds the licence, the notices and the record of the toolkit in the image', async () => {
  const script = `head -qn 5 /app/LICENSE; grep '^sshpk ' /app/THIRD-PARTY-NOTICES.txt
    cd /usr/share/doc/jobssh-toolkit; grep ^openssh components.tsv; ls openssh`;
  const namespace = await newNamespace();
  await create(namespace, {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name: 'look' },
    spec: {
      restartPolicy: 'Never',
      securityContext: { runAsUser: 54321 },
      containers: [{ name: 'main', image: 'jobssh:dev', command: ['sh', '-ec', script] }],
    },
  });
  expect(await ended(namespace, 'look')).toEqual({
    phase: 'Succeeded',
    log: expect.stringMatching(/Apache License[^]*\nsshpk \S+ \(MIT\)\nopenssh\t.*sshd.*\ncopyright\n$/),
  });
});
