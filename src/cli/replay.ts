import { writeFile } from 'node:fs/promises';
import { type Command, InvalidArgumentError } from 'commander';

interface Flags {
  compare?: boolean;
  json?: boolean;
  html?: string;
}

export function register(program: Command): void {
  program
    .command('replay')
    .description('run past traffic through the rules, and report what they would have refused')
    .argument('<file>', 'the rules file')
    .argument('[logs...]', 'access logs, plain or gzipped; none, or -, reads standard input')
    .option('--compare', 'also run every algorithm at the rate of each limit')
    .option('--json', 'print JSON in place of tables')
    .option('--html <report.html>', 'also write a self-contained report with charts', htmlFile)
    .action(run);
}

// Otherwise `--html access.log`, with the report's name forgotten, would overwrite the log.
function htmlFile(name: string): string {
  if (/\.html?$/i.test(name)) return name;
  throw new InvalidArgumentError('Name the report to write, such as report.html.');
}

async function run(file: string, logs: string[], { compare, json, html }: Flags): Promise<void> {
  if (logs.length === 0 && process.stdin.isTTY) throw new Error('Name an access log, or pipe one in.');
  const { replay, renderHtml, renderText, toJson, ProgressLine } = await import('../replay/index.js');
  const files = logs.length > 0 ? logs : ['-'];
  const progress = process.stderr.isTTY ? new ProgressLine(process.stderr, files) : undefined;
  const report = await replay(file, files, { compare, onProgress: progress?.show }).finally(progress?.clear);
  console.log(json ? toJson(report) : renderText(report));
  if (html) {
    await writeFile(html, renderHtml(report));
    console.error(`\nWrote ${html}.`);
  }
}
