import { latestRecords, recordsIn } from '../../src/inspect/records.js';

test('attempts that end in the same second keep their order, and the end of a hold replaces it', () => {
  const line = (attempt, next) => `attempt=${attempt} began=9 ended=9 status=7 cause=failed host=- next=${next}`;
  const shown = (...lines) => latestRecords(recordsIn(lines)).map(({ attempt, next }) => `${attempt} ${next}`);
  expect(shown(line(0, 'retry'), line(1, 'held until=99'))).toEqual(['0 retry', '1 held']);
  expect(shown(line(1, 'exit'), line(0, 'retry'), line(1, 'held until=99'))).toEqual(['0 retry', '1 exit']);
});
