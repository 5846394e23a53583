import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { eventually, freePort, ROOT, scratchFolder, start, untilListening } from '../support/processes.js';
import { describeWith, findProgram } from '../support/programs.js';
import { startRedis } from '../support/redis.js';
import { startServerProcess } from '../support/server.js';

const example = (name) => readFileSync(join(ROOT, 'examples/proxies', name), 'utf8');

function startNginx(configOf, port, folder) {
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((kind) => `${kind}_temp_path ${kind};`);
  const site = configOf('nginx.conf').replace('listen 8080', `listen 127.0.0.1:${port}`);
  const config = `daemon off; master_process off; pid nginx.pid; error_log stderr; events { worker_connections 2048; }
    http { access_log off; ${temporary.join(' ')} ${configOf('nginx-upstreams.conf')} ${site} }`;
  writeFileSync(join(folder, 'nginx.conf'), config);
  return start(findProgram('nginx'), ['-p', folder, '-c', 'nginx.conf']);
}

function startCaddy(configOf, port, folder) {
  const site = configOf('Caddyfile').replace(':8080 {', `:${port} {\nbind 127.0.0.1`);
  writeFileSync(join(folder, 'Caddyfile'), `{\nadmin off\n}\n${site}`);
  return start(findProgram('caddy'), ['run'], { cwd: folder, env: { HOME: folder } });
}

function startTraefik(configOf, port, folder) {
  writeFileSync(join(folder, 'dynamic.yaml'), configOf('traefik.yaml'));
  const quiet = ['--global.checkNewVersion=false', '--global.sendAnonymousUsage=false'];
  const flags = [`--entrypoints.web.address=127.0.0.1:${port}`, '--providers.file.filename=dynamic.yaml', ...quiet];
  return start(findProgram('traefik'), flags, { cwd: folder });
}

/** The shipped files, with nothing changed but their addresses. The tests run in order, and the last ones stop things. */
function proxyTests(startProxy, { asksBoth = true, showsHeaders = true, whenDown }) {
  const seen = [];
  const app = createServer((request, response) => {
    seen.push(request.headers);
    response.statusCode = request.url === '/secret' ? 403 : 200;
    request.resume().on('end', () => response.end('from the app'));
  });
  let redis;
  let services;
  let proxy;
  let origin;

  beforeAll(async () => {
    redis = await startRedis();
    await once(app.listen(0, '127.0.0.1'), 'listening');
    const rules = `${example('rules.yaml').replace('redis://127.0.0.1:6379', redis.url)}\nstoreTimeout: 10s\nonStoreFailure: deny`;
    services = await Promise.all(
      [1, 2].map(async () => startServerProcess(rules, { env: { PORT: await freePort() } })),
    );
    const [first, second] = services.map((service) => new URL(service.url('service')).port);
    const ports = { 3000: app.address().port, 8081: first, 8082: second };
    const configOf = (name) => example(name).replace(/:(3000|8081|8082)\b/g, (_, port) => `:${ports[port]}`);
    const port = await freePort();
    proxy = startProxy(configOf, port, scratchFolder());
    origin = `http://127.0.0.1:${port}`;
    await untilListening(port);
    await eventually(async () => (await get('/')).status === 200);
  });
  afterAll(async () => {
    await Promise.all([proxy, redis, ...services].map((program) => program.stop()));
    app.close();
  });

  async function get(path, options = {}) {
    const response = await fetch(origin + path, options);
    return { status: response.status, headers: response.headers, body: await response.text() };
  }

  it('admits exactly 40 of 200 requests at once, and refuses the rest with a real 429', async () => {
    seen.length = 0;
    const responses = await Promise.all(Array.from({ length: 200 }, (_, i) => get(`/api/items/${i}?deny=403`)));
    const [admitted, refused] = [200, 429].map((wanted) => responses.filter(({ status }) => status === wanted));
    expect([admitted.length, refused.length, seen.length]).toEqual([40, 160, 40]);
    for (const { headers, body } of refused) {
      expect(Number(headers.get('retry-after'))).toBeGreaterThan(3500);
      expect(headers.get('ratelimit')).toMatch(/^"api";r=0;t=\d+$/);
      expect(headers.get('cache-control')).toBe('no-store');
      expect(headers.get('content-type')).toBe('application/problem+json');
      expect(JSON.parse(body).status).toBe(429);
    }
    const left = admitted.map(({ headers }) => headers.get('x-ratelimit-remaining'));
    expect(new Set(left)).toEqual(new Set(showsHeaders ? Array.from({ length: 40 }, (_, i) => String(i)) : [null]));

    const scriptRunners = (await redis.command('CLIENT', 'LIST')).match(/cmd=eval/g);
    expect(scriptRunners).toHaveLength(asksBoth ? 2 : 1);
  });

  it('lets no client choose its address, method or path', async () => {
    const statuses = [];
    for (let i = 0; i < 7; i++) {
      const headers = {
        'x-forwarded-for': `203.0.113.${i}`,
        'x-real-ip': `203.0.113.${i}`,
        forwarded: `for=203.0.113.${i}`,
        'x-forwarded-method': 'GET',
        'x-forwarded-uri': '/free',
        'x-original-uri': '/free',
      };
      statuses.push((await get('/login', { method: 'POST', headers, body: 'password=guess' })).status);
    }
    expect(statuses).toEqual([200, 200, 200, 200, 200, 429, 429]);
  });

  it("sets the flag on the application's request, and drops a client's own", async () => {
    seen.length = 0;
    for (let i = 0; i < 3; i++) await get('/search', { headers: { 'x-ratelimit-exceeded': 'forged' } });
    expect(seen.map((headers) => headers['x-ratelimit-exceeded'])).toEqual([undefined, undefined, 'search']);
  });

  it("leaves the application's own answers alone", async () => {
    const { status, headers, body } = await get('/secret');
    expect([status, body]).toEqual([403, 'from the app']);
    expect([...headers.keys()].filter((name) => /ratelimit|retry|cache/.test(name))).toEqual([]);
  });

  it('goes on with one instance down', async () => {
    await services[1].stop();
    for (let i = 0; i < 4; i++) expect((await get('/')).status).toBe(200);
  });

  it('passes on a 503 for a rule that denies while the store is down', async () => {
    const [{ file, logs }] = services;
    writeFileSync(file, readFileSync(file, 'utf8').replace('storeTimeout: 10s', ''));
    await eventually(() => logs().some(({ msg }) => msg === 'rules reloaded'));
    await redis.stop();
    // A refusal is remembered for a second.
    await eventually(async () => (await get('/api/items')).status === 503);
    expect((await get('/api/items')).headers.get('retry-after')).toBe('1');
  });

  it(`answers ${whenDown.join(' or ')} with no instance up`, async () => {
    await Promise.all(services.map((service) => service.stop()));
    expect(whenDown).toContain((await get('/')).status);
  });
}

describeWith(['redis-server', 'nginx'], 'behind nginx', () => proxyTests(startNginx, { whenDown: [500] }));

describeWith(['redis-server', 'caddy'], 'behind Caddy', () => proxyTests(startCaddy, { whenDown: [502, 503] }));

// Debian has no Traefik, so this runs where TRAEFIK_BIN names one.
if (process.env.TRAEFIK_BIN) {
  describe('behind Traefik', () => proxyTests(startTraefik, { asksBoth: false, showsHeaders: false, whenDown: [500] }));
}
