// A hello-world application behind one contender's middleware, or behind none.
import fastifyRateLimit from '@fastify/rate-limit';
import express from 'express';
import { rateLimit as expressRateLimit } from 'express-rate-limit';
import Fastify from 'fastify';
import { Redis } from 'ioredis';
import { RedisStore } from 'rate-limit-redis';
import { createLimiter } from 'sluicegate';
import { rateLimit as forExpress } from 'sluicegate/express';
import { rateLimit as forFastify } from 'sluicegate/fastify';
import { redisStore } from 'sluicegate/redis';
import { DAY_SECONDS, LIMITS, ONE_WINDOW, QUOTA } from '../support/limits.js';

const { framework, contender, redisUrl, port } = JSON.parse(process.argv[2]);
const [library, variant] = contender.split(', ');
const windowMs = DAY_SECONDS * 1000;
const BODY = { hello: 'world' };

const peerClient = () => new Redis(redisUrl, { enableAutoPipelining: variant === 'auto-pipelining' });

function ourOptions() {
  const store = redisUrl && redisStore({ url: redisUrl });
  if (variant === 'defaults') return { limits: LIMITS[ONE_WINDOW](QUOTA), ...(store && { name: 'api', store }) };
  const limits = LIMITS['sliding window'](QUOTA);
  const limiter = createLimiter({ name: 'api', limits, store, onStoreFailure: 'deny', timeoutMs: 10_000 });
  // The three that both peers send by default.
  return { limiter, headers: 'x-ratelimit' };
}

function expressPeerStore() {
  const client = peerClient();
  // `call` bypasses auto-pipelining, and the named methods do not.
  return new RedisStore({ sendCommand: (command, ...args) => client[command.toLowerCase()](...args) });
}

if (framework === 'Express') {
  const app = express();
  if (library === 'Sluicegate') app.use(forExpress(ourOptions()));
  if (library === 'express-rate-limit')
    app.use(expressRateLimit({ limit: QUOTA, windowMs, store: redisUrl && expressPeerStore() }));
  app.get('/', (_, response) => response.json(BODY)).listen(port, '127.0.0.1');
} else {
  const app = Fastify();
  if (library === 'Sluicegate') await app.register(forFastify, ourOptions());
  if (library === '@fastify/rate-limit')
    await app.register(fastifyRateLimit, { max: QUOTA, timeWindow: windowMs, redis: redisUrl && peerClient() });
  await app.get('/', (_, reply) => reply.send(BODY)).listen({ port, host: '127.0.0.1' });
}
