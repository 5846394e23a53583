import { createServer } from 'node:http';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { InMemoryTransport } from '@modelcontextprotocol/sdk/inMemory.js';
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
import express from 'express';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { rateLimit as forExpress } from '../../src/adapters/express.js';
import { loadRules } from '../../src/config/index.js';
import { FRAMEWORKS } from '../adapters/frameworks.js';
import { runRecipe } from '../recipes/page.js';
import { listen } from '../support/listen.js';
import { fileWith } from '../support/rules.js';
import { startServer } from '../support/server.js';

const EMAIL = `{ name: email, match: { path: /mcp, tool: [send_email, "db_*"] }, by: [client, tool], limits: 2/h }`;
const REFUSAL = 'The tool was not run. Over the limit of 2 per 1h (rolling window). Try again in 3600 s.';
const clock = () => 0;
const rulesOf = (...rules) => loadRules(fileWith(`rules: [${rules}]`), { clock });

/** A server of the SDK. `ran` lists the tools that it has run. */
function toolServer() {
  const ran = [];
  async function serve(request, response) {
    const server = new McpServer({ name: 'tools', version: '1' });
    for (const name of ['send_email', 'db_read', 'db_write', 'search'])
      server.registerTool(name, {}, () => ran.push(name) && { content: [{ type: 'text', text: 'done' }] });
    const transport = new StreamableHTTPServerTransport({ enableJsonResponse: true });
    await server.connect(transport);
    await transport.handleRequest(request, response, request.body);
  }
  return { ran, serve };
}

async function connect(transport) {
  const client = new Client({ name: 'agent', version: '1' });
  await client.connect(transport);
  onTestFinished(() => client.close());
  const use = async (name, input = {}) => {
    const { isError, content } = await client.callTool({ name, arguments: input });
    return isError ? { failure: content[0].text } : content[0].text;
  };
  return { client, use };
}

const call = (name, id) => ({ jsonrpc: '2.0', id, method: 'tools/call', params: { name } });
const calls = (...names) => names.map(call);

function post(url, body, type = 'application/json') {
  const headers = { 'content-type': type, accept: 'application/json, text/event-stream' };
  return fetch(`${url}/mcp`, { method: 'POST', headers, body: typeof body === 'string' ? body : JSON.stringify(body) });
}

const FRONTS = {
  async 'the gateway'(rule, serve) {
    const text = `gateway: { listen: 0, upstream: "${await listen(serve)}" }\nrules: [${rule}]`;
    return (await startServer(text, { clock })).url();
  },
  'middleware before the parser': async (rule, serve) =>
    listen(createServer(express().use(forExpress({ rules: await rulesOf(rule) }), express.json(), serve))),
  'middleware after the parser': async (rule, serve) =>
    listen(createServer(express().use(express.json(), forExpress({ rules: await rulesOf(rule) }), serve))),
};

describe.each(Object.entries(FRONTS))('%s', (_, front) => {
  async function startWith(rule) {
    const { ran, serve } = toolServer();
    return { ran, url: await front(rule, serve) };
  }

  test('counts each tool apart and nothing else, and the model reads the refusal', async () => {
    const { ran, url } = await startWith(EMAIL);
    const { client, use } = await connect(new StreamableHTTPClientTransport(new URL(`${url}/mcp`)));
    const results = [];
    for (const name of ['send_email', 'db_read', 'search']) for (let i = 0; i < 3; i++) results.push(await use(name));
    const limited = ['done', 'done', { failure: REFUSAL }];
    expect(results).toEqual([...limited, ...limited, 'done', 'done', 'done']);
    expect([await use('db_write'), (await client.listTools()).tools.length, ran.length]).toEqual(['done', 4, 8]);
  });

  test('charges each call of a batch, and answers every request of one that is refused', async () => {
    const { ran, url } = await startWith(EMAIL);
    const tooLarge = await (await post(url, calls('db_read', 'db_read', 'db_read'))).json();
    expect(tooLarge[2].result.content[0].text).toMatch(/Waiting will not help. Send fewer calls at once.$/);
    await post(url, calls('send_email', 'search', 'send_email'));
    const others = [
      { jsonrpc: '2.0', id: 'é', method: 'tools/list' },
      { jsonrpc: '2.0', method: 'notifications/initialized' },
    ];
    const refusal = await post(url, [call('send_email', 0), ...others]);
    const text = REFUSAL.replace('The tool was not run', 'No call of this batch was run');
    expect([refusal.status, await refusal.json()]).toEqual([
      200,
      [
        { jsonrpc: '2.0', id: 0, result: { content: [{ type: 'text', text }], isError: true } },
        { jsonrpc: '2.0', id: 'é', error: { code: -32_000, message: text } },
      ],
    ]);
    expect(ran).toEqual(['send_email', 'search', 'send_email']);
  });

  test('by a field of the body, a list costs what its calls would cost one by one', async () => {
    const { ran, url } = await startWith('{ name: api, by: "body:params.name", limits: 4/h }');
    const statuses = [];
    for (const count of [20, 3, 2, 1, 1])
      statuses.push((await post(url, calls(...Array(count).fill('search')))).status);
    expect([statuses, ran.length]).toEqual([[429, 200, 429, 200, 429], 4]);
  });
});

