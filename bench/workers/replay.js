// Replays a generated log. Another process writes the log first, so that the time and the
// memory are the replay's alone. It is gzipped to spare the disk, and deleted on exit.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { replay } from '../../dist/esm/replay/replay.js';

const RULES = `
rules:
  - name: api
    match: { path: /api/** }
    limits: [100/min]
  - name: login
    match: { path: /login, method: POST }
    by: ip
    limits: [{ algorithm: sliding-log, limit: 5, window: 15m }]
    countStatuses: [401]
`;

const { lines, format = 'combined', clients = 50_000, compare } = JSON.parse(process.argv[2]);
const folder = mkdtempSync(join(tmpdir(), 'sluicegate-'));
process.on('exit', () => rmSync(folder, { recursive: true }));
const [rules, log] = [join(folder, 'rules.yaml'), join(folder, 'access.log.gz')];
writeFileSync(rules, RULES);
execFileSync(process.execPath, ['bench/workers/replay-log.js', log, format, lines, clients]);

const started = performance.now();
const report = await replay(rules, [log], { compare });
const seconds = (performance.now() - started) / 1000;
if (report.requests !== lines) throw new Error(`Only ${report.requests} of ${lines} lines were replayed.`);
console.log(
  JSON.stringify({
    'lines a second': lines / seconds,
    'peak MB': process.resourceUsage().maxRSS / 1024,
    clients: report.rules[0].clients,
    '% refused': (100 * report.refused) / lines,
  }),
);
