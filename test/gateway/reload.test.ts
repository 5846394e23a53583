import { once } from 'node:events';
import { appendFileSync, mkdirSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { describe, expect, onTestFinished, test } from 'vitest';
import { FileWatcher } from '../../src/server/watch.js';
import { eventually, scratchFolder } from '../support/processes.js';
import { open, rulesFor, startApi, startGateway } from './setup.js';

const limitOf = (limit) =>
  `rules:\n  - name: api\n    limits: [{ algorithm: fixed-window, limit: ${limit}, window: 1h }]`;

async function startReloading(options = {}) {
  const gateway = await startGateway({ rules: limitOf(10), ...options });
  return {
    ...gateway,
    withLimit: (limit) => rulesFor(gateway.api.url, limitOf(limit)),
    /** Resolves to the result of the reload that the change causes. */
    after(change) {
      const reloaded = new Promise((resolve) => gateway.runtime.onReload(resolve));
      change();
      return reloaded;
    },
    async figures() {
      const { headers } = await gateway.send();
      return `${headers['x-ratelimit-remaining']} of ${headers['x-ratelimit-limit']}`;
    },
  };
}

function byRename(file, content) {
  writeFileSync(`${file}.new`, content);
  renameSync(`${file}.new`, file);
}

function linkByRename(target, path) {
  symlinkSync(target, `${path}.new`);
  renameSync(`${path}.new`, path);
}

let versions = 0;
const WAYS_TO_SAVE = {
  'in place': writeFileSync,
  'by rename': byRename,
  'by deleting it first'(file, content) {
    rmSync(file);
    writeFileSync(file, content);
  },
  'as a Kubernetes ConfigMap does'(file, content) {
    const version = join(dirname(file), `..${++versions}`);
    mkdirSync(version);
    writeFileSync(join(version, 'rules.yaml'), content);
    linkByRename(version, join(dirname(file), '..data'));
    if (versions === 1) linkByRename('..data/rules.yaml', file);
  },
};

describe('a rules file', () => {
  test.each(Object.keys(WAYS_TO_SAVE))('that is saved %s is reloaded each time, and counts survive', async (way) => {
    const { file, after, withLimit, figures } = await startReloading();
    expect(await figures()).toBe('9 of 10');
    await after(() => WAYS_TO_SAVE[way](file, withLimit(20)));
    expect(await figures()).toBe('18 of 20');
    await after(() => WAYS_TO_SAVE[way](file, withLimit(30)));
    expect(await figures()).toBe('27 of 30');
  });

  test('that is edited with a mistake leaves the old rules in force, and the mistake is logged', async () => {
    const { file, logs, after, withLimit, figures } = await startReloading();
    expect(await after(() => writeFileSync(file, withLimit('6O')))).toMatchObject({ ok: false });
    expect(logs.at(-1)).toMatchObject({ level: 'error', error: expect.stringMatching(/rules\.yaml:4.*6O/s) });
    expect(await figures()).toBe('9 of 10');
    await after(() => writeFileSync(file, withLimit(60)));
    expect(await figures()).toBe('58 of 60');
  });

  test.each([
    ['is missing', (file) => rmSync(file)],
    ['is empty', (file) => writeFileSync(file, '')],
    ['stops in the middle of a limit', (file, whole) => writeFileSync(file, whole.slice(0, -15))],
    [
      'names an access log that cannot be written',
      (file, whole) => writeFileSync(file, whole.replace('listen', 'accessLog: no/such.log, listen')),
    ],
  ])('that %s leaves the old rules in force', async (_, spoil) => {
    const { file, runtime, withLimit, figures } = await startReloading();
    spoil(file, withLimit(20));
    expect(await runtime.reload()).toMatchObject({ ok: false });
    expect(await figures()).toBe('9 of 10');
  });

  test('that is saved on Windows reads as a clean one', async () => {
    const { rewrite, withLimit, figures } = await startReloading();
    await rewrite(`\ufeff${withLimit(20).replaceAll('\n', '\r\n')}`);
    expect(await figures()).toBe('19 of 20');
  });

  test('is not reported as changed until its writer pauses', async () => {
    const file = join(scratchFolder(), 'rules.yaml');
    const watcher = new FileWatcher();
    onTestFinished(() => watcher.close());
    await watcher.add(file);
    const reports = [];
    let written = 0;
    const writer = setInterval(() => {
      appendFileSync(file, '#\n');
      if (++written === 40) clearInterval(writer);
    }, 20);
    watcher.start(() => reports.push(written));
    await eventually(() => reports.length > 0);
    expect(reports).toEqual([40]);
  });
});

describe('a reload', () => {
  test('sends new requests to a new upstream, and lets those under way finish', async () => {
    const gateway = await startReloading({ handler: (_, response) => response.write('old') });
    const responding = once(open(gateway.url).end(), 'response');
    const [, underWay] = await once(gateway.api.server, 'request');
    await gateway.rewrite(rulesFor((await startApi((_, response) => response.end('new'))).url));
    expect((await gateway.send()).body).toBe('new');
    underWay.end(', finished');
    expect(await text((await responding)[0])).toBe('old, finished');
  });

  test('warns of the rules that it removes, as a file that was cut short would', async () => {
    const { api, logs, rewrite } = await startReloading();
    await rewrite(rulesFor(api.url, 'rules: []'));
    expect(logs.filter(({ level }) => level === 'warn')).toMatchObject([{ removed: ['api'] }]);
  });

  test('applies the rules, and names the settings that need a restart', async () => {
    const { logs, rewrite, withLimit, figures } = await startReloading();
    await rewrite(`store: memcached://127.0.0.1:1\nadmin: {}\n${limitOf(20)}`);
    expect(logs.find(({ level }) => level === 'warn').settings).toEqual([
      'store',
      'gateway.listen',
      'admin.listen',
      'admin.metrics',
    ]);
    expect(await figures()).toBe('19 of 20');
    await rewrite(withLimit(30));
    expect(logs.filter(({ level }) => level === 'warn')).toHaveLength(1);
  });
});
