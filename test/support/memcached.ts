import { once } from 'node:events';
import { connect } from 'node:net';
import { userInfo } from 'node:os';
import { freePort, start, untilListening } from './processes.js';
import { findProgram } from './programs.js';

/** A real Memcached on a free loopback port. */
export async function startMemcached(args: string[] = [], chosenPort?: number) {
  const port = chosenPort ?? (await freePort());
  const basics = ['-p', `${port}`, '-l', '127.0.0.1', '-t', '2', '-u', userInfo().username];
  const server = start(findProgram('memcached'), [...basics, ...args]);
  await untilListening(port);

  /** Sends text on a connection of its own, and returns the reply. */
  async function command(text: string) {
    const socket = connect(port, '127.0.0.1').setEncoding('latin1');
    let reply = '';
    socket.on('data', (chunk) => (reply += chunk)).write(`${text}\r\nquit\r\n`);
    await once(socket, 'close');
    return reply.trimEnd();
  }

  const stat = async (name: string) => Number(new RegExp(`STAT ${name} (\\d+)`).exec(await command('stats'))![1]);
  return { ...server, port, url: `memcached://127.0.0.1:${port}`, command, stat };
}
