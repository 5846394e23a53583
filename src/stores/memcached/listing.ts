import { connect } from 'node:net';
import { createInterface } from 'node:readline';
import { setTimeout as pause } from 'node:timers/promises';
import type { ServerAddress } from '../remote/options.js';
import { ADMIN_TIMEOUT_MS } from '../remote/remote-backend.js';
import { PLAIN_KEY } from './connection.js';

const RETRY_AFTER_MS = 50;

/** The keys that start with `start`. They are gathered first, since a slow reader would hold up the server's crawler. */
export async function listKeys(endpoint: ServerAddress, start: string): Promise<string[]> {
  for (let waitedMs = 0; waitedMs < ADMIN_TIMEOUT_MS; waitedMs += RETRY_AFTER_MS) {
    const keys = await dump(endpoint, start);
    if (keys) return keys;
    await pause(RETRY_AFTER_MS);
  }
  throw new Error('its crawler is busy with another listing');
}

/** Undefined if the crawler is busy. */
async function dump({ host, port }: ServerAddress, start: string): Promise<string[] | undefined> {
  const socket = connect({ host, port });
  socket.setTimeout(ADMIN_TIMEOUT_MS, () => socket.destroy(new Error(`no reply within ${ADMIN_TIMEOUT_MS} ms`)));
  socket.write('lru_crawler metadump hash\r\n');
  const keys: string[] = [];
  try {
    for await (const line of createInterface({ input: socket, crlfDelay: Infinity })) {
      if (line === 'END') return keys;
      if (line.startsWith('BUSY')) return undefined;
      if (!line.startsWith('key=')) throw new Error(`it will not list its keys, as with -X: ${line.slice(0, 60)}`);
      // Not decodeURIComponent, which throws at another program's key that is not UTF-8.
      const key = unescape(line.slice('key='.length, line.indexOf(' ')));
      if (key.startsWith(start) && PLAIN_KEY.test(key)) keys.push(key);
    }
    throw new Error('the server closed the connection');
  } finally {
    socket.destroy();
  }
}
