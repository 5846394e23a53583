// Contenders run in processes of their own, on plain Node and the built package. A worker finds its settings
// with JSON.parse(process.argv[2]).
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { findProgram } from '../../scripts/programs.js';
import { freePort, ROOT, scratchFolder, start, untilListening } from '../../test/support/processes.js';
import { nodeOn, OWN_CORE } from './cores.js';

export { freePort, ROOT, scratchFolder, start, untilListening } from '../../test/support/processes.js';
export { startRedis } from '../../test/support/redis.js';
export { findProgram };

export function scratchFile(name, text) {
  const file = join(scratchFolder(), name);
  writeFileSync(file, text);
  return file;
}

/** Starts `sluicegate serve` on a rules file's text or object, from the package that is built in `folder`. */
export function startServe(rules, folder = ROOT) {
  const file = scratchFile('rules.yaml', typeof rules === 'string' ? rules : JSON.stringify(rules));
  return start(...nodeOn(OWN_CORE, [join(folder, 'dist/esm/cli/main.js'), 'serve', file]));
}

const startWorker = (file, settings, where = OWN_CORE) =>
  start(...nodeOn(where, ['--expose-gc', `bench/workers/${file}`, JSON.stringify(settings)]));

async function outputOf(program) {
  if ((await program.exited) !== 0)
    throw new Error(`${program.child.spawnargs.join(' ')} failed:\n${program.output()}`);
  return program.output();
}

/** Runs a file in workers/ to its end. Its last line is its result, as JSON. */
export async function runWorker(file, settings, where) {
  return JSON.parse((await outputOf(startWorker(file, settings, where))).trim().split('\n').at(-1));
}

/** Starts a file in workers/ that listens on the `port` in its settings. */
export async function startServer(file, settings = {}, where = OWN_CORE) {
  const port = await freePort();
  const server = startWorker(file, { ...settings, port }, where);
  await untilListening(port);
  return { ...server, port, url: `http://127.0.0.1:${port}` };
}

const MS_PER_UNIT = { us: 0.001, ms: 1, s: 1000 };

/** Loads a loopback URL with wrk. `refused` counts the responses from 400 up. */
export async function wrk(url, { seconds, connections = 64, args = [] }) {
  const options = ['-t1', `-c${connections}`, `-d${Math.ceil(seconds)}s`, '--latency', ...args];
  const program = start(findProgram('wrk'), [...options, url]);
  // wrk takes only whole seconds, but reports as usual when it is interrupted.
  const timer = Number.isInteger(seconds) ? undefined : setTimeout(() => program.stop('SIGINT'), 1000 * seconds);
  const report = await outputOf(program).finally(() => clearTimeout(timer));
  const count = (pattern) => Number(pattern.exec(report)?.[1] ?? 0);
  const latency = (share) => {
    const [, value, unit] = new RegExp(`${share}%\\s+([\\d.]+)(us|ms|s)`).exec(report.split('Distribution')[1]);
    return value * MS_PER_UNIT[unit];
  };
  return {
    calls: count(/(\d+) requests in/),
    refused: count(/Non-2xx or 3xx responses: (\d+)/),
    figures: { 'per second': count(/Requests\/sec:\s+([\d.]+)/), 'p50 ms': latency(50), 'p99 ms': latency(99) },
  };
}
