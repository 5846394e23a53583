import { expect, test } from 'vitest';
import { startGateway } from '../gateway/setup.js';
import { eventually } from '../support/processes.js';

test("the gateway logs a valid traceparent's trace id, and passes the header on", async () => {
  const gateway = await startGateway({ rules: 'rules: [{ name: api, limits: 1/h }]', settings: 'accessLog: stdout' });
  const id = 'ab12'.repeat(8);
  const headers = [id, id, '0'.repeat(32), 'no-id'].map((each) => `00-${each}-${'cd34'.repeat(4)}-01`);
  for (const traceparent of headers) await fetch(gateway.url, { headers: { traceparent } });
  const lines = () => gateway.logs.filter(({ status }) => status);
  await eventually(() => lines().length === 4);
  expect(lines().map(({ status, traceId }) => [status, traceId])).toEqual([
    [200, id],
    [429, id],
    [429, undefined],
    [429, undefined],
  ]);
  expect(gateway.api.seen[0].headers.traceparent).toBe(headers[0]);
});
