// A release's code and today's, in one shape, so that a test can give the same steps to either.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { builtRelease } from '../../scripts/release.js';
import { ROOT } from '../support/processes.js';

const ENTRY_POINTS = ['.', './redis', './memcached', './postgres', './sqlite', './cloudflare', './rules', './fetch'];

async function load(folder: string, locate = (file) => file) {
  const { exports } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
  const fileOf = (entry) => join(folder, locate(exports[entry].import));
  const modules = ENTRY_POINTS.filter((entry) => entry in exports).map((entry) => import(fileOf(entry)));
  return Object.assign({ fileOf }, ...(await Promise.all(modules)));
}

export const releasedCode = (commit: string) => load(builtRelease(commit));
export const todaysCode = () => load(ROOT, (file) => file.replace('dist/esm', 'src').replace(/js$/, 'ts'));

/** Limits as a rules file gives them. Each names its algorithm, since what plain text means may change. */
export const LIMITS = {
  bucket: { algorithm: 'token-bucket', capacity: 9, refill: '7/min' },
  window: { algorithm: 'sliding-window', limit: 10, window: '1m' },
  hourly: { algorithm: 'sliding-window', limit: 40, window: '1h' },
  segmented: { algorithm: 'sliding-window', limit: 12, window: '2m', segments: 6 },
  log: { algorithm: 'sliding-log', limit: 11, window: '1m' },
  fixed: { algorithm: 'fixed-window', limit: 8, window: '1m' },
  calendar: { algorithm: 'calendar-quota', limit: 25, per: 'month', timeZone: 'Europe/London' },
  slots: { algorithm: 'concurrency', limit: 3, ttl: '2m' },
};

export const limitOf = (code, { algorithm, ...options }) =>
  code[algorithm.replace(/-(.)/, (_, letter) => letter.toUpperCase())](options);

/** Whether a refusal came from the store or was remembered is left out, as are fields added since a release. */
export function figuresOf(result) {
  if (Array.isArray(result)) return result.map(figuresOf);
  if (!result) return result;
  const { name, allowed, reason, limit, remaining, retryAfterMs, resetAfterMs, limits } = result;
  return { name, allowed, reason, limit, remaining, retryAfterMs, resetAfterMs, limits: figuresOf(limits) };
}
