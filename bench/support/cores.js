// Left to itself, the scheduler sometimes gives Node and its store one core and sometimes two, which can double a rate.
import { execFileSync } from 'node:child_process';
import { findProgram } from '../../scripts/programs.js';

const TASKSET = findProgram('taskset');

function allowedCores() {
  const report = execFileSync(TASKSET, ['--cpu-list', '--pid', `${process.pid}`], { encoding: 'utf8' });
  return [...report.split(':')[1].matchAll(/(\d+)(?:-(\d+))?/g)].flatMap(([, first, last = first]) =>
    Array.from({ length: last - first + 1 }, (_, i) => Number(first) + i),
  );
}

const cores = TASKSET ? allowedCores() : [];
export const IS_PINNED = cores.length >= 2;

/** For what is being measured. */
export const OWN_CORE = `${cores[0]}`;
/** For the store, the load and the API. */
export const OTHER_CORE = `${cores[1]}`;
/** For work that is made of several threads or processes. */
export const BOTH_CORES = `${OWN_CORE},${OTHER_CORE}`;

/** The command and the arguments that run a program on `where`. */
export const commandOn = (where, command, args) =>
  IS_PINNED ? [TASKSET, ['--cpu-list', where, command, ...args]] : [command, args];

export const nodeOn = (where, args) => commandOn(where, process.execPath, args);

/** Whatever this process starts from now on runs there too, unless `commandOn` says otherwise. */
export function moveToOtherCore() {
  if (IS_PINNED) execFileSync(TASKSET, ['--all-tasks', '--cpu-list', '--pid', OTHER_CORE, `${process.pid}`]);
}
