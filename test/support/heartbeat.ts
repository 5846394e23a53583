/** For a test that counts what reaches a server: the store's timers never fire, so it sends only what it is asked to. */
export function withoutHeartbeat(store) {
  store.scheduler = { after: () => () => {} };
  return store;
}
