// What a process pays before its first request. Each figure comes from a new process.
import { join } from 'node:path';
import { nodeOn, OWN_CORE } from '../support/cores.js';
import { ROOT, runWorker, scratchFile, start, startServe } from '../support/processes.js';
import { ratioOf } from '../support/ratios.js';
import { interleave } from '../support/rounds.js';

const PEER = 'express-rate-limit';
const PACKAGES = { Sluicegate: ['sluicegate', 'sluicegate/express'], [PEER]: [PEER] };
const LOADERS = { import: 'import.js', require: 'require.cjs' };
const RULES = {
  gateway: { listen: '127.0.0.1:0', upstream: 'http://127.0.0.1:1' },
  rules: [{ name: 'api', limits: '100/min' }],
};
const MAX_COMMAND_ROUNDS = 5;

async function untilExit(...args) {
  const program = start(...nodeOn(OWN_CORE, args));
  if ((await program.exited) !== 0) throw new Error(`${args.join(' ')} failed:\n${program.output()}`);
  return program;
}

function untilReady(program) {
  return new Promise((resolve, reject) => {
    program.child.stdout.on('data', () => program.output().includes('"ready"') && resolve(program));
    program.exited.then(() => reject(new Error(`serve failed:\n${program.output()}`)));
  });
}

async function timed(launch) {
  const startedAt = performance.now();
  const program = await launch();
  const ms = performance.now() - startedAt;
  await program.stop();
  return { ms };
}

export async function* run({ rounds, wants, chosen }) {
  for (const [loader, file] of Object.entries(LOADERS)) {
    const work = `Loading the library and one adapter, by ${loader}`;
    if (!wants(work)) continue;
    const figures = await interleave(chosen(Object.keys(PACKAGES)), rounds, (name) => runWorker(file, PACKAGES[name]));
    yield { work, figures, ratios: ratioOf(figures, 'Sluicegate', PEER, 'ms') };
  }

  const work = 'Starting the command';
  if (!wants(work)) return;
  const command = join(ROOT, 'dist/esm/cli/main.js');
  const file = scratchFile('rules.yaml', JSON.stringify(RULES));
  const launches = {
    'Node alone': () => untilExit('--eval', ''),
    'sluicegate --help': () => untilExit(command, '--help'),
    'sluicegate check': () => untilExit(command, 'check', file),
    'sluicegate serve': () => untilReady(startServe(RULES)),
  };
  const names = chosen(Object.keys(launches));
  const figures = await interleave(names, Math.min(rounds, MAX_COMMAND_ROUNDS), (name) => timed(launches[name]));
  yield { work, figures, result: names.map((name) => `${name}: ${Math.round(figures[name].ms)} ms`) };
}
