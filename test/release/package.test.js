// `npm run release` and what it writes. Packing builds dist/ anew, so it is done in a copy of the work tree.
import { existsSync, readFileSync, readdirSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { parse, parseAllDocuments } from 'yaml';
import { CACHE } from '../support/chart.js';
import { must, run, scratch } from '../support/shell.js';

const REPOSITORY = 'registry.example.com:5000/team/jobssh';
const { version, dependencies } = JSON.parse(readFileSync('package.json', 'utf8'));
const home = scratch();
const tree = join(home, 'tree');
const released = (name = '') => join(tree, 'build/release', name);
const read = (...path) => readFileSync(join(...path), 'utf8');
const inTree = (command, ...args) => run(command, args, { cwd: tree });

beforeAll(async () => {
  const copy = `mkdir "$0" && git ls-files -co --exclude-standard | tar -c --ignore-failed-read -T - | tar -x -C "$0"
    cd "$0" && git init -q && git add -A && git -c user.name=test -c user.email=test@example.com commit -qm copy`;
  await must('sh', ['-ec', copy, tree]);
  await must('cp', ['-a', '--reflink=auto', resolve('node_modules'), tree]);
  await must('npm', ['run', 'release', '--', REPOSITORY], { cwd: tree });
}, 1_200_000);

test('the checksums cover the package, the chart, the manifests and the SBOM', async () => {
  const names = [`${version}.cdx.json`, `${version}.tgz`, `${version}.yaml`, `chart-${version}.tgz`];
  const files = names.map((name) => `jobssh-${name}`);
  expect(readdirSync(released()).sort()).toEqual(['SHA256SUMS', ...files]);
  const checked = await must('sha256sum', ['--check', 'SHA256SUMS'], { cwd: released() });
  expect(checked.trim().split('\n').sort()).toEqual(files.map((file) => `${file}: OK`));
});

function expectImage(manifests, image) {
  const objects = parseAllDocuments(manifests).map((document) => document.toJS());
  const [container] = objects.find((object) => object?.kind === 'Deployment').spec.template.spec.containers;
  expect(container).toMatchObject({ image, args: expect.arrayContaining([`--toolkit-image=${image}`]) });
}

test('the chart and the manifests name the released image, for the controller and for the toolkit', async () => {
  const chart = released(`jobssh-chart-${version}.tgz`);
  const helm = (...args) => must(`${CACHE}/env/bin/helm`, args);
  expect(parse(await helm('show', 'chart', chart))).toMatchObject({ version, appVersion: version });
  expectImage(await helm('template', 'jobssh', chart, '--kube-version', '1.30.0'), `${REPOSITORY}:${version}`);
  expectImage(read(released(`jobssh-${version}.yaml`)), `${REPOSITORY}:${version}`);
});

test('the image that is set in the kustomization is the toolkit’s too', async () => {
  const edited = join(home, 'deploy');
  await must('cp', ['-r', 'deploy', edited]);
  const text = read('deploy/kustomization.yaml').replace('newName: jobssh', `newName: ${REPOSITORY}`);
  writeFileSync(join(edited, 'kustomization.yaml'), text);
  expectImage(await must(`${CACHE}/env/bin/kubectl`, ['kustomize', edited]), `${REPOSITORY}:dev`);
});

test('the SBOM lists what is bundled and the toolkit, and no build tool; each package has its notice', () => {
  const { components } = JSON.parse(read(released(`jobssh-${version}.cdx.json`)));
  const from = (type) => components.filter(({ purl }) => purl.startsWith(`pkg:${type}/`));
  const names = (type) => from(type).map(({ name }) => name);
  // The Kubernetes client brings js-yaml.
  expect(names('npm')).toEqual(expect.arrayContaining([...Object.keys(dependencies), 'js-yaml']));
  expect(names('npm').filter((name) => /^(esbuild|jest|typescript|@types\/.*)$/.test(name))).toEqual([]);
  expect(names('deb')).toEqual(expect.arrayContaining(['openssh', 'pdsh', 'busybox', 'glibc', 'openssl', 'zlib']));
  const notices = read(tree, 'dist/THIRD-PARTY-NOTICES.txt');
  for (const each of from('npm')) expect(notices).toContain(`\n${each.name} ${each.version} (`);
  expect(notices).toContain(read('node_modules/sshpk/LICENSE').trim());
});

test('every bundled package is one that the dependencies bring', () => {
  const { packages } = JSON.parse(read('package-lock.json'));
  const declared = Object.entries(packages)
    .filter(([, { dev }]) => !dev)
    .map(([path]) => path.replace(/.*node_modules\//, ''));
  const bundled = JSON.parse(read(tree, 'dist/bundled.json')).map(({ name }) => name);
  // debug uses these two if they happen to be installed.
  expect(bundled.filter((name) => !declared.includes(name))).toEqual(['has-flag', 'supports-color']);
});

test.each([
  ['the package', () => released(`jobssh-${version}.tgz`)],
  ['a git URL', () => `git+file://${tree}`],
])(
  'installed from %s, the commands work and the notices are there',
  async (name, source) => {
    const prefix = join(home, name.replaceAll(' ', '-'));
    await must('npm', ['install', '--global', '--prefix', prefix, '--prefer-offline', '--no-audit', source()], {
      cwd: home,
    });
    expect(await must(join(prefix, 'bin/jobssh'), ['--version'])).toBe(`${version}\n`);
    const rendered = await must(join(prefix, 'bin/kubectl-jobssh'), ['render', '-f', 'examples/mpi-job.yaml']);
    expect(rendered).toContain('kind: Secret');
    expect(existsSync(join(prefix, 'lib/node_modules/jobssh/dist/THIRD-PARTY-NOTICES.txt'))).toBe(true);
  },
  600_000,
);

test.each([
  [['scripts/release', 'example.com/jobssh:1.0'], 'with no tag'],
  [['scripts/publish', 'example.com/jobssh', 'v0.0.1'], `package.json says ${version}`],
])('%j is refused', async (command, cause) => {
  expect(await inTree(...command)).toMatchObject({ code: 1, stderr: expect.stringContaining(cause) });
});

test('`npm version` sets the version everywhere, and an edit of package.json alone fails the check', async () => {
  writeFileSync(join(tree, 'package.json'), read('package.json').replace(`"${version}"`, '"7.8.8"'));
  expect(await inTree('scripts/manifests', '--check')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('Chart.yaml is out of date'),
  });
  await must('npm', ['version', '7.8.9', '--no-git-tag-version'], { cwd: tree });
  for (const file of ['Dockerfile', 'charts/jobssh/Chart.yaml', 'deploy/jobssh.yaml']) {
    expect(read(tree, file)).toContain('7.8.9');
    expect(read(tree, file)).not.toContain(version);
  }
});
