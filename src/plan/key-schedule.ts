/** Times in milliseconds since the epoch. */
export interface Schedule {
  renewAt: number;
  lateAt: number;
}

/**
 * A key is replaced a third of the way through its life, which leaves two thirds for pods to see the change and for
 * an outage. At half its life the replacement is late. Counted from its end, no timer has to survive a restart.
 */
export function scheduleOf(endsAt: number, lifetimeSeconds: number): Schedule {
  const lifetimeMs = lifetimeSeconds * 1000;
  return { renewAt: endsAt - (lifetimeMs * 2) / 3, lateAt: endsAt - lifetimeMs / 2 };
}
