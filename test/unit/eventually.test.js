import { eventually } from '../support/shell.js';

test.each([false, null, undefined])('eventually does not take %s for success', async (result) => {
  await expect(eventually(() => result, 0.1)).rejects.toThrow(`still ${result}`);
});

test('eventually takes an assertion that held for success, but not one that was made elsewhere', async () => {
  let calls = 0;
  const search = eventually(() => new Promise((resolve) => setTimeout(resolve, 100)), 0.3);
  await Promise.all([
    eventually(async () => expect(++calls).toBe(3)),
    expect(search).rejects.toThrow('still undefined'),
  ]);
  expect(calls).toBe(3);
});
