// An application that uses every entry point, for bundling. It prints what each made of two calls under a limit of one.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { createLimiter } from 'sluicegate';
import { pacedFetch } from 'sluicegate/client';
import { durableObjectStore } from 'sluicegate/cloudflare';
import { rateLimit as forExpress } from 'sluicegate/express';
import { rateLimit as forFastify } from 'sluicegate/fastify';
import { rateLimit as forFetch } from 'sluicegate/fetch';
import { rateLimit as forHono } from 'sluicegate/hono';
import { rateLimit as forKoa } from 'sluicegate/koa';
import { memcachedStore } from 'sluicegate/memcached';
import { rateLimit as forNest } from 'sluicegate/nest';
import { rateLimit as forNode } from 'sluicegate/node';
import { instrument } from 'sluicegate/otel';
import { postgresStore } from 'sluicegate/postgres';
import { redisStore } from 'sluicegate/redis';
import { loadRules } from 'sluicegate/rules';
import { sqliteStore } from 'sluicegate/sqlite';
import { defineStore } from 'sluicegate/store';
import { checkStore } from 'sluicegate/testing';
import { upstashStore } from 'sluicegate/upstash';
import { workerStore } from 'sluicegate/workers';

const { REDIS, MEMCACHED, POSTGRES, UPSTASH, NAME: name } = process.env;
const limits = '1/d';
const twice = async (call) => `${await call()} ${await call()}`;

// Under `deny`, a store that does not work cannot pass for one that does.
async function onStore(store) {
  const limiter = createLimiter({ name, limits, store, onStoreFailure: 'deny', timeoutMs: 30_000 });
  return twice(async () => (await limiter.consume('ann')).reason ?? 'allowed').finally(() => store.close());
}

async function served(listener) {
  const server = createServer(listener);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `http://127.0.0.1:${server.address().port}/`;
  return twice(async () => (await fetch(url)).status).finally(() => server.close().closeAllConnections());
}

const records = new Map();
const onMap = (options) =>
  defineStore({
    name: 'map',
    transact(keys, decide) {
      for (const { key, value } of decide(keys.map((key) => records.get(key)))) records.set(key, value);
    },
    ...options,
  });

const answering = (options) => forFetch(options)(() => new Response());
const statusOf = (handler) => async () => (await handler(new Request('http://app.test/'))).status;
const connect = (limit) => (request, response) => limit(request, response, () => response.end());

const ENTRIES = {
  async otel() {
    const { MeterProvider, MetricReader } = await import('@opentelemetry/sdk-metrics');
    const reader = new (class extends MetricReader {})();
    const stop = instrument({ meterProvider: new MeterProvider({ readers: [reader] }) });
    await twice(() => createLimiter({ limits }).consume('ann')).finally(stop);
    return (await reader.collect()).resourceMetrics.scopeMetrics[0].metrics[0].dataPoints[0].value;
  },
  redis: () => onStore(redisStore({ url: REDIS })),
  memcached: () => onStore(memcachedStore({ url: MEMCACHED })),
  postgres: () => onStore(postgresStore({ url: POSTGRES })),
  sqlite: () => onStore(sqliteStore({ file: `${name}.db` })),
  upstash: () => onStore(upstashStore({ ...JSON.parse(UPSTASH), prefix: 'http:' })),
  workers: () => onStore(workerStore()),
  store: () => onStore(onMap()),
  cloudflare() {
    const get = () => ({ fetch: async () => new Response('', { status: 500 }) });
    return onStore(durableObjectStore({ namespace: { idFromName: String, get } }));
  },
  testing: () => checkStore(onMap).then(() => 'passed'),
  async rules() {
    const rules = await loadRules('rules.yaml');
    const handler = answering({ rules, identify: () => ({ id: name }) });
    const body = '{ "id": 1, "method": "tools/call", "params": { "name": "send_email" } }';
    const callTool = async () => (await handler(new Request('http://app.test/mcp', { method: 'POST', body }))).text();
    const replies = `${await twice(statusOf(handler))} ${(await twice(callTool)).match(/"isError":true/g)}`;
    await rules.close();
    return replies;
  },
  fetch: () => twice(statusOf(answering({ limits, key: () => 'ann' }))),
  client() {
    const api = answering({ limits, key: () => 'ann' });
    // Two clients, since one would wait for its turn.
    return twice(() => statusOf(pacedFetch({ fetch: api }))());
  },
  node: () => served(connect(forNode({ limits }))),
  express: async () => served((await import('express')).default().use(connect(forExpress({ limits })))),
  async koa() {
    const app = new (await import('koa')).default().use(forKoa({ limits }));
    return served(app.use((context) => Object.assign(context, { body: 'ok' })).callback());
  },
  async fastify() {
    const app = (await import('fastify')).default().register(forFastify, { limits });
    app.get('/', async () => 'ok');
    return twice(async () => (await app.inject('/')).statusCode);
  },
  async hono() {
    const app = new (await import('hono')).Hono().use(forHono({ limits, key: () => 'ann' }));
    return twice(statusOf(app.get('/', (context) => context.text('ok')).fetch));
  },
  async nest() {
    const [{ Controller, Get, Module }, { NestFactory }] = [
      await import('@nestjs/common'),
      await import('@nestjs/core'),
    ];
    class Home {
      get() {}
    }
    class App {}
    Get()(Home.prototype, 'get', Object.getOwnPropertyDescriptor(Home.prototype, 'get'));
    Controller()(Home);
    Module({ controllers: [Home] })(App);
    const app = await NestFactory.create(App, { logger: false });
    await app.useGlobalGuards(forNest({ limits })).init();
    return served(app.getHttpAdapter().getInstance());
  },
};

(async () => {
  for (const [entry, use] of Object.entries(ENTRIES)) console.log(`${entry}: ${await use()}`);
})();
