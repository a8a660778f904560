// sbom.js COMPONENTS.TSV: prints a CycloneDX bill of materials of dist/ and of the toolkit that the file records.
// `npm sbom` does not do: it lists packages that the bundle leaves out, and omits those that a build tool needs too.
import { readFileSync } from 'node:fs';

const read = (file) => readFileSync(file, 'utf8');

function npmComponent({ name, version, license }) {
  const purl = `pkg:npm/${name.replace('@', '%40')}@${version}`;
  return { type: 'library', 'bom-ref': purl, name, version, purl, licenses: [{ expression: license }] };
}

function toolkitComponent(line) {
  const [name, version, license, part, source] = line.split('\t');
  const purl = `pkg:deb/debian/${name}@${encodeURIComponent(version)}?arch=source`;
  return {
    type: part.startsWith('linked from') ? 'library' : 'application',
    'bom-ref': purl,
    name,
    version,
    description: `In the toolkit: ${part}`,
    purl,
    licenses: [{ expression: license }],
    externalReferences: [{ type: 'source-distribution', url: source }],
  };
}

const [, ...toolkit] = read(process.argv[2]).trim().split('\n');
const jobssh = { ...npmComponent(JSON.parse(read('package.json'))), type: 'application' };
const components = [...JSON.parse(read('dist/bundled.json')).map(npmComponent), ...toolkit.map(toolkitComponent)];
const bom = {
  bomFormat: 'CycloneDX',
  specVersion: '1.6',
  version: 1,
  metadata: { component: jobssh },
  components,
  dependencies: [{ ref: jobssh.purl, dependsOn: components.map(({ purl }) => purl) }],
};
console.log(JSON.stringify(bom, null, 2));
