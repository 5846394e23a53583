import { once } from 'node:events';
import type { Server } from 'node:http';
import type { AddressInfo, Socket } from 'node:net';
import type { ListenAddress } from '../config/fields.js';
import { hasBody } from '../http/body.js';
import { lingerAfter, onClientError } from './linger.js';

/** Longer than a load balancer's usual minute, so that it never reuses a connection just as we close it. */
const KEEP_ALIVE_MS = 75_000;
const CLOSE_IDLE_EVERY_MS = 50;
/** The kernel caps the backlog at its own limit. Node's default of 511 drops connections in a burst. */
export const BACKLOG = 4096;

const REMEDIES: Readonly<Record<string, string>> = {
  EADDRINUSE: 'The port is in use. Stop what holds it, or choose another.',
  EACCES: 'This user may not use that port. Choose one above 1023.',
  EADDRNOTAVAIL: 'This machine has no such address. Use one of its own, or 0.0.0.0 for all.',
  ENOTFOUND: 'The host name is not known. Use an address of this machine, or 0.0.0.0 for all.',
};

export const formatAddress = ({ host, port }: ListenAddress): string =>
  `${host.includes(':') ? `[${host}]` : host}:${port}`;

export function cannotListen(
  address: ListenAddress,
  setting: string,
  cause: Pick<NodeJS.ErrnoException, 'code' | 'message'>,
): Error {
  const remedy = REMEDIES[cause.code ?? ''] ?? cause.message;
  return new Error(`Cannot listen on ${formatAddress(address)} (${setting}). ${remedy}`, { cause });
}

/** An HTTP server that can stop without cutting off a response. */
export class Listener {
  readonly #server: Server;
  /** The server's own list leaves out upgraded connections. */
  readonly #sockets = new Set<Socket>();
  #keepsAlive = true;

  constructor(server: Server) {
    this.#server = server;
    server.keepAliveTimeout = KEEP_ALIVE_MS;
    server.on('connection', (socket) => {
      if (!this.#sockets.has(socket)) this.#sockets.add(socket.once('close', () => this.#sockets.delete(socket)));
    });
    server.prependListener('request', (request, response) => {
      // A request that was pipelined behind the connection's last response can get no answer.
      if (request.socket.writableEnded) request.socket.destroy();
      if (!this.#keepsAlive) response.shouldKeepAlive = false;
      if (hasBody(request)) lingerAfter(response);
    });
    server.on('checkExpectation', (_request, response) => {
      lingerAfter(response);
      response.writeHead(417).end();
    });
    server.on('clientError', onClientError);
  }

  /** Resolves to the address with the real port, which matters if it was given as 0. */
  async open(name: string, address: ListenAddress): Promise<ListenAddress> {
    try {
      await once(this.#server.listen({ ...address, backlog: BACKLOG }), 'listening');
    } catch (cause) {
      throw cannotListen(address, `${name}.listen`, cause as NodeJS.ErrnoException);
    }
    return { host: address.host, port: (this.#server.address() as AddressInfo).port };
  }

  /** From now on each response ends its connection, so that clients move to another instance. */
  stopKeepingAlive(): void {
    this.#keepsAlive = false;
  }

  /** Takes no more connections and lets requests finish. Resolves to how many it cut off at the deadline. */
  async drain(deadline: AbortSignal): Promise<number> {
    const closed = new Promise((resolve) => this.#server.close(resolve));
    let cutOff = 0;
    const sweeper = setInterval(() => {
      this.#server.closeIdleConnections();
      for (const socket of this.#sockets) {
        // Node takes a connection for idle only once it has carried a request.
        if (socket.bytesRead === 0) socket.destroy();
        if (socket.destroyed || !deadline.aborted) continue;
        socket.destroy();
        cutOff++;
      }
    }, CLOSE_IDLE_EVERY_MS);
    // A response hears that it has ended only when its socket closes, which can be after the server does.
    await closed;
    await Promise.all([...this.#sockets].map((socket) => new Promise((resolve) => socket.once('close', resolve))));
    clearInterval(sweeper);
    return cutOff;
  }
}
