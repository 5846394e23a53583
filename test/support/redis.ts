import { Redis } from 'ioredis';
import { findProgram } from '../../scripts/programs.js';
import { freePort, scratchFolder, start, untilListening } from './processes.js';

/** A real Redis on a free loopback port. */
export async function startRedis(args: string[] = [], chosenPort?: number) {
  const port = chosenPort ?? (await freePort());
  const basics = ['--port', `${port}`, '--bind', '127.0.0.1', '--save', '', '--dir', scratchFolder()];
  const server = start(findProgram('redis-server'), [...basics, ...args]);
  await untilListening(port);
  const url = `redis://127.0.0.1:${port}`;
  return {
    ...server,
    port,
    url,
    /** Runs one command on a connection of its own. */
    async command(name: string, ...words: (string | number | Buffer)[]) {
      const client = new Redis(url, { retryStrategy: () => null }).on('error', () => {});
      return client.call(name, ...words).finally(() => client.disconnect());
    },
  };
}
