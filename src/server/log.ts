import { type DestinationStream, type Level, type Logger, pino } from 'pino';

export type { Logger };

const STDOUT = 1;
/** Lines that wait for a slow disk or reader are dropped past this size. */
const MAX_BACKLOG_BYTES = 16 * 1024 * 1024;

/** Writes in the background, so that a slow reader never holds up a request. */
export function logDestination(path?: string): ReturnType<typeof pino.destination> {
  const destination = pino.destination({ dest: path ?? STDOUT, sync: false, maxLength: MAX_BACKLOG_BYTES });
  // A full disk must not end the process.
  return destination.on('error', () => {});
}

/** One JSON object a line, each with `level`, `time` and `msg`. */
export function createLogger(destination: DestinationStream, level: Level = 'info'): Logger {
  const formatters = { level: (label: string): object => ({ level: label }) };
  return pino({ level, base: null, timestamp: pino.stdTimeFunctions.isoTime, formatters }, destination);
}
