/** Lets the process end while the timer runs. Runtimes whose timers are numbers have no such need. */
export function inBackground<Timer>(timer: Timer): Timer {
  (timer as { unref?: () => void }).unref?.();
  return timer;
}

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
