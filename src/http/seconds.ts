/** Rounded up, so that a client who waits this long is never early. */
export const seconds = (ms: number): number => Math.ceil(ms / 1000);
