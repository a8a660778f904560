// npm runs this after `npm ci`, before `npm pack`, and in its own clone when it installs from a git URL.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, realpathSync, unlinkSync } from 'node:fs';
import { basename, join } from 'node:path';

// npm passes --global on to the install that should prepare its clone. So the package's directory becomes a link to
// the clone, which npm is about to delete, and the clone gets no build tools.
const { npm_config_global: isGlobal, npm_config_global_prefix: prefix = '', npm_execpath: npm } = process.env;
if (isGlobal === 'true' && basename(process.cwd()).startsWith('git-clone')) {
  const target = join(prefix, process.platform === 'win32' ? '' : 'lib', 'node_modules/jobssh');
  if (existsSync(target) && realpathSync(target) === process.cwd()) {
    unlinkSync(target);
    mkdirSync(target, { recursive: true });
  }
  if (!existsSync('node_modules/esbuild')) {
    const options = ['--global=false', '--prefix=.', '--include=dev', '--ignore-scripts', '--no-audit'];
    execFileSync(process.execPath, [npm, 'ci', ...options], { stdio: 'inherit' });
  }
}
await import('./build.js');
