// npm test [-- LAYER... [JEST ARGUMENT...]]: runs the layers that are named, or all. Those that need a cluster each get
// a throw-away one. With CLUSTER_NAME set, they use that cluster, which must be up, and leave it running.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, openSync, readFileSync, rmSync, writeSync } from 'node:fs';

const LAYERS = ['unit', 'pods', 'integration', 'release', 'nodes', 'e2e'];
const IMAGE = 'build/jobssh-image.tar';
/** The cluster that each of these layers needs. The caller's CLUSTER_* variables go before its `env`. */
const CLUSTERS = {
  integration: { flags: ['--no-node'] },
  nodes: { images: [IMAGE], env: { CLUSTER_NODES: '3', CLUSTER_RUNTIME: 'crun' } },
  e2e: { images: [IMAGE, 'as-user', 'versions'] },
};
const BACKGROUND_LOG = 'build/background.log';
const CLUSTER = 'test/cluster/cluster';
const JEST = ['node', '--experimental-vm-modules', '--no-warnings', 'node_modules/jest/bin/jest.js'];
const words = process.argv.slice(2);
const named = LAYERS.filter((layer) => words.includes(layer));
const jestArguments = words.filter((word) => !LAYERS.includes(word));
const totals = { passed: 0, failed: 0, skipped: 0 };
const ownCluster = !process.env.CLUSTER_NAME;
const children = new Set();
const clusters = new Set();
let imageBuild;

for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(130));
process.on('exit', () => {
  for (const child of children) child.kill();
  for (const env of clusters) spawnSync(CLUSTER, ['down'], { stdio: 'inherit', env });
});

/** Resolves with the exit code, or with null after a signal. */
async function exec(options, [command, ...args]) {
  const child = spawn(command, args, { stdio: 'inherit', ...options });
  children.add(child);
  return (await once(child, 'exit').finally(() => children.delete(child)))[0];
}

async function step(options, ...command) {
  if ((await exec(options, command)) !== 0) throw new Error(`${command.join(' ')} failed`);
}

async function jest(layer, options) {
  const report = `build/${layer}-results.json`;
  rmSync(report, { force: true });
  const flags = ['--roots', `test/${layer}`, '--verbose', '--json', `--outputFile=${report}`, '--maxConcurrency=4'];
  const command = [...JEST, ...jestArguments, ...flags];
  // A test that fails midway can leave a watch open, hence --forceExit.
  if (layer in CLUSTERS || layer === 'pods') command.push('--runInBand', '--forceExit');
  const code = await exec(options, layer in CLUSTERS ? [CLUSTER, 'run', ...command] : command);
  const result = JSON.parse(readFileSync(report, 'utf8'));
  totals.passed += result.numPassedTests;
  totals.skipped += result.numPendingTests;
  totals.failed += Math.max(result.numFailedTests + result.numRuntimeErrorTestSuites, code === 0 ? 0 : 1);
}

async function onCluster(layer, stdio) {
  const { flags = [], images = [], env: wanted } = CLUSTERS[layer];
  const env = { CLUSTER_NAME: `${layer}-${process.pid}`, ...wanted, ...process.env };
  const options = { stdio, env };
  if (images.includes(IMAGE)) await (imageBuild ??= step(options, 'npm', 'run', '--silent', 'image'));
  try {
    if (ownCluster) {
      clusters.add(env);
      await step(options, CLUSTER, 'up', ...flags);
    }
    for (const image of images) await step(options, CLUSTER, 'load', image);
    await jest(layer, options);
  } finally {
    if (clusters.delete(env)) await step(options, CLUSTER, 'down');
  }
}

/** `output` is the descriptor of a log, for a layer in the background. */
async function runLayer(layer, output) {
  const started = Date.now();
  const stdio = ['ignore', output ?? 'inherit', output ?? 'inherit'];
  const print = output ? (line) => writeSync(output, `${line}\n`) : console.log;
  print(`\n=== ${layer} tests`);
  await (layer in CLUSTERS ? onCluster(layer, stdio) : jest(layer, { stdio })).catch((error) => {
    print(`The ${layer} tests could not run: ${error.message}`);
    totals.failed++;
  });
  print(`=== ${layer}: ${Math.round((Date.now() - started) / 1000)} s`);
}

async function inTurn(layers, output) {
  for (const layer of layers) await runLayer(layer, output);
}

/** The layers with nodes spend much of their time waiting for pods, so they run beside the others. */
async function sideBySide(layers) {
  const background = ['e2e', 'nodes'].filter((layer) => layers.includes(layer));
  const foreground = layers.filter((layer) => !background.includes(layer));
  if (background.length === 0 || foreground.length === 0) return inTurn(layers);
  console.log(`\n=== ${background.join(' and ')} tests, in the background; see ${BACKGROUND_LOG}`);
  await Promise.all([inTurn(foreground), inTurn(background, openSync(BACKGROUND_LOG, 'w'))]);
  console.log(readFileSync(BACKGROUND_LOG, 'utf8'));
}

/** Only the unit tests run on any machine. */
async function withoutTools(layers, lacks) {
  const skipped = layers.filter((layer) => layer !== 'unit');
  if (layers.includes('unit')) await runLayer('unit');
  if (skipped.length === 0) return;
  const rule = '!'.repeat(80);
  console.log(`\n${rule}\nSKIPPED: all ${skipped.join(', ')} tests. This machine lacks:\n${lacks}\n${rule}`);
  if (process.env.CI === 'true') totals.failed += skipped.length;
}

async function main(layers) {
  const lacks = spawnSync('test/cluster/tools', ['missing'], { encoding: 'utf8' }).stdout?.trim() ?? 'bash';
  await step({}, 'npm', 'run', '--silent', 'build');
  if (lacks) return withoutTools(layers, lacks);
  if (!ownCluster && layers.filter((layer) => layer in CLUSTERS).length > 1)
    throw new Error('with CLUSTER_NAME set, name one layer: integration, nodes or e2e');
  await step({}, 'test/cluster/tools', 'tests');
  await sideBySide(layers);
}

mkdirSync('build', { recursive: true });
await main(named.length > 0 ? named : LAYERS).catch((error) => {
  console.error(`The tests could not run: ${error.message}`);
  totals.failed++;
});
console.log(`\n${totals.passed} passed, ${totals.failed} failed${totals.skipped ? `, ${totals.skipped} skipped` : ''}`);
process.exitCode = totals.failed > 0 ? 1 : 0;
