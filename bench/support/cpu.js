import { existsSync, readdirSync, readFileSync } from 'node:fs';

export const NODE_CPU = 'Node CPU µs';
export const STORE_CPU = 'store CPU µs';

const IS_MEASURABLE = existsSync('/proc/self/schedstat');

/** The microseconds that each thread of a process, and of its descendants, has run. */
function* threadTimes(pid) {
  try {
    for (const thread of readdirSync(`/proc/${pid}/task`)) {
      const numbersIn = (file) => readFileSync(`/proc/${pid}/task/${thread}/${file}`, 'utf8').match(/\d+/g) ?? [];
      yield [thread, numbersIn('schedstat')[0] / 1000];
      for (const child of numbersIn('children')) yield* threadTimes(child);
    }
  } catch (error) {
    const hasEnded = error.code === 'ENOENT' || error.code === 'ESRCH';
    if (!hasEnded) throw error;
  }
}

function startTimer(pids) {
  const read = () => pids.flatMap((pid) => [...threadTimes(pid)]);
  const before = new Map(read());
  return () => read().reduce((sum, [thread, time]) => sum + time - (before.get(thread) ?? 0), 0);
}

/**
 * Runs `work`, which gives `{ calls, figures }`. On Linux, adds to its figures the CPU time for each call of the Node
 * process `pid`, and of the store's processes.
 */
export async function withCpu({ pid = process.pid, storePids = [] }, work) {
  const sides = Object.entries({ [NODE_CPU]: [pid], [STORE_CPU]: storePids });
  const timers = sides
    .filter(([, pids]) => IS_MEASURABLE && pids.length > 0)
    .map(([heading, pids]) => [heading, startTimer(pids)]);
  const result = await work();
  for (const [heading, spent] of timers) result.figures[heading] = spent() / result.calls;
  return result;
}
