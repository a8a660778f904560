import fc from 'fast-check';
import { LogCursor } from '../../src/inspect/log-cursor.js';

const START = Date.parse('2026-01-01T00:00:00Z');
const stampOf = (ms) => new Date(ms).toISOString().replace('Z', '000000Z');

async function read(cursor, text, size = text.length) {
  const bytes = Buffer.from(text, 'latin1');
  async function* chunks() {
    for (let at = 0; at < bytes.length; at += size) yield bytes.subarray(at, at + size);
  }
  let out = '';
  for await (const piece of cursor.news(chunks())) out += piece.toString('latin1');
  return out;
}

test('wherever the connection breaks, each byte is passed on once', async () => {
  // Lines can share a stamp, be a little out of order, be the same, and look like stamps themselves.
  const line = fc.record({
    gap: fc.constantFrom(0, 0, 1, 400, 5000),
    lag: fc.constantFrom(0, 0, 300),
    text: fc.constantFrom('', 'same', 'caf\xe9\r', `${stampOf(START)} nested`),
  });
  const breaks = fc.array(fc.nat(600), { maxLength: 6 });
  await fc.assert(
    fc.asyncProperty(
      fc.array(line, { maxLength: 30 }),
      breaks,
      fc.integer({ min: 1, max: 90 }),
      async (lines, cuts, size) => {
        let clock = START;
        const log = lines.map(({ gap, lag, text }) => ({ at: (clock += gap) - lag, text: `${text}\n` }));
        const cursor = new LogCursor();
        let out = '';
        for (const cut of [...cuts, Infinity]) {
          const since = Date.parse(cursor.since) || 0;
          const answer = log.filter(({ at }) => at >= since).map(({ at, text }) => `${stampOf(at)} ${text}`);
          out += await read(cursor, answer.join('').slice(0, cut), size);
        }
        expect(out).toBe(log.map(({ text }) => text).join(''));
      },
    ),
    { seed: 22, numRuns: 500 },
  );
});

test("the kubelet's own words are not the job's output", async () => {
  const cursor = new LogCursor();
  const words = 'failed to create fsnotify watcher: too many open files';
  expect(await read(cursor, `${stampOf(START)} one\n${words}`)).toBe('one\n');
  expect(cursor.complaint).toBe(words);
});
