// How the gate sees the requests of Express and Fastify, on their own or under Nest. Both work out `ip` afresh on
// every read, so it is only read when a proxy may have changed it.
import type { IncomingHttpHeaders, ServerResponse } from 'node:http';
import type { Request } from 'express';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { NodeRequest } from '../../http/node.js';
import type { HeaderTarget } from '../../http/types.js';
import type { Warn } from '../../http/warnings.js';
import { trustsEveryProxy } from './warnings.js';

/** From ranges that are kept for documentation, so nobody's proxy has them. */
const STRANGERS = { client: '198.51.100.1', hop: '203.0.113.1', peer: '192.0.2.1' };
const EXPRESS_TRUSTS_ALL = trustsEveryProxy("Express's 'trust proxy'", 'Set it to their number or their addresses');
const FASTIFY_TRUSTS_ALL = trustsEveryProxy("Fastify's trustProxy", 'Set it to their addresses');

/** Express gives each request a shape of its own, so every property is slow to read. Its headers are read once. */
export class ExpressView extends NodeRequest {
  declare readonly request: Request;
  readonly #headers: IncomingHttpHeaders;
  readonly #warn: Warn;

  constructor(request: Request, response: ServerResponse, warn: Warn) {
    super(request, response, request.originalUrl);
    this.#headers = request.headers;
    this.#warn = warn;
  }

  override header(name: string): string | undefined {
    return this.#headers[name]?.toString();
  }

  get resolvedAddress(): string | undefined {
    if (this.header('x-forwarded-for') === undefined) return undefined;
    const trust = this.request.app.get('trust proxy');
    if (trust === true) this.#warn(EXPRESS_TRUSTS_ALL);
    return trust ? this.request.ip : undefined;
  }
}

const checkedServers = new WeakSet<object>();

/** It is also where headers go, since a reply keeps its own until it is sent. */
export class FastifyView extends NodeRequest implements HeaderTarget {
  readonly native: FastifyRequest;
  readonly reply: FastifyReply;
  readonly #warn: Warn;

  constructor(request: FastifyRequest, reply: FastifyReply, warn: Warn) {
    super(request.raw, reply.raw);
    this.native = request;
    this.reply = reply;
    this.#warn = warn;
  }

  get resolvedAddress(): string | undefined {
    // Requests only have `ips` if trustProxy is set.
    if (this.header('x-forwarded-for') === undefined || !('ips' in this.native)) return undefined;
    if (!checkedServers.has(this.native.server.server)) this.#checkTrust();
    return this.native.ip;
  }

  getHeader(name: string): unknown {
    return this.reply.getHeader(name);
  }

  setHeader(name: string, value: string): void {
    this.reply.header(name, value);
  }

  // Fastify does not show its setting, so it is asked about a request that only strangers have handled.
  #checkTrust(): void {
    const { client, hop, peer } = STRANGERS;
    const raw = { headers: { 'x-forwarded-for': `${client}, ${hop}` }, socket: { remoteAddress: peer } };
    checkedServers.add(this.native.server.server);
    if (Object.create(this.native, { raw: { value: raw } }).ip === client) this.#warn(FASTIFY_TRUSTS_ALL);
  }
}
