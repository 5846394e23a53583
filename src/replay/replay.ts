import { resolve } from 'node:path';
import { getHeapStatistics } from 'node:v8';
import { count } from '../common/text.js';
import { LIVE_KEYS, readConfig } from '../config/read.js';
import { Evidence, requestSettingsOf } from './evidence.js';
import { GIVEN_FORMAT } from './formats/nginx.js';
import type { FormatOptions } from './formats/parser.js';
import { nameOf } from './logs/lines.js';
import type { ReadProgress } from './logs/source.js';
import { readLogs } from './logs/threaded-reader.js';
import { skippedLines } from './output/terminal.js';
import type { ReplayReport } from './report.js';
import { MAX_CLIENTS, Simulation } from './simulation.js';
import { isoTime, sum } from './tally.js';

const DEFAULT_TOP = 1000;
/** The heap for one client's figures, with room to spare for the counts of those that have none. */
const CLIENT_BYTES = { usual: 2048, compared: 4096 };

function clientsThatFit(compare: boolean | undefined): number {
  const fitting = getHeapStatistics().heap_size_limit / CLIENT_BYTES[compare ? 'compared' : 'usual'];
  return Math.min(MAX_CLIENTS, Math.floor(fitting / 10_000) * 10_000);
}

export interface ReplayOptions extends FormatOptions {
  readonly compare?: boolean | undefined;
  readonly onProgress?: ((progress: ReadProgress) => void) | undefined;
  readonly maxClients?: number;
  /** How many of the clients that each rule refused are listed. */
  readonly top?: number | undefined;
}

/** Runs the logs through the rules. It never opens the file's store or listeners, nor needs their variables. */
export async function replay(
  rulesFile: string,
  logs: readonly string[],
  options: ReplayOptions = {},
): Promise<ReplayReport> {
  const {
    format,
    fields,
    compare = false,
    onProgress,
    maxClients = clientsThatFit(compare),
    top = DEFAULT_TOP,
  } = options;
  // Overlapping patterns, such as `access.log access.log*`, would double every request.
  const paths = logs.map((log) => resolve(log));
  const repeated = logs.find((_, i) => paths.indexOf(paths[i]!) < i);
  if (repeated) throw new Error(`${nameOf(repeated)} is named twice. Name each log once.`);
  const config = await readConfig(rulesFile, process.env, LIVE_KEYS);
  const simulation = new Simulation(config, { compare, maxClients, top });

  let requests = 0;
  let from = Infinity;
  const source = { files: logs, format, fields, ...requestSettingsOf(config) };
  const { lines, skipped, coverage } = await readLogs(source, async (batch) => {
    for (const request of batch.requests) {
      const queueing = simulation.play(request);
      if (queueing) await queueing;
    }
    requests += batch.requests.length;
    from = Math.min(from, batch.requests[0]!.time);
    onProgress?.(batch);
  });
  const to = simulation.now;
  await simulation.drain();

  const files = logs.map(nameOf);
  if (requests === 0) {
    throw new Error([`There is no request to replay in ${files.join(', ')}.`, ...skippedLines(skipped)].join('\n'));
  }
  const evidence = new Evidence(config, coverage.values());
  const notes = evidence.notes();
  if (format !== undefined && !coverage.has(GIVEN_FORMAT)) notes.push('No line fits --format.');
  if (simulation.hasUntrackedClients) {
    notes.push(
      `Figures about clients cover only the first ${count(maxClients)}, over all rules. Replay a shorter period.`,
    );
  }
  const timeline = simulation.timeline.series(from, to);
  const overLimit = simulation.overLimit.series(from, to).refused;
  return {
    rulesFile,
    files,
    formats: [...coverage.keys()],
    from: isoTime(from),
    to: isoTime(to),
    lines,
    requests,
    refused: sum(timeline.refused),
    blocked: simulation.blocked,
    unknown: simulation.unknown,
    invalid: simulation.invalid,
    overLimit: sum(overLimit),
    clients: simulation.callers.all.size,
    clientsAffected: simulation.callers.affected,
    rules: [...simulation.tallies.values()].map((tally) =>
      tally.report(from, to, evidence.missingFor(tally.rule), config.currency),
    ),
    timeline: { ...timeline, overLimit },
    skipped,
    notes,
  };
}
