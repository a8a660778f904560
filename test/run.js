// npm test [-- LAYER... [JEST ARGUMENT...]]: runs the layers unit, integration and e2e, each cluster layer on a
// throw-away cluster of its own. With CLUSTER_NAME set, it uses that cluster, which must be up, and leaves it running.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, openSync, readFileSync, rmSync } from 'node:fs';

const LAYERS = ['unit', 'integration', 'e2e'];
const CLUSTER = 'test/cluster/cluster';
const JEST = ['node', '--experimental-vm-modules', '--no-warnings', 'node_modules/jest/bin/jest.js'];
const words = process.argv.slice(2);
const named = LAYERS.filter((layer) => words.includes(layer));
const jestArguments = words.filter((word) => !LAYERS.includes(word));
const totals = { passed: 0, failed: 0, skipped: 0 };
const ownCluster = !process.env.CLUSTER_NAME;
const children = new Set();
const clusters = new Set();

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
  const code = await exec(
    options,
    layer === 'unit' ? command : [CLUSTER, 'run', ...command, '--runInBand', '--forceExit'],
  );
  const result = JSON.parse(readFileSync(report, 'utf8'));
  totals.passed += result.numPassedTests;
  totals.skipped += result.numPendingTests;
  totals.failed += Math.max(result.numFailedTests + result.numRuntimeErrorTestSuites, code === 0 ? 0 : 1);
}

async function onCluster(layer, stdio) {
  const env = { CLUSTER_NAME: `${layer}-${process.pid}`, ...process.env };
  const options = { stdio, env };
  if (layer === 'e2e') await step(options, 'npm', 'run', '--silent', 'image');
  try {
    if (ownCluster) {
      clusters.add(env);
      await step(options, CLUSTER, 'up', ...(layer === 'e2e' ? [] : ['--no-node']));
    }
    for (const image of layer === 'e2e' ? ['build/jobssh-image.tar', 'as-user', 'versions'] : [])
      await step(options, CLUSTER, 'load', image);
    await jest(layer, options);
  } finally {
    if (clusters.delete(env)) await step(options, CLUSTER, 'down');
  }
}

/** With `after`, the layer runs meanwhile and its output is held back until then. */
async function runLayer(layer, after) {
  const started = Date.now();
  const log = `build/${layer}.log`;
  const output = after ? openSync(log, 'w') : 'inherit';
  console.log(`\n=== ${layer} tests${after ? `, in the background; see ${log}` : ''}`);
  const work = layer === 'unit' ? jest(layer) : onCluster(layer, ['ignore', output, output]);
  const error = await work.catch((reason) => reason);
  const seconds = Math.round((Date.now() - started) / 1000);
  await after;
  if (after) console.log(`\n=== ${layer} tests\n${readFileSync(log, 'utf8')}`);
  if (error) {
    console.error(`The ${layer} tests could not run: ${error.message}`);
    totals.failed++;
  }
  console.log(`=== ${layer}: ${seconds} s`);
}

async function main(layers) {
  const lacks = spawnSync('test/cluster/tools', ['missing'], { encoding: 'utf8' }).stdout?.trim() ?? 'bash';
  const onClusters = layers.filter((layer) => layer !== 'unit');
  await step({}, 'npm', 'run', '--silent', 'build');
  if (!lacks) await step({}, 'test/cluster/tools', 'tests');
  if (layers.includes('unit')) await runLayer('unit');
  if (onClusters.length === 0) return;
  if (lacks) {
    const rule = '!'.repeat(80);
    console.log(`\n${rule}\nSKIPPED: all ${onClusters.join(' and ')} tests. This machine lacks:\n${lacks}\n${rule}`);
    if (process.env.CI === 'true') totals.failed += onClusters.length;
    return;
  }
  if (!ownCluster && onClusters.length > 1)
    throw new Error('with CLUSTER_NAME set, name one layer: integration or e2e');
  // Both spend much of their time waiting for the cluster, so they run side by side.
  const first = runLayer(onClusters[0]);
  await (onClusters[1] ? runLayer(onClusters[1], first) : first);
}

mkdirSync('build', { recursive: true });
await main(named.length > 0 ? named : LAYERS).catch((error) => {
  console.error(`The tests could not run: ${error.message}`);
  totals.failed++;
});
console.log(`\n${totals.passed} passed, ${totals.failed} failed${totals.skipped ? `, ${totals.skipped} skipped` : ''}`);
process.exitCode = totals.failed > 0 ? 1 : 0;
