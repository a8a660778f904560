const NEWLINE = 10;
/** Such as 2026-01-02T03:04:05.000000000+01:00, and a space. */
const LONGEST_STAMP = 36;
const STAMP = /^\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-][\d:]+) /;
/** A container's two streams are stamped apart, so a line can be a little older than the one before it. */
const OVERLAP_MS = 1000;

/**
 * How far one pod's log has been read. The kubelet can only start again at a whole second, so the cursor remembers how
 * many bytes it has passed on under each time stamp of the last seconds, and skips those.
 */
export class LogCursor {
  private readonly seconds = new Map<number, Map<string, number>>();
  private latest = { prefix: '', second: 0 };
  /** The last text with no stamp. That is the kubelet's own, such as "unable to retrieve container logs". */
  complaint = '';

  /** The `sinceTime` for the next request. */
  get since(): string | undefined {
    return this.seconds.size > 0 ? new Date(this.latest.second - OVERLAP_MS).toISOString() : undefined;
  }

  /** Takes an answer with time stamps, and yields what is new in it, without them. A line need not be whole. */
  async *news(answer: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    const known = new Map([...this.seconds.values()].flatMap((stamps) => [...stamps]));
    let rest: Buffer = Buffer.alloc(0);
    /** The stamp of the line that is being read: empty if it has none, and unset between lines. */
    let stamp: string | undefined;
    this.complaint = '';
    for await (const chunk of answer) {
      const parts: Buffer[] = [];
      rest = Buffer.concat([rest, chunk]);
      while (rest.length > 0) {
        const end = rest.indexOf(NEWLINE) + 1;
        let part = rest.subarray(0, end || rest.length);
        if (stamp === undefined) {
          stamp = STAMP.exec(part.toString('latin1', 0, LONGEST_STAMP))?.[0];
          if (stamp === undefined && !end && part.length < LONGEST_STAMP) break;
          stamp ??= '';
          part = part.subarray(stamp.length);
        }
        rest = rest.subarray(end || rest.length);
        if (stamp) parts.push(this.unseen(stamp, part, known));
        else if (known.size === 0 || !end) this.complaint = part.toString('utf8', 0, 400);
        if (end) stamp = undefined;
      }
      const text = Buffer.concat(parts);
      if (text.length > 0) yield text;
    }
  }

  private unseen(stamp: string, part: Buffer, known: Map<string, number>): Buffer {
    const skip = known.get(stamp) ?? 0;
    if (skip > 0) known.set(stamp, Math.max(0, skip - part.length));
    const fresh = part.subarray(skip);
    if (fresh.length === 0) return fresh;
    const stamps = this.stampsOfSecond(stamp);
    stamps.set(stamp, (stamps.get(stamp) ?? 0) + fresh.length);
    return fresh;
  }

  private stampsOfSecond(stamp: string): Map<string, number> {
    const prefix = stamp.slice(0, 19);
    if (prefix !== this.latest.prefix) {
      this.latest = { prefix, second: Math.floor(Date.parse(stamp.trim()) / 1000) * 1000 };
      // The next line may be of the second before, and `since` then moves back with it.
      for (const second of this.seconds.keys())
        if (second < this.latest.second - 2 * OVERLAP_MS) this.seconds.delete(second);
    }
    const stamps = this.seconds.get(this.latest.second) ?? new Map<string, number>();
    this.seconds.set(this.latest.second, stamps);
    return stamps;
  }
}
