import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { replay } from '../../src/replay/replay.js';
import { eventually, freePort, scratchFolder, start, startCli, untilListening } from '../support/processes.js';
import { describeWith, findProgram } from '../support/programs.js';
import { exactly, fileOf, rulesOf } from './samples.js';

// The logs here are written by the real servers.

const RULES = [{ name: 'orders', match: { path: '/orders/:id' }, by: 'header:User-Agent', limits: [exactly(2, '1h')] }];
const EXPECTED = { matched: 4, refused: 2, missing: [], hardestHit: [{ client: 'header:user-agent="quoted"' }] };

async function visit(server, port, log) {
  onTestFinished(() => server.stop('SIGTERM'));
  await untilListening(port);
  const statuses = [];
  for (const path of ['/orders/1', '/orders/é', '/about', '/orders/3?a=b', '//orders/4']) {
    const response = await fetch(`http://127.0.0.1:${port}${path}`, { headers: { 'user-agent': '"quoted"' } });
    await response.arrayBuffer();
    statuses.push(response.status);
  }
  await eventually(() => log().includes('orders/4'));
  return statuses;
}

describeWith(['nginx'], 'nginx', () => {
  test('its default log is replayed', async () => {
    const [folder, port] = [scratchFolder(), await freePort()];
    const log = join(folder, 'access.log');
    const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((use) => `${use}_temp_path ${folder};`);
    const config = `daemon off; master_process off; pid ${folder}/pid; events {}
      http { ${temporary.join(' ')} access_log ${log}; server { listen 127.0.0.1:${port}; return 200; } }`;
    const nginx = start(findProgram('nginx'), ['-e', 'stderr', '-c', fileOf(config, 'nginx.conf')]);
    await visit(nginx, port, () => readFileSync(log, 'utf8'));
    expect(await replay(rulesOf(RULES), [log])).toMatchObject({ requests: 5, skipped: [], rules: [EXPECTED] });
  });
});

describeWith(['caddy'], 'Caddy', () => {
  test('its default log is replayed, without its own messages', async () => {
    const [folder, port] = [scratchFolder(), await freePort()];
    const config = fileOf(`{\nadmin off\n}\n:${port} {\nbind 127.0.0.1\nlog\nrespond ok\n}\n`, 'Caddyfile');
    const env = { XDG_CONFIG_HOME: folder, XDG_DATA_HOME: folder, HOME: folder };
    const caddy = start(findProgram('caddy'), ['run', '--adapter', 'caddyfile', '--config', config], { env });
    await visit(caddy, port, caddy.output);
    expect(await replay(rulesOf(RULES), [fileOf(caddy.output())])).toMatchObject({
      requests: 5,
      skipped: [{ reason: 'not-a-request' }],
      rules: [EXPECTED],
    });
  });
});

test("a replay of the gateway's log refuses what the gateway refused", async () => {
  const [port, upstreamPort] = [await freePort(), await freePort()];
  const upstream = createServer((_, response) => response.end()).listen(upstreamPort, '127.0.0.1');
  onTestFinished(() => void upstream.close());
  const gateway = { listen: port, upstream: `http://127.0.0.1:${upstreamPort}`, accessLog: 'stdout' };
  const rules = rulesOf([{ ...RULES[0], by: 'ip' }], { gateway });
  const server = startCli(['serve', rules]);
  expect(await visit(server, port, server.output)).toEqual([200, 200, 200, 429, 429]);
  const report = await replay(rules, [fileOf(server.output())]);
  expect(report).toMatchObject({ formats: ['gateway'], requests: 5, rules: [{ matched: 4, refused: 2 }] });
});
