import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { constants, createBrotliCompress, createDeflate, createGzip } from 'node:zlib';
import Anthropic from '@anthropic-ai/sdk';
import OpenAI from 'openai';
import { afterAll, beforeAll, describe, onTestFinished } from 'vitest';
import { answerTo } from '../../examples/team-gateway/provider.js';
import { accountOf } from '../../src/accounts/account.js';
import { open, START, send, startApi } from '../gateway/setup.js';
import { eventually } from '../support/processes.js';
import { describeWith } from '../support/programs.js';
import { startRedis } from '../support/redis.js';
import { digest } from '../support/rules.js';
import { startServer } from '../support/server.js';

export const USAGE = { input: 1000, cached: 600, written: 100, output: 50 };
/** 40 characters, so 10 tokens. */
export const PROMPT = 'Say hello, and then say nothing further.';
export const CHAT = { model: 'large-1', max_tokens: 2000, messages: [{ role: 'user', content: PROMPT }] };
const FILE = { type: 'file', file: { file_id: 'file-1' } };
export const WITH_FILE = { ...CHAT, messages: [{ role: 'user', content: [{ type: 'text', text: PROMPT }, FILE] }] };
/** What CHAT reserves, in tokens and in millionths. */
export const RESERVED = { tokens: 2010, budget: 30_030 };
export const NOTHING = { tokens: 0, budget: 0 };

export const RULES = `
  - { name: tokens, cost: { tokens: total }, limits: 1000000/h }
  - name: budget
    cost:
      prices:
        "small-*": { input: 0.15, cachedInput: 0.075, output: 0.6 }
        "large-*": { input: 3, cachedInput: 0.3, cacheWrite: 3.75, output: 15 }
    limits: { algorithm: calendar-quota, limit: 12.50, per: month }`;

const ENCODERS = {
  gzip: () => createGzip({ flush: constants.Z_SYNC_FLUSH }),
  deflate: () => createDeflate({ flush: constants.Z_SYNC_FLUSH }),
  br: () => createBrotliCompress({ flush: constants.BROTLI_OPERATION_FLUSH }),
};

/** Starts a response, and gives what its body is written to. */
export function begin(response, type, encoding = undefined) {
  response.writeHead(200, { 'content-type': type, ...(encoding && { 'content-encoding': encoding }) });
  const encoder = ENCODERS[encoding]?.();
  encoder?.pipe(response);
  return encoder ?? response;
}

let gateways = 0;

/** A gateway for the client Ada, in front of a provider whose `answer` a test may replace. */
export async function startTeam({
  rules = RULES,
  redis = undefined,
  settings = 'errors: llm',
  upstream = undefined,
  clock = { now: START },
  storeTimeout = '20s',
  timeout = '30s',
  keys = [{ id: 'ada', tier: 'pro', sha256: digest('ada-key') }],
  prefix = `team${++gateways}:`,
} = {}) {
  const provider = {
    calls: [],
    usage: USAGE,
    encoding: undefined,
    answer(response, { type, pieces }) {
      const body = begin(response, type, provider.encoding);
      for (const piece of pieces) body.write(piece);
      body.end();
    },
  };
  const api = await startApi(async (request, response) => {
    const { url, headers } = request;
    const body = await text(request);
    provider.calls.push({ url, headers, body });
    let usual;
    try {
      usual = answerTo(url, JSON.parse(body), provider.usage);
    } catch {}
    provider.answer(response, usual ?? { type: 'application/json', pieces: ['{}'] });
  });
  const file = `
store: ${redis ? `{ url: "${redis.url}", prefix: "${prefix}" }` : 'memory'}
storeTimeout: ${storeTimeout}
${settings}
gateway:
  listen: 0
  timeout: ${timeout}
  accessLog: stdout
  upstream: ${upstream?.(api.url) ?? `{ url: "${api.url}", headers: { Authorization: Bearer provider-secret } }`}
clients: { keys: ${JSON.stringify(keys)} }
rules: ${rules}`;
  const server = await startServer(file, { clock: () => clock.now });
  onTestFinished(server.stop);
  const url = server.url();
  const lines = () => server.logs.filter(({ msg }) => msg === 'request');
  const options = (headers) => ({
    method: 'POST',
    headers: { 'content-type': 'application/json', authorization: 'Bearer ada-key', ...headers },
  });
  const bodyOf = (body) => (typeof body === 'string' || Buffer.isBuffer(body) ? body : JSON.stringify(body));
  return {
    ...server,
    api,
    text: file,
    provider,
    lines,
    openai: new OpenAI({ baseURL: `${url}/v1`, apiKey: 'ada-key', maxRetries: 0 }),
    anthropic: new Anthropic({ baseURL: url, apiKey: 'ada-key', maxRetries: 0 }),
    post: (body = CHAT, path = '/v1/chat/completions', headers = {}) =>
      send(url, path, { ...options(headers), body: bodyOf(body) }),
    /** Gives the request as soon as the provider has it. */
    async begin(body = CHAT, path = '/v1/chat/completions') {
      const count = provider.calls.length;
      const request = open(url, path, options({})).end(bodyOf(body));
      const responding = once(request, 'response').catch(() => []);
      await eventually(() => provider.calls.length > count);
      return { request, response: async () => (await responding)[0] };
    },
    /** What the store holds for Ada under each rule's first limit, once so many requests have ended. */
    async used(requests = 1) {
      await eventually(() => lines().length >= requests);
      const { rules } = server.runtime;
      const entries = accountOf(rules, 'ada').counts.map(async (charge) => {
        const { limits } = await rules.engine.peek([charge]);
        return [charge.rule.name, limits[0].used];
      });
      return Object.fromEntries(await Promise.all(entries));
    },
  };
}

/** `suite` is given the function that starts a team on the store, and whether gateways can share that. */
export function onBothStores(suite) {
  describe('in memory', () => suite(startTeam, false));

  describeWith(['redis-server'], 'on Redis', () => {
    let redis;
    beforeAll(async () => {
      redis = await startRedis();
    });
    afterAll(() => redis.stop());
    suite((options) => startTeam({ ...options, redis }), true);
  });
}
