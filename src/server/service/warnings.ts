import type { Logger } from '../log.js';

const MAX_WARNINGS = 100;

export type Warn = (message: string) => void;

/** Logs each message once. Callers choose part of the text, so there is a limit to how many. */
export function warnOnce(log: Logger): Warn {
  const said = new Set<string>();
  return (message) => {
    if (said.size >= MAX_WARNINGS || said.has(message)) return;
    said.add(message);
    log.warn(message);
  };
}
