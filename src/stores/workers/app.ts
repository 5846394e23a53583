// Which processes are one app, and what they call the things that have no name.

import type { Meter } from '../../algorithms/limit.js';
import { BoundedMap } from '../../common/bounded-map.js';
import { hash48 } from '../../common/hash.js';
import { builtIn, nodeProcess } from './built-ins.js';

const isClusterWorker = (): boolean => Boolean(nodeProcess()?.connected && builtIn('cluster')?.isWorker);

/** PM2 can also start several instances without node:cluster. It numbers them from 0. */
function isForkOfPm2(): boolean {
  const env = nodeProcess()?.env ?? {};
  const isOneOfMany = Number(env.NODE_APP_INSTANCE) > 0 || (env.pm_id !== undefined && Number(env.instances) > 1);
  return isOneOfMany && env.exec_mode !== 'cluster_mode';
}

export const isOneOfSeveral = (): boolean => isClusterWorker() || isForkOfPm2();

/** Windows has no user ids by which to keep a folder private. */
export const canShareCounts = (): boolean => Boolean(nodeProcess()?.getuid && builtIn('fs'));

/** Equal in a primary and its workers, and in the instances of one PM2 app, before and after a reload. */
export function appIdentity(): string {
  const { env, argv, pid, ppid } = nodeProcess()!;
  const owner = isForkOfPm2() ? env.PM2_HOME : isClusterWorker() ? ppid : pid;
  // One PM2 daemon is the primary of all its apps.
  const pm2App = env.pm_id === undefined ? [] : [env.namespace, env.name, env.pm_cwd, env.pm_exec_path];
  return JSON.stringify([builtIn('os').hostname(), owner, argv[1], ...pm2App]);
}

const LIBRARY_FRAME = /\(node:|at (async )?node:|<anonymous>\)|\/node_modules\//;
/** src/, or the folder that it was compiled to, as a stack names it. */
const OWN_FOLDER = /([^\s(]+\/)stores\/workers\/app\.[jt]s/;

/** The line of the app's own code that led here. */
export function callSite(): string {
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 20;
  const frames = String(new Error().stack).split('\n').slice(1);
  Error.stackTraceLimit = stackTraceLimit;
  const own = OWN_FOLDER.exec(frames[0] ?? '')?.[1];
  const site = frames.find((frame) => !LIBRARY_FRAME.test(frame) && !(own && frame.includes(own))) ?? '';
  // Each release may be deployed to a folder of its own.
  return site.replace(/^\s*at (async )?/, '').replace(nodeProcess()!.cwd(), '');
}

const labelsGiven = new BoundedMap<string, number>(100_000);

/** A label of its own for each call. Workers agree on it even if they make different things in different orders. */
export function labelFor(description: string): string {
  const hash = hash48(description).toString(36);
  const number = (labelsGiven.get(hash) ?? 0) + 1;
  labelsGiven.set(hash, number);
  return `${hash}.${number}`;
}

export const limiterLabel = (limits: readonly Meter[], place: string = callSite()): string =>
  labelFor(`${place} ${limits.map(({ id }) => id)}`);
