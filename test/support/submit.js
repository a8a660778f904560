// An author who submits from a folder, and what befalls the job in the cluster.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readFileSync, readdirSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { IMAGE } from './jobs.js';
import { create, get, list, newNamespace, pathTo, request } from './kube.js';
import { eventually, jobssh } from './shell.js';

export const STORE = 'jobssh.dev/store-of';

/** A namespace, and a folder below `home` with these files. Each job is called sim. */
export async function newAuthor(home, files = {}, labels = {}) {
  const [namespace, folder] = [await newNamespace(labels), mkdtempSync(join(home, 'folder-'))];
  const words = (args) => ['submit', 'sim', '-n', namespace, ...args];
  const author = {
    namespace,
    folder,
    write(file, text) {
      mkdirSync(dirname(join(folder, file)), { recursive: true });
      writeFileSync(join(folder, file), text, { mode: 0o755 });
    },
    read: (file) => readFileSync(join(folder, file), 'utf8'),
    list: (directory) => readdirSync(join(folder, directory)).sort(),
    submit: (...args) => jobssh(words(['--image', IMAGE, ...args]), { cwd: folder }),
    attach: (...args) => jobssh(words(['--attach', ...args]), { cwd: folder }),
    begin: (args, cwd = folder) => begin(words(args), cwd),
    /** Creates the Job that --dry-run prints, after `edit`. */
    async apply(args, edit = () => undefined) {
      const job = JSON.parse((await author.submit('--dry-run', '-o', 'json', ...args)).stdout);
      edit(job);
      return create(namespace, job);
    },
    jobEnds: (type) =>
      eventually(async () => {
        const { status } = await get('jobs', namespace, 'sim');
        expect(status.conditions?.map((condition) => condition.type)).toContain(type);
      }, 150),
    storeRuns: () =>
      eventually(async () =>
        (await list('pods', namespace, STORE)).find(
          ({ metadata, status }) => status.phase === 'Running' && !metadata.deletionTimestamp,
        ),
      ),
    storeGoes: () =>
      eventually(async () => {
        for (const plural of ['jobs', 'pods', 'persistentvolumeclaims'])
          expect(await list(plural, namespace, STORE)).toEqual([]);
      }),
  };
  for (const [file, text] of Object.entries(files)) author.write(file, text);
  return author;
}

function begin(args, cwd) {
  const child = spawn(process.execPath, [resolve('dist/jobssh.js'), ...args], { cwd });
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (output += text));
  const result = once(child, 'close').then(([code]) => ({ code, output }));
  return {
    result,
    async says(pattern) {
      await eventually(() => child.exitCode !== null || output.search(pattern) >= 0, 150).catch(() => undefined);
      expect(output).toMatch(pattern);
    },
    signal: (name) => child.kill(name),
    interrupt: () => child.kill('SIGINT') && result,
  };
}

export function evict({ metadata: { name, namespace } }, gracePeriodSeconds) {
  const eviction = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name } };
  const path = `${pathTo('pods', namespace, name)}/eviction`;
  return request('POST', path, { ...eviction, deleteOptions: { gracePeriodSeconds } });
}

/** On a failure, jest then shows all that was printed. */
export function expectEnd(result, code, pattern = '') {
  const output = result.output ?? result.stdout + result.stderr;
  expect({ code: result.code, output }).toEqual({ code, output: expect.stringMatching(pattern) });
}
