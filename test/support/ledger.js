import { create, get, list, newNamespace, open, pathTo, secretWith } from './kube.js';
import { eventually } from './shell.js';

const ledgers = [];
afterAll(() => ledgers.forEach((ledger) => ledger.close()));

/** Watches a new namespace through a fault, then checks what must hold after every one. */
export class Ledger {
  /** For each job's UID, every pair of keys that its Secret has ever held. */
  keys = new Map();

  static async open() {
    const ledger = new Ledger();
    const namespace = (ledger.namespace = await newNamespace());
    const service = {
      apiVersion: 'v1',
      kind: 'Service',
      metadata: { name: 'theirs-ssh' },
      spec: { clusterIP: 'None' },
    };
    const lookalike = secretWith(
      'lookalike-ssh',
      { id_rsa: 'theirs' },
      { labels: { 'app.kubernetes.io/managed-by': 'jobssh' } },
    );
    ledger.theirs = await Promise.all(
      [secretWith('theirs-ssh', { id_rsa: 'theirs' }), lookalike, service].map((each) => create(namespace, each)),
    );
    ledgers.push(ledger);
    void ledger.follow();
    return ledger;
  }

  async follow() {
    while (!this.closed) {
      try {
        this.stream = await open(
          'GET',
          `${pathTo('secrets', this.namespace)}?watch=true&labelSelector=jobssh.dev/job-id`,
        );
        let rest = '';
        for await (const text of this.stream.setEncoding('utf8')) {
          const lines = (rest + text).split('\n');
          rest = lines.pop();
          for (const line of lines) this.note(JSON.parse(line).object);
        }
      } catch {
        await new Promise((resolve) => setTimeout(resolve, 100));
      }
    }
  }

  note({ metadata, data }) {
    const uid = metadata.ownerReferences[0].uid;
    this.keys.set(
      uid,
      (this.keys.get(uid) ?? new Set()).add(`${data.id_rsa ?? data.id_ecdsa} ${data.ssh_host_ecdsa_key}`),
    );
  }

  /** `count` is how many jobs should be alive. */
  async check(count) {
    try {
      const uids = (objects, read) => objects.map(({ metadata }) => read(metadata)).sort();
      const jobs = uids(await list('jobs', this.namespace), ({ uid }) => uid);
      expect(jobs).toHaveLength(count);
      await eventually(async () => {
        for (const plural of ['secrets', 'services']) {
          expect(
            uids(await list(plural, this.namespace, 'jobssh.dev/job-id'), (each) => each.ownerReferences[0].uid),
          ).toEqual(jobs);
        }
        expect(jobs.filter((uid) => !this.keys.has(uid))).toEqual([]);
      });
      (await list('secrets', this.namespace, 'jobssh.dev/job-id')).forEach((secret) => this.note(secret));
      // The jobs that were deleted count too, up to their Secrets' last state.
      expect([...this.keys].filter(([, held]) => held.size !== 1).map(([uid]) => uid)).toEqual([]);
      for (const object of this.theirs)
        expect(await get(`${object.kind.toLowerCase()}s`, this.namespace, object.metadata.name)).toEqual(object);
    } finally {
      this.close();
    }
  }

  close() {
    this.closed = true;
    this.stream?.destroy();
  }
}
