// A contender keeps its process for a whole row, so it starts and warms up once, and its rounds can be short.
import { spawn } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { nodeOn, OWN_CORE } from './cores.js';
import { interleave } from './rounds.js';

/**
 * Ends a file in workers/. `round(seconds)` gives a round's figures. `finish()` runs after the last round: it throws
 * unless the work was done, and may give more figures.
 */
export function serveRounds(round, finish = () => {}) {
  process.on('message', async ({ seconds }) => process.send({ ...(await (seconds ? round(seconds) : finish())) }));
  process.on('disconnect', () => process.exit());
  process.send({});
}

/** Starts a file in workers/ that calls `serveRounds`. */
export async function startContender(file, settings, where = OWN_CORE) {
  const script = fileURLToPath(new URL(`../workers/${file}`, import.meta.url));
  const stdio = ['ignore', 'inherit', 'inherit', 'ipc'];
  const child = spawn(...nodeOn(where, ['--expose-gc', script, JSON.stringify(settings)]), { stdio });
  const exited = new Promise((resolve) => child.once('exit', resolve));
  function ask(message) {
    if (message) child.send(message);
    return new Promise((resolve, reject) => {
      child.once('message', resolve);
      exited.then(() => reject(new Error(`${file} failed on ${JSON.stringify(settings)}.`)));
    });
  }
  await ask();
  return {
    round: (seconds) => ask({ seconds }),
    async finish() {
      const figures = await ask({});
      child.disconnect();
      await exited;
      return figures;
    },
  };
}

/** Each contender's medians. `settingsOf(name, index)` gives what its worker finds in `process.argv[2]`. */
export async function compare(file, names, settingsOf, { rounds, seconds, warmUpSeconds, where }) {
  const start = async (name, index) => [name, await startContender(file, settingsOf(name, index), where)];
  const contenders = Object.fromEntries(await Promise.all(names.map(start)));
  for (const name of names) await contenders[name].round(warmUpSeconds);
  const figures = await interleave(names, rounds, (name) => contenders[name].round(seconds));
  for (const name of names) Object.assign(figures[name], await contenders[name].finish());
  return figures;
}
