/** Lets the process end while the timer runs. Runtimes whose timers are numbers have no such need. */
export function inBackground<Timer>(timer: Timer): Timer {
  (timer as { unref?: () => void }).unref?.();
  return timer;
}

// Read through a variable, or Next.js warns of them at each build. Its edge runtime has a `setImmediate` that throws.
const host: Partial<typeof globalThis> = globalThis;
const hasImmediates = host.process?.versions?.node !== undefined && host.setImmediate !== undefined;

/** Runs it once this turn's I/O and promises are done, on any runtime. */
export function afterThisTurn(run: () => void): void {
  if (hasImmediates) host.setImmediate!(run);
  else setTimeout(run, 0);
}

export const nextTurn = (): Promise<void> => new Promise(afterThisTurn);

/** Gives a function that returns true at most once in `everyMs`. */
export function throttle(everyMs = 1000): () => boolean {
  let passedAt = -Infinity;
  return () => {
    const now = performance.now();
    if (now - passedAt < everyMs) return false;
    passedAt = now;
    return true;
  };
}
