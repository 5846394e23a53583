import { onTestFinished, vi } from 'vitest';

/** For a test that counts what reaches a server: the store's timers never fire, so it sends only what it is asked to. */
export function withoutHeartbeat(store) {
  store.scheduler = { after: () => () => {} };
  return store;
}

/**
 * Stops the wall clock until the test ends, so that no store takes a busy machine for a pause, and sends a ping ahead
 * of the test's call. Deadlines still run.
 */
export function withoutPauses() {
  vi.useFakeTimers({ toFake: ['Date'] });
  onTestFinished(() => void vi.useRealTimers());
}
