// Each adapter in its real framework, behind one interface, so that one suite can drive them all.
import 'reflect-metadata';
import { createServer } from 'node:http';
import { Readable } from 'node:stream';
import { createAdaptorServer } from '@hono/node-server';
import { All, Controller, Module, Req, Res, StreamableFile } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import express5 from 'express';
import express4 from 'express4';
import Fastify from 'fastify';
import { Hono } from 'hono';
import Koa from 'koa';
import { rateLimit as forExpress } from '../../src/adapters/express.js';
import { rateLimit as forFastify } from '../../src/adapters/fastify.js';
import { rateLimit as forFetch } from '../../src/adapters/fetch.js';
import { rateLimit as forHono } from '../../src/adapters/hono.js';
import { rateLimit as forKoa } from '../../src/adapters/koa.js';
import { rateLimit as forNest, RateLimitModule } from '../../src/adapters/nest.js';
import { rateLimit as forNode } from '../../src/adapters/node.js';

/** The application. It is told what its framework's handler sees, and gives a status and a body: text or a stream. */
type Handle = (seen: { url: string; decision; flag }) => Promise<{ status: number; body: string | Readable }>;
/** What the framework itself is told about proxies. */
type Trust = 'loopback' | 'all' | undefined;

const FLAG = 'x-ratelimit-exceeded';
const TRUST_PROXY = { loopback: 'loopback', all: true };
const seenIn = (request) => ({ url: request.url, decision: request.rateLimit, flag: request.headers[FLAG] });

/** Reads a header from whatever an adapter gives the user's functions. */
export const headerOf = (request, name: string) =>
  request.req?.header?.(name) ?? request.headers?.get?.(name) ?? request.headers?.[name];

async function serveOnNode(handle: Handle, request, response) {
  const { status, body } = await handle(seenIn(request));
  response.statusCode = status;
  if (typeof body === 'string') response.end(body);
  else body.pipe(response);
}

function webResponse({ status, body }) {
  return new Response(typeof body === 'string' ? body : (Readable.toWeb(body) as ReadableStream), { status });
}

const webServer = (fetch) => createAdaptorServer({ fetch, overrideGlobalObjects: false });

const expressOf = (express) => (limits, handle: Handle, trust: Trust) =>
  createServer(
    express()
      .set('env', 'test')
      .set('trust proxy', TRUST_PROXY[trust] ?? false)
      .use(...limits.map(forExpress), (request, response, next) => serveOnNode(handle, request, response).catch(next)),
  );

/** Applies decorators as the compiler would. */
export function decorate(target, decorators, method?: string) {
  if (method)
    Reflect.decorate(decorators, target.prototype, method, Object.getOwnPropertyDescriptor(target.prototype, method));
  else Reflect.decorate(decorators, target);
  return target;
}

export async function nestApp(platform: 'Express' | 'Fastify', metadata, trust?: Trust) {
  const trustProxy = TRUST_PROXY[trust] ?? false;
  const adapter = platform === 'Express' ? new ExpressAdapter() : new FastifyAdapter({ trustProxy });
  if (platform === 'Express') adapter.getInstance().set('trust proxy', trustProxy);
  const logger = { log() {}, error() {}, warn: (line) => console.warn(line) };
  const app = await NestFactory.create(decorate(class {}, [Module(metadata)]), adapter, {
    logger,
    abortOnError: false,
  });
  return {
    app,
    async server() {
      await app.init();
      await adapter.getInstance().ready?.();
      return app.getHttpServer();
    },
  };
}

const nestOn =
  (platform: 'Express' | 'Fastify') =>
  async ([first, ...others], handle: Handle, trust: Trust) => {
    class Everything {
      async serve(request, response) {
        const { status, body } = await handle(seenIn(request));
        response.status(status);
        return typeof body === 'string' ? body : new StreamableFile(body);
      }
    }
    Req()(Everything.prototype, 'serve', 0);
    Res({ passthrough: true })(Everything.prototype, 'serve', 1);
    decorate(Everything, [All(platform === 'Express' ? '{*path}' : '*')], 'serve');
    const metadata = { imports: [RateLimitModule.forRoot(first)], controllers: [decorate(Everything, [Controller()])] };
    const { app, server } = await nestApp(platform, metadata, trust);
    app.useGlobalGuards(...others.map(forNest));
    return server();
  };

function honoApp(limits, handle: Handle) {
  return new Hono()
    .use(...limits.map(forHono))
    .onError((_, context) => context.text('Failed', 500))
    .all('*', async ({ req, get }) =>
      webResponse(await handle({ url: req.url, decision: get('rateLimit'), flag: req.header(FLAG) })),
    );
}

/** Each takes the options of one or more middlewares, and gives a server. */
export const FRAMEWORKS = {
  'node:http'(limits, handle: Handle) {
    const middlewares = limits.map(forNode);
    return createServer((request, response) => {
      const fail = () => response.writeHead(500).end();
      const step = (i) =>
        i === middlewares.length
          ? serveOnNode(handle, request, response).catch(fail)
          : middlewares[i](request, response, (error) => (error ? fail() : step(i + 1)));
      step(0);
    });
  },
  'Express 4': expressOf(express4),
  'Express 5': expressOf(express5),
  async Fastify(limits, handle: Handle, trust: Trust) {
    const app = Fastify({ trustProxy: TRUST_PROXY[trust] });
    for (const options of limits) app.register(forFastify, options);
    app.all('*', async (request, reply) => {
      const { status, body } = await handle(seenIn(request));
      return reply.code(status).send(body);
    });
    return (await app.ready()).server;
  },
  Koa(limits, handle: Handle, trust: Trust) {
    const app = new Koa({ proxy: trust !== undefined, maxIpsCount: trust === 'loopback' ? 1 : 0 });
    app.silent = true;
    for (const options of limits) app.use(forKoa(options));
    app.use(async (context) => {
      Object.assign(context, await handle({ ...seenIn(context), decision: context.state.rateLimit }));
    });
    return createServer(app.callback());
  },
  Hono: (limits, handle: Handle) => webServer(honoApp(limits, handle).fetch),
  'Hono, as on another runtime'(limits, handle: Handle) {
    const app = honoApp(
      limits.map((options) => ({ address: ({ env }) => env.peer, ...options })),
      handle,
    );
    return webServer((request, { incoming }) => app.fetch(request, { peer: incoming.socket.remoteAddress }));
  },
  'Nest on Express': nestOn('Express'),
  'Nest on Fastify': nestOn('Fastify'),
  fetch(limits, handle: Handle) {
    const address = (_, { incoming }) => incoming.socket.remoteAddress;
    const handler = limits.reduceRight(
      (inner, options) => forFetch({ address, ...options })(inner),
      async ({ url, rateLimit, headers }) =>
        webResponse(await handle({ url, decision: rateLimit, flag: headers.get(FLAG) ?? undefined })),
    );
    return webServer((...args) => handler(...args).catch(() => new Response('Failed', { status: 500 })));
  },
};

export const HAS_OWN_TRUST = /^(Express|Fastify|Koa|Nest)/;
