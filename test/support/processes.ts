import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));

const running = new Set<{ kill(signal: NodeJS.Signals): unknown }>();
const folders: string[] = [];
process.on('exit', () => {
  for (const child of running) child.kill('SIGKILL');
  for (const folder of folders) rmSync(folder, { recursive: true, force: true });
});

/** A folder that is removed when the tests end. */
export function scratchFolder() {
  folders.push(mkdtempSync(join(tmpdir(), 'sluicegate-')));
  return folders.at(-1)!;
}

// Below the ports that the kernel gives to outgoing connections, so that none of those takes one that a test
// is about to use, or has left for a moment. Each worker has its own range.
const FIRST_PORT = 12_000 + (Number(process.env.VITEST_POOL_ID ?? 0) % 8) * 2500;
let portsGiven = Math.floor(Math.random() * 2500);

export async function freePort(): Promise<number> {
  const port = FIRST_PORT + (portsGiven++ % 2500);
  const server = createServer().listen(port, '127.0.0.1');
  try {
    await once(server, 'listening');
  } catch {
    return freePort();
  }
  await new Promise((closed) => server.close(closed));
  return port;
}

/** Waits for something outside this process to happen. Returns the first truthy result. */
export async function eventually<T>(check: () => T | Promise<T>, timeoutMs = 20_000): Promise<NonNullable<T>> {
  const deadline = performance.now() + timeoutMs;
  let cause: unknown;
  while (performance.now() < deadline) {
    try {
      const result = await check();
      if (result) return result;
    } catch (error) {
      cause = error;
    }
    await pause(20);
  }
  throw new Error(`Still not true after ${timeoutMs} ms: ${check}`, { cause });
}

export function untilListening(port: number) {
  return eventually(async () => {
    const socket = connect(port, '127.0.0.1');
    await once(socket, 'connect');
    return socket.destroy();
  });
}

/** Starts a program, and gathers what it prints. */
export function start(command: string, args: string[], options = {}) {
  const child = spawn(command, args, { cwd: ROOT, ...options });
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream?.on('data', (chunk) => (output += chunk));
  running.add(child);
  const exited = once(child, 'close').then(([code]) => {
    running.delete(child);
    return code;
  });
  return {
    child,
    exited,
    output: () => output,
    stop(signal: NodeJS.Signals = 'SIGKILL') {
      child.kill(signal);
      return exited;
    },
  };
}

/** Stops a program until SIGCONT. The signal reaches one thread first, and until then the others go on answering. */
export function freeze({ child }) {
  child.kill('SIGSTOP');
  return eventually(() =>
    /^\s*T/.test(execFileSync('ps', ['-o', 'stat=', '-p', `${child.pid}`], { encoding: 'utf8' })),
  );
}

/** Starts a TypeScript file of this project in a process of its own. */
export function startScript(file: string, args: string[] = [], options = {}) {
  const preloads = ['tsx', './source-thread.ts'].flatMap((name) => ['--import', import.meta.resolve(name)]);
  return start(process.execPath, [...preloads, join(ROOT, file), ...args], options);
}

export const startCli = (args: string[], options = {}) => startScript('src/cli/main.ts', args, options);
