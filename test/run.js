// npm test [-- LAYER... [JEST ARGUMENT...]]: runs the layers unit, integration and e2e, each cluster layer on a
// throw-away cluster of its own. With CLUSTER_NAME set, it uses that cluster, which must be up, and leaves it running.
import { spawnSync } from 'node:child_process';
import { mkdirSync, readFileSync, rmSync } from 'node:fs';

const LAYERS = ['unit', 'integration', 'e2e'];
const words = process.argv.slice(2);
const named = LAYERS.filter((layer) => words.includes(layer));
const jestArguments = words.filter((word) => !LAYERS.includes(word));
const totals = { passed: 0, failed: 0, skipped: 0 };
const ownCluster = !process.env.CLUSTER_NAME;
const env = { CLUSTER_NAME: `test-${process.pid}`, ...process.env };
const CLUSTER = 'test/cluster/cluster';

// The running step gets the signal too and ends; the cluster is then removed on the way out.
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(130));

function step(command, ...args) {
  const { status, signal } = spawnSync(command, args, { stdio: 'inherit', env });
  if (status !== 0) throw Object.assign(new Error(`${[command, ...args].join(' ')} failed`), { signal });
}

function jest(layer, ...prefix) {
  const report = `build/${layer}-results.json`;
  rmSync(report, { force: true });
  const program = ['node', '--experimental-vm-modules', '--no-warnings', 'node_modules/jest/bin/jest.js'];
  const options = ['--roots', `test/${layer}`, '--verbose', '--json', `--outputFile=${report}`, '--maxConcurrency=4'];
  const [command, ...args] = [...prefix, ...program, ...jestArguments, ...options];
  const { status, signal } = spawnSync(command, prefix.length > 0 ? [...args, '--runInBand'] : args, {
    stdio: 'inherit',
    env,
  });
  if (signal) throw Object.assign(new Error(`jest was ended by ${signal}`), { signal });
  const result = JSON.parse(readFileSync(report, 'utf8'));
  totals.passed += result.numPassedTests;
  totals.skipped += result.numPendingTests;
  totals.failed += Math.max(result.numFailedTests + result.numRuntimeErrorTestSuites, status === 0 ? 0 : 1);
}

function onCluster(layer) {
  if (layer === 'e2e') step('npm', 'run', '--silent', 'image');
  try {
    if (ownCluster) step(CLUSTER, 'up', ...(layer === 'e2e' ? [] : ['--no-node']));
    for (const image of layer === 'e2e' ? ['build/jobssh-image.tar', 'as-user', 'versions'] : [])
      step(CLUSTER, 'load', image);
    jest(layer, CLUSTER, 'run');
  } finally {
    if (ownCluster) step(CLUSTER, 'down');
  }
}

mkdirSync('build', { recursive: true });
const lacks = spawnSync('test/cluster/tools', ['missing'], { encoding: 'utf8' }).stdout?.trim() ?? 'bash';
const skipped = [];
for (const [index, layer] of (named.length > 0 ? named : LAYERS).entries()) {
  const started = Date.now();
  console.log(`\n=== ${layer} tests`);
  try {
    if (index === 0) step('npm', 'run', '--silent', 'build');
    if (index === 0 && !lacks) step('test/cluster/tools', 'tests');
    if (layer === 'unit') jest(layer);
    else if (!lacks) onCluster(layer);
    else if (process.env.CI === 'true') throw new Error(`this machine lacks:\n${lacks}`);
    else skipped.push(layer);
  } catch (error) {
    console.error(`The ${layer} tests could not run: ${error.message}`);
    totals.failed++;
    if (error.signal) break;
  }
  console.log(`=== ${layer}: ${Math.round((Date.now() - started) / 1000)} s`);
}
if (skipped.length > 0) {
  const rule = '!'.repeat(80);
  console.log(`\n${rule}\nSKIPPED: all ${skipped.join(' and ')} tests. This machine lacks:\n${lacks}\n${rule}`);
}
console.log(`\n${totals.passed} passed, ${totals.failed} failed${totals.skipped ? `, ${totals.skipped} skipped` : ''}`);
process.exitCode = totals.failed > 0 ? 1 : 0;
