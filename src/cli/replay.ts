import { accessSync, constants, statSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { type Command, InvalidArgumentError } from 'commander';

interface ReplayFlags {
  format?: string;
  field?: string[];
  compare?: boolean;
  top?: number;
  json?: boolean;
  html?: string;
}

export function register(program: Command): void {
  program
    .command('replay')
    .description('run past traffic through the rules, and report what they would have refused')
    .argument('<file>', 'the rules file')
    .argument('[logs...]', 'access logs, plain or gzipped; none, or -, reads standard input')
    .option('--format <log_format>', 'read lines by this nginx log_format string')
    .option('--field <name=key>', "name a JSON log's key for a field, such as address=client.ip; repeat it", appended)
    .option('--compare', 'also run every algorithm at the rate of each limit')
    .option('--top <count>', 'list this many of the clients that each rule refused', topCount)
    .option('--json', 'print JSON in place of tables')
    .option('--html <report.html>', 'also write a self-contained report with charts', htmlFile)
    .action(run);
}

const appended = (value: string, earlier: string[] = []): string[] => [...earlier, value];

function topCount(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError('Use a whole number, such as 50.');
  return Number(text);
}

/** The report's file is checked before the replay, which may take minutes. */
function htmlFile(name: string): string {
  // Otherwise `--html access.log`, with the report's name forgotten, would overwrite the log.
  if (!/\.html?$/i.test(name)) throw new InvalidArgumentError('Name the report to write, such as report.html.');
  try {
    const existing = statSync(name, { throwIfNoEntry: false });
    accessSync(existing ? name : dirname(name), constants.W_OK);
    if (!existing?.isDirectory()) return name;
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    const hasNoFolder = code === 'ENOENT' || code === 'ENOTDIR';
    if (hasNoFolder) throw new InvalidArgumentError(`There is no folder ${dirname(name)}. Create it first.`);
    throw new InvalidArgumentError(`It cannot be written (${code}). Name a file that this user may write.`);
  }
  throw new InvalidArgumentError('It is a folder. Name a file.');
}

async function run(file: string, logs: string[], flags: ReplayFlags): Promise<void> {
  const { format, field, compare, top, json, html } = flags;
  if (logs.length === 0 && process.stdin.isTTY) throw new Error('Name an access log, or pipe one in.');
  const { replay, renderHtml, renderText, toJson, replayProgress } = await import('../replay/index.js');
  const files = logs.length > 0 ? logs : ['-'];
  const progress = process.stderr.isTTY ? replayProgress(process.stderr, files) : undefined;
  const options = { format, fields: field, compare, top, onProgress: progress?.show };
  const report = await replay(file, files, options).finally(progress?.clear);
  console.log(json ? toJson(report) : renderText(report, top));
  if (html) {
    await writeFile(html, renderHtml(report));
    console.error(`\nWrote ${html}.`);
  }
}
