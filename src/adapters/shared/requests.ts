// The requests of the frameworks on node:http. Express and Fastify, on their own or under Nest, work out `ip` afresh
// on every read, so it is only read when a proxy may have changed it.
import type { IncomingHttpHeaders, IncomingMessage, ServerResponse } from 'node:http';
import type { Request } from 'express';
import type { FastifyReply, FastifyRequest } from 'fastify';
import type { Warn } from '../../common/warnings.js';
import { BODY_TAKEN, hasBody } from '../../http/body.js';
import { endWith } from '../../http/ending.js';
import { FLAG_HEADER } from '../../http/flag.js';
import { addHeaders, keepExposed } from '../../http/merge.js';
import { flagRequest, NodeRequest } from '../../http/node.js';
import { attachTrail, keepTrailBeside, type Trail } from '../../http/trail.js';
import type { Answer, HeaderList, HeaderTarget } from '../../http/types.js';
import type { Decision } from '../../model/decision.js';
import type { BodySource } from '../../request/facts.js';

export const trustsEveryProxy = (setting: string, remedy: string): string =>
  `${setting} trusts every proxy, so a client can choose its own address with X-Forwarded-For and escape its limit. ` +
  `${remedy}, or list your proxies in trustedProxies.`;

const EXPRESS_TRUSTS_ALL = trustsEveryProxy("Express's 'trust proxy'", 'Set it to their number or their addresses');
const FASTIFY_TRUSTS_ALL = trustsEveryProxy("Fastify's trustProxy", 'Set it to their addresses');

/** A request in middleware, which also knows where its response's headers go. */
export class RequestOnNode extends NodeRequest implements HeaderTarget {
  readonly trail: Trail;

  constructor(request: IncomingMessage, response: ServerResponse, target?: string, trail = attachTrail(request)) {
    super(request, response, target);
    this.trail = trail;
  }

  /** What the framework's parser made of the body. */
  protected get parsedBody(): unknown {
    return (this.request as { body?: unknown }).body;
  }

  override async readBody(maxBytes: number, sender: string): Promise<BodySource> {
    const isTaken = this.request.readableEnded || this.request.readableFlowing === true;
    if (!isTaken) return super.readBody(maxBytes, sender);
    if (this.parsedBody !== undefined) return { parsed: this.parsedBody };
    if (hasBody(this.request)) throw new Error(BODY_TAKEN);
    return undefined;
  }

  /** Does what an answer asks of any request, refused or not. The handler reads `holder.rateLimit`. */
  apply({ headers, refusal, decision, flag, reservation }: Answer, holder: { rateLimit?: Decision }): void {
    if (reservation) endWith(this.response, reservation);
    if (flag !== undefined || this.header(FLAG_HEADER) !== undefined) flagRequest(this.request, flag);
    if (decision) holder.rateLimit = decision;
    addHeaders(this, headers);
    if (refusal) addHeaders(this, refusal.headers);
    this.keepExposed(headers);
  }

  /** Each replaces any of its name, but for cookies. */
  setHeaders(headers: HeaderList): void {
    for (let i = 0; i < headers.length; i += 2) this.setHeader(headers[i]!, headers[i + 1]!);
  }

  getHeader(name: string): unknown {
    return this.response.getHeader(name);
  }

  setHeader(name: string, value: string): void {
    if (name === 'set-cookie') this.response.appendHeader(name, value);
    else this.response.setHeader(name, value);
  }

  protected keepExposed(headers: HeaderList): void {
    keepExposed(this.response, 'setHeader', headers);
  }
}

/** Express gives each request a shape of its own, so every property is slow to read. Its headers are read once. */
export class RequestOnExpress extends RequestOnNode {
  declare readonly request: Request;
  readonly #headers: IncomingHttpHeaders;

  constructor(request: Request, response: ServerResponse) {
    super(request, response, request.originalUrl, keepTrailBeside(request));
    this.#headers = request.headers;
  }

  override header(name: string): string | undefined {
    return this.#headers[name]?.toString();
  }

  resolveAddress(warn: Warn): string | undefined {
    if (this.header('x-forwarded-for') === undefined) return undefined;
    const trust = this.request.app.get('trust proxy');
    if (trust === true) warn(EXPRESS_TRUSTS_ALL);
    return trust ? this.request.ip : undefined;
  }
}

/** From ranges that are kept for documentation, so nobody's proxy has them. */
const STRANGERS = { client: '198.51.100.1', hop: '203.0.113.1', peer: '192.0.2.1' };
const checkedServers = new WeakSet<object>();

/** A reply keeps its own headers until it is sent. */
export class RequestOnFastify extends RequestOnNode {
  constructor(
    readonly native: FastifyRequest,
    readonly reply: FastifyReply,
  ) {
    super(native.raw, reply.raw);
  }

  resolveAddress(warn: Warn): string | undefined {
    // Requests only have `ips` if trustProxy is set.
    if (this.header('x-forwarded-for') === undefined || !('ips' in this.native)) return undefined;
    if (!checkedServers.has(this.native.server.server) && this.#trustsStrangers()) warn(FASTIFY_TRUSTS_ALL);
    return this.native.ip;
  }

  protected override get parsedBody(): unknown {
    return this.native.body;
  }

  override getHeader(name: string): unknown {
    return this.reply.getHeader(name);
  }

  override setHeader(name: string, value: string): void {
    this.reply.header(name, value);
  }

  protected override keepExposed(headers: HeaderList): void {
    keepExposed(this.reply, 'header', headers);
  }

  // Fastify does not show its setting, so it is asked about a request that only strangers have handled.
  #trustsStrangers(): boolean {
    const { client, hop, peer } = STRANGERS;
    const raw = { headers: { 'x-forwarded-for': `${client}, ${hop}` }, socket: { remoteAddress: peer } };
    checkedServers.add(this.native.server.server);
    return Object.create(this.native, { raw: { value: raw } }).ip === client;
  }
}
