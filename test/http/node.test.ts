import { connect } from 'node:net';
import { chromium } from 'playwright-core';
import { expect, onTestFinished, test } from 'vitest';
import { Middleware } from '../../src/adapters/shared/middleware.js';
import { endWith } from '../../src/http/ending.js';
import { addHeaders } from '../../src/http/merge.js';
import { flagRequest, NodeRequest, sendRefusal } from '../../src/http/node.js';
import { concurrency, createLimiter, slidingLog } from '../../src/index.js';
import { listen } from '../support/listen.js';
import { eventually } from '../support/processes.js';
import { describeWith, findProgram } from '../support/programs.js';

function behind(options, handler) {
  const requests = new Middleware(options);
  return (request, response) => {
    const answer = requests.decide(new NodeRequest(request, response), request);
    if (answer.refusal) return sendRefusal(response, answer.refusal, answer.headers);
    addHeaders(response, answer.headers);
    flagRequest(request, answer.flag);
    if (answer.reservation) endWith(response, answer.reservation);
    return handler(request, response);
  };
}

const onePerHour = (name) => createLimiter({ name, limits: slidingLog({ limit: 1, window: '1h' }) });

test("a client's flag is dropped from every view, and one limiter keeps another's", async () => {
  const echo = ({ headers, headersDistinct, rawHeaders }, response) => {
    const views = [
      headers['x-ratelimit-exceeded'],
      headersDistinct['x-ratelimit-exceeded'],
      rawHeaders.includes('forged'),
    ];
    response.end(JSON.stringify(views));
  };
  const url = await listen(
    behind(
      { limiter: onePerHour('soft'), action: 'flag' },
      behind({ limiter: createLimiter({ limits: '9/s' }) }, echo),
    ),
  );
  const get = async () => (await fetch(url, { headers: { 'X-RateLimit-Exceeded': 'forged' } })).json();
  expect([await get(), await get()]).toEqual([
    [null, null, false],
    ['soft', ['soft'], false],
  ]);
});

test('the slots of pipelined requests are freed when the client leaves', async () => {
  const limiter = createLimiter({ limits: concurrency({ limit: 5, ttl: '1h' }) });
  const { port } = new URL(await listen(behind({ limiter }, () => {})));
  const freeSlots = async () => (await limiter.peek('127.0.0.1')).remaining;
  const socket = connect(Number(port), '127.0.0.1');
  socket.write('GET / HTTP/1.1\r\nHost: a\r\n\r\n'.repeat(3));
  await eventually(async () => (await freeSlots()) === 2);
  socket.destroy();
  await eventually(async () => (await freeSlots()) > 2);
  expect(await freeSlots()).toBe(5);
});

describeWith(['chromium'], 'in Chromium', () => {
  test("another origin's page is not charged for preflights, and reads a 429", async () => {
    const methods = [];
    const api = behind({ limiter: onePerHour('api') }, (request, response) => {
      methods.push(request.method);
      response.setHeader('access-control-allow-origin', '*').setHeader('access-control-allow-headers', 'x-api-key');
      response.setHeader('access-control-max-age', '0').end('{}');
    });
    const [apiUrl, pageUrl] = [await listen(api), await listen((_, response) => response.end('page'))];
    const args = ['--disable-gpu', '--disable-background-networking', '--disable-component-update'];
    const browser = await chromium.launch({ executablePath: findProgram('chromium'), args });
    onTestFinished(() => browser.close());
    const page = await browser.newPage();
    await page.goto(pageUrl);
    const call = () =>
      page.evaluate(async (url) => {
        const response = await fetch(url, { headers: { 'x-api-key': 'k' } });
        const { title } = await response.json();
        return [
          response.status,
          response.headers.get('x-ratelimit-remaining'),
          response.headers.has('retry-after'),
          title,
        ];
      }, apiUrl);
    expect([await call(), await call()]).toEqual([
      [200, '0', false, undefined],
      [429, '0', true, 'Too Many Requests'],
    ]);
    expect(methods).toEqual(['OPTIONS', 'GET', 'OPTIONS']);
  });
});
