import { connect, type Socket } from 'node:net';
import { throttle } from '../../common/timers.js';
import type { Link } from '../remote/batch.js';
import type { ServerAddress } from '../remote/options.js';

const CONNECT_EVERY_MS = 25;
const CONNECT_TIMEOUT_MS = 2000;
const MAX_LINE_BYTES = 1024;
export const PLAIN_KEY: RegExp = /^[!-~]{1,250}$/;

export interface Item {
  readonly bytes: Buffer;
  /** A 64-bit number, so it stays text. */
  readonly cas: string;
}

interface PendingReply {
  resolve(reply: Item | string): void;
  reject(error: Error): void;
}

/**
 * One pipelined socket, speaking three meta commands. It never resends. No library fits: memjs has no compare-and-swap,
 * memcache returns no token for it and needs Node 22, and memcache-client has had no release since 2023.
 */
export class MemcachedConnection implements Link {
  state: Link['state'] = 'starting';
  lastError: Error | undefined;
  readonly #endpoint: ServerAddress;
  readonly #onLoss: () => void;
  #socket: Socket | undefined;
  readonly #mayConnect = throttle(CONNECT_EVERY_MS);
  #pending: PendingReply[] = [];
  /** Bytes as latin1 text, so that all the commands of one turn are one write. */
  #unsent = '';
  #unread: Buffer = Buffer.alloc(0);

  constructor(endpoint: ServerAddress, onLoss: () => void) {
    this.#endpoint = endpoint;
    this.#onLoss = onLoss;
  }

  connect(): void {
    if (this.#socket || !this.#mayConnect()) return;
    const { host, port } = this.#endpoint;
    const socket = connect({ host, port, noDelay: true, keepAlive: true, keepAliveInitialDelay: 30_000 });
    const drop = (error: Error): void => {
      if (socket === this.#socket) this.#lose(error);
    };
    this.#socket = socket
      .setTimeout(CONNECT_TIMEOUT_MS, () => drop(new Error('connect ETIMEDOUT')))
      .on('connect', () => {
        socket.setTimeout(0);
        this.state = 'ready';
      })
      .on('data', (chunk) => this.#read(chunk))
      .on('error', drop)
      .on('end', () => drop(new Error('the server closed the connection')));
  }

  reconnect(): void {
    this.#lose();
  }

  renew(isSilent: boolean): void {
    if (isSilent) this.#lose();
  }

  close(cause: Error = new Error('the connection was closed')): void {
    this.#socket?.destroy();
    this.#socket = undefined;
    this.state = 'down';
    this.lastError = cause;
    this.#unsent = '';
    this.#unread = Buffer.alloc(0);
    for (const reply of this.#pending.splice(0)) reply.reject(cause);
  }

  async get(key: string): Promise<Item | undefined> {
    const reply = await this.#ask(`mg ${key} v c\r\n`);
    if (typeof reply === 'string') return undefined;
    if (reply.cas === '0') throw new Error('compare-and-swap is turned off. Start Memcached without -C.');
    return reply;
  }

  /** Stores the bytes if the key still holds `seen`, or still nothing. Returns whether it did. */
  async swap(key: string, seen: Item | undefined, bytes: Uint8Array, expiry: number): Promise<boolean> {
    const condition = seen ? `C${seen.cas}` : 'ME';
    const text = Buffer.from(bytes.buffer).toString('latin1');
    return (await this.#ask(`ms ${key} ${bytes.length} T${expiry} ${condition}\r\n${text}\r\n`)) === 'HD';
  }

  /** Returns false if the key no longer holds `seen`. */
  async delete(key: string, seen: Item | undefined): Promise<boolean> {
    return !seen || (await this.#ask(`md ${key} C${seen.cas}\r\n`)) === 'HD';
  }

  #lose(cause?: Error): void {
    if (this.state === 'ready') this.#onLoss();
    this.close(cause);
  }

  #ask(command: string): Promise<Item | string> {
    if (this.state !== 'ready') return Promise.reject(this.lastError);
    if (this.#unsent === '') process.nextTick(() => this.#write());
    this.#unsent += command;
    return new Promise((resolve, reject) => this.#pending.push({ resolve, reject }));
  }

  #write(): void {
    if (this.#unsent !== '') this.#socket!.write(this.#unsent, 'latin1');
    this.#unsent = '';
  }

  #read(chunk: Buffer): void {
    const bytes = this.#unread.length > 0 ? Buffer.concat([this.#unread, chunk]) : chunk;
    let start = 0;
    let answered = 0;
    for (let end = bytes.indexOf(10); end >= 0; end = bytes.indexOf(10, start)) {
      const line = bytes.toString('latin1', start, end - 1);
      const value = /^VA (\d+) c(\d+)$/.exec(line);
      const reply = this.#pending[answered];
      if (!reply || !(value || /^(HD|EN|EX|NF|NS|SERVER_ERROR)\b/.test(line))) {
        this.#refuse(line);
        return;
      }
      const next = end + 1 + (value ? Number(value[1]) + 2 : 0);
      if (next > bytes.length) break;
      if (value) reply.resolve({ bytes: bytes.subarray(end + 1, next - 2), cas: value[2]! });
      else if (line.startsWith('SERVER_ERROR')) reply.reject(new Error(line));
      else reply.resolve(line.slice(0, 2));
      start = next;
      answered++;
    }
    this.#pending = this.#pending.slice(answered);
    this.#unread = bytes.subarray(start);
    if (this.#unread.length > MAX_LINE_BYTES && !this.#unread.includes(10)) this.#refuse(String(this.#unread));
  }

  #refuse(line: string): void {
    this.close(
      new Error(`is this Memcached 1.6.10 or later? It replied: ${line.slice(0, 60).replace(/[^ -~]/g, '?')}`),
    );
  }
}
