// Says which npm packages a bundle really holds, and gathers their licence notices.
import { readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';

const read = (...path) => readFileSync(join(...path), 'utf8');

/** A few packages have no licence file, and give the notice at the end of their README. */
function noticeOf(directory) {
  const files = readdirSync(directory).sort();
  const notices = files.filter((name) => /^(licen[cs]e|copying|notice)/i.test(name));
  if (notices.length > 0) return notices.map((name) => read(directory, name).trim()).join('\n\n');
  const readme = files.find((name) => /^readme/i.test(name));
  const section = readme && /^#+ *licen[cs]e\b[^]*/im.exec(read(directory, readme));
  if (!section) throw new Error(`${directory} is bundled, but has no licence file and no licence in its README`);
  return section[0].trim();
}

function describe(directory) {
  const { name, version, license, licenses } = JSON.parse(read(directory, 'package.json'));
  return { name, version, license: license ?? licenses?.[0].type ?? 'NOASSERTION', notice: noticeOf(directory) };
}

/** The packages that gave at least one byte to the output that esbuild's metafile describes. */
export function bundledPackages(metafile) {
  const directories = Object.values(metafile.outputs)
    .flatMap(({ inputs }) => Object.entries(inputs))
    .filter(([, { bytesInOutput }]) => bytesInOutput > 0)
    .flatMap(([file]) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(file)?.[0] ?? []);
  const packages = [...new Set(directories)].map(describe);
  const byId = new Map(packages.map((each) => [`${each.name}@${each.version}`, each]));
  return [...byId.keys()].sort().map((id) => byId.get(id));
}

export function noticesText(packages) {
  const rule = '='.repeat(80);
  const sections = packages.map(
    ({ name, version, license, notice }) => `${rule}\n${name} ${version} (${license})\n${rule}\n\n${notice}\n`,
  );
  return ['jobssh is bundled with the following packages.\n', ...sections].join('\n');
}
