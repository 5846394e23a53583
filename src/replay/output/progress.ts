import { count } from '../../common/text.js';
import { type ProgressLine, progressLine, type Terminal } from '../../reports/progress.js';
import { storedSize } from '../logs/lines.js';
import type { ReadProgress } from '../logs/source.js';

export function replayProgress(
  terminal: Terminal,
  files: readonly string[],
  now?: () => number,
): ProgressLine<ReadProgress> {
  const totalBytes = storedSize(files);
  const describe = ({ lines, bytes }: ReadProgress): string => {
    const done = totalBytes >= bytes ? ` (${Math.floor((100 * bytes) / totalBytes)}%)` : '';
    return `Replaying: ${count(lines)} lines${done}`;
  };
  return progressLine(terminal, describe, now);
}
