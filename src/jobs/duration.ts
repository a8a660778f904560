const UNITS = { d: 86_400, h: 3600, m: 60, s: 1 };

/** Seconds in a text such as `90s`, `10m` or `1h30m`. */
export function parseDuration(text: string): number | undefined {
  const compact = text.toLowerCase().replace(/\s+/g, '');
  if (compact === '0') return 0;
  if (!/^(\d{1,9}(\.\d{1,3})?[dhms]){1,4}$/.test(compact)) return undefined;
  const parts = [...compact.matchAll(/([\d.]+)(.)/g)];
  return Math.round(parts.reduce((sum, [, count, unit]) => sum + Number(count) * UNITS[unit as keyof typeof UNITS], 0));
}

/** The two largest units, as kubectl prints an age. */
export function formatDuration(seconds: number): string {
  let rest = Math.max(0, Math.floor(seconds));
  const parts = Object.entries(UNITS).map(([unit, size]) => {
    const count = Math.floor(rest / size);
    rest %= size;
    return count > 0 ? `${count}${unit}` : '';
  });
  const first = parts.findIndex(Boolean);
  return first < 0 ? '0s' : parts.slice(first, first + 2).join('');
}
