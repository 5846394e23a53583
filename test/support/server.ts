import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { startServer as start } from '../../src/server/index.js';
import { eventually, scratchFolder, startCli } from './processes.js';

// Give each listener port 0, as in `gateway: { listen: 0, ... }`, and ask `url('gateway')` where it is.

function rulesFile(text: string, folder = scratchFolder()) {
  const file = join(folder, 'rules.yaml');
  writeFileSync(file, text);
  return file;
}

const urlIn = (logs, name: string): string => logs.find((line) => line.listener === name && line.url).url;

/** A real server in this process. Other files that the rules name can be put in `folder` first. */
export async function startServer(rules: string, { folder = undefined, ...options } = {}) {
  const file = rulesFile(rules, folder);
  const logs = [];
  const runtime = await start({ ...options, file, output: { write: (line) => logs.push(JSON.parse(line)) } });
  return {
    file,
    runtime,
    logs,
    url: (name = 'gateway') => urlIn(logs, name),
    /** Replaces the rules file and reloads it. */
    rewrite(text: string) {
      writeFileSync(file, text);
      return runtime.reload();
    },
    stop: () => runtime.stop({ delayMs: 0, timeoutMs: 0 }),
  };
}

/** `sluicegate serve` in a process of its own, once it is ready. */
export async function startServerProcess(rules: string, { args = [], env = {}, folder = undefined } = {}) {
  const file = rulesFile(rules, folder);
  const server = startCli(['serve', file, ...args], { env: { ...process.env, ...env } });
  const logs = () => (server.output().match(/^\{.*\}$/gm) ?? []).map((line) => JSON.parse(line));
  await eventually(() => server.child.exitCode !== null || logs().some((line) => line.msg === 'ready'), 50_000);
  if (server.child.exitCode !== null) throw new Error(`sluicegate serve failed:\n${server.output()}`);
  return { ...server, file, logs, url: (name = 'gateway') => urlIn(logs(), name) };
}