const ok = async () => ({ status: 202, body: 'ok' });

test.each(Object.keys(FRAMEWORKS))("%s refuses as MCP does, with the rule's message and no `respond`", async (name) => {
  const rules = await rulesOf('{ name: tools, by: tool, limits: 1/h, message: Slow down. }');
  const url = await listen(await FRAMEWORKS[name]([{ rules, respond: () => 'Later' }], ok));
  expect((await post(url, call('search', 1))).status).toBe(202);
  const refusal = await post(url, call('search', 2));
  const content = [{ type: 'text', text: 'The tool was not run. Slow down. Try again in 3600 s.' }];
  expect([refusal.status, await refusal.json()]).toEqual([
    200,
    { jsonrpc: '2.0', id: 2, result: { content, isError: true } },
  ]);
});

/** For each body in turn, whether it is let through. */
async function passes(rule, ...bodies) {
  const url = await listen(await FRAMEWORKS['node:http']([{ rules: await rulesOf(rule) }], ok));
  const results = [];
  for (const [body, type] of bodies) results.push((await post(url, body, type)).status);
  return results;
}

test('an exception spares only its tools, also within a batch', async () => {
  const rule = '{ name: tools, match: { tool: "*" }, except: { tool: search }, limits: 1/h }';
  const bodies = [[calls('search', 'search', 'db_read')], [call('search', 1)], [call('Search', 1)]];
  expect(await passes(rule, ...bodies)).toEqual([202, 202, 200]);
  await expect(rulesOf('{ name: a, except: { tool: search }, limits: 1/h }')).rejects.toThrow('Add tool: "*" to match');
});

test('a name counts however it is spelt or repeated', async () => {
  const repeated = '[{"id":1,"method":"tools/call","params":{"name":"send_email"},"params":{"name":"search"}}]';
  expect(await passes(EMAIL, [repeated], [call('Send_Email', 1)], [call('send_email', 1)])).toEqual([202, 202, 200]);
});

test('a list that is also a form counts as both, and one of too many calls is turned away', async () => {
  const rule = '{ name: login, by: "body:user", limits: 1/h }';
  const both = ['[{"note":"&user=ada&"}]', 'application/x-www-form-urlencoded'];
  const many = [Array(1001).fill({ user: 'bob' })];
  expect(await passes(rule, both, [{ user: 'ada' }], many)).toEqual([202, 429, 413]);
});

test('/v1/auth refuses a tool with 429, since a proxy takes 200 for a yes', async () => {
  const server = await startServer(`service: { listen: 0 }\nrules: [${EMAIL}]`, { clock });
  const headers = { 'x-forwarded-method': 'POST', 'x-forwarded-uri': '/mcp', 'content-type': 'application/json' };
  const init = { method: 'POST', headers, body: JSON.stringify(call('send_email', 1)) };
  const ask = async () => (await fetch(`${server.url('service')}/v1/auth`, init)).status;
  expect([await ask(), await ask(), await ask()]).toEqual([200, 200, 429]);
});

test('the recipe limits a tool inside a server', async () => {
  const sent = [];
  vi.stubGlobal('sendEmail', async (to) => void sent.push(to));
  vi.useFakeTimers({ toFake: ['Date'] });
  onTestFinished(() => void vi.useRealTimers().unstubAllGlobals());
  const { server } = await runRecipe('Inside an MCP server');
  const [near, far] = InMemoryTransport.createLinkedPair();
  await server.connect(far);
  const { use } = await connect(near);
  const send = (to) => use('send_email', { to });
  const failure = 'The tool was not run, since it is over its limit. Try again in 3600 s.';
  expect([await send('ann'), await send('bob'), await send('cy')]).toEqual(['Sent.', 'Sent.', { failure }]);
  expect(sent).toEqual(['ann', 'bob']);
});
