// Builds the previous release from the git history: its chart, and its image as jobssh:previous.
import { createHash } from 'node:crypto';
import { mkdirSync, readFileSync, renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { must, run } from '../support/shell.js';

const COMMIT = 'b12ba1f';

async function checkOut(tree) {
  if ((await run('git', ['cat-file', '-e', `${COMMIT}^{commit}`])).code !== 0)
    throw new Error(`the previous release, ${COMMIT}, is not in this clone's history; run git fetch --unshallow`);
  mkdirSync(tree);
  await must('git', ['archive', '--output', `${tree}.tar`, COMMIT]);
  await must('tar', ['-xf', `${tree}.tar`, '-C', tree]);
}

/** A layer that removes today's program and toolkit, and holds the old program. */
async function layerOf(tree, root, file) {
  mkdirSync(root);
  renameSync(join(tree, 'dist'), join(root, 'app'));
  for (const whiteout of ['app/.wh..wh..opq', '.wh.toolkit']) writeFileSync(join(root, whiteout), '');
  await must('tar', ['-cf', file, '-C', root, '--sort=name', '.']);
  return `sha256:${createHash('sha256').update(readFileSync(file)).digest('hex')}`;
}

/** The cluster's network reaches no registry, so the libraries and Node are today's. Gives the chart's path. */
export async function loadPreviousRelease(directory) {
  const [tree, root, image] = ['tree', 'root', 'image'].map((name) => join(directory, name));
  await checkOut(tree);
  symlinkSync(resolve('node_modules'), join(tree, 'node_modules'));
  await must(process.execPath, ['scripts/build.js'], { cwd: tree });

  mkdirSync(image);
  await must('tar', ['-xf', 'build/jobssh-image.tar', '-C', image]);
  const readJson = (name) => JSON.parse(readFileSync(join(image, name), 'utf8'));
  const [{ Config, Layers }] = readJson('manifest.json');
  const config = { ...readJson(Config), history: undefined };
  config.rootfs.diff_ids.push(await layerOf(tree, root, join(image, 'previous.tar')));
  const manifest = { Config: 'previous.json', RepoTags: ['jobssh:previous'], Layers: [...Layers, 'previous.tar'] };
  writeFileSync(join(image, manifest.Config), JSON.stringify(config));
  writeFileSync(join(image, 'manifest.json'), JSON.stringify([manifest]));
  await must('tar', ['-cf', `${image}.tar`, '-C', image, 'manifest.json', manifest.Config, ...manifest.Layers]);
  await must('test/cluster/cluster', ['load', `${image}.tar`]);
  return join(tree, 'charts/jobssh');
}
