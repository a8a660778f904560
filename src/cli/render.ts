import { stringify } from 'yaml';
import { Refusal } from '../jobs/refusal.js';
import { renderObject } from '../manifest/render.js';
import { readClusterFlags, type ClusterFlags } from './cluster-flags.js';
import { loadManifest, placeOf } from './manifest-input.js';
import { print, printError } from './terminal.js';

interface Flags extends ClusterFlags {
  filename: string;
  namespace?: string;
  output?: 'yaml' | 'json';
  showPrivateKeys?: boolean;
}

export async function render(flags: Flags): Promise<number> {
  const options = {
    cluster: readClusterFlags(flags),
    namespace: flags.namespace ?? 'default',
    showPrivateKeys: flags.showPrivateKeys ?? false,
  };
  const manifest = await loadManifest(flags.filename);
  if (!manifest) return 1;
  const all = manifest.documents.flatMap(({ objects }) => objects);
  const items: object[] = [];
  let refused = false;
  for (const object of all) {
    try {
      const { objects, warnings } = await renderObject(object, all, options);
      items.push(...objects);
      printError(...warnings.map((warning) => `warning: ${placeOf(object)}: ${warning}`));
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      printError(`error: ${placeOf(object)}: ${error.message}`);
      refused = true;
    }
  }
  if (items.length === 0 && !refused)
    printError(`warning: ${manifest.name} has no job with the annotation jobssh.dev/enabled: "true"`);
  if (flags.output === 'json') print(JSON.stringify({ apiVersion: 'v1', kind: 'List', items }, undefined, 2));
  else
    process.stdout.write(
      items
        .map(
          (item) =>
            `---\n${stringify(item, { version: '1.1', lineWidth: 0, aliasDuplicateObjects: false, directives: false })}`,
        )
        .join(''),
    );
  return refused ? 1 : 0;
}
