import type { IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import type { HttpRequest } from '../../http/request.js';
import type { Trail } from '../../http/trail.js';
import type { BodySource } from '../../request/facts.js';

/** The request that opened a WebSocket. It says who is calling, for every message on it. */
export type Handshake = Pick<IncomingMessage, 'method' | 'url' | 'headers'> & { readonly socket?: Socket };

/** A connection of Socket.IO, ws or graphql-ws, or a framework's request. */
interface SocketClient extends Partial<Handshake> {
  readonly request?: Handshake;
  readonly _socket?: Socket;
  /** Socket.IO's. Its first request's socket may have closed since, as it does under long polling. */
  readonly handshake?: { readonly address: string };
}

const handshakes = new WeakMap<object, Handshake>();
const watched = new WeakSet<object>();

/** ws tells a connection's request only to `handleConnection`. Call it before Nest binds the gateway. */
export function watchConnections(gateway: { handleConnection?(client: object, ...rest: unknown[]): unknown }): void {
  if (watched.has(gateway)) return;
  watched.add(gateway);
  const { handleConnection } = gateway;
  gateway.handleConnection = function (client, ...rest) {
    if (Object(rest[0]).headers) handshakes.set(client, rest[0] as Handshake);
    return handleConnection?.call(this, client, ...rest);
  };
}

export function handshakeOf(client: SocketClient): Handshake {
  const request = handshakes.get(client) ?? client.request ?? (client.headers && (client as Handshake));
  if (!request) return { headers: {}, socket: client._socket };
  if (!client.handshake) return request;
  return Object.create(request, { socket: { value: { remoteAddress: client.handshake.address } } });
}

/** A message, with the address, path and headers of its connection's handshake. */
export class MessageRequest implements HttpRequest {
  readonly method = 'GET';
  readonly target: string;
  readonly host: string | undefined;
  readonly peerAddress: string | undefined;
  readonly hasLostPeer: boolean;

  constructor(
    readonly handshake: Handshake,
    readonly trail: Trail,
  ) {
    this.target = handshake.url ?? '/';
    this.host = handshake.headers.host;
    this.peerAddress = handshake.socket?.remoteAddress;
    this.hasLostPeer = handshake.socket?.destroyed ?? false;
  }

  header(name: string): string | undefined {
    return this.handshake.headers[name]?.toString();
  }

  async readBody(): Promise<BodySource> {
    return undefined;
  }

  signal(): undefined {}
}
