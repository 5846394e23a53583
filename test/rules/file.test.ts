// biome-ignore-all lint/suspicious/noTemplateCurlyInString: rules files name their variables this way
import { readFileSync, truncateSync } from 'node:fs';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { Document, parse, visit } from 'yaml';
import { z } from 'zod';
import { MAX_FILE_BYTES } from '../../src/config/files.js';
import { parseConfig, readConfig, SERVER_KEYS } from '../../src/config/read.js';
import { readYaml } from '../../src/config/yaml/index.js';
import { digest, fileWith, mistakesIn } from '../support/rules.js';

const EXAMPLE = readFileSync('examples/plans/rules.yaml', 'utf8');
const read = (text, env = {}) => parseConfig(text, 'rules.yaml', env);
const withRule = (keys) => `rules:\n  - name: api\n    ${keys.replaceAll('\n', '\n    ')}\n`;
const limitsOf = (limits) => read(withRule(`limits: ${limits}`)).rules[0].limits.map((limit) => limit.describe());

describe('mistakes', () => {
  test('all come at once, each with its line, value and remedy', () => {
    const text = `store: \${REDIS_URL}
rules:
  - name: api
    mach: { path: /api }
    limits:
      - { algorithm: sliding-window, limit: 6O, window: 60 }
      - algorithm: fixed-window
        limit:
        windw: 1m
      - { algorithm: tokn-bucket, capacity: 1 }
  - name: api
    match: { method: psot }
    by: heder:x
    limits: 1000/month
`;
    expect(mistakesIn(text)).toEqual([
      'rules.yaml:1: ${REDIS_URL} is not set. Set it in the environment, or give a default: ${REDIS_URL:-value}.',
      'rules.yaml:4: rules[0] has an unknown key "mach". Did you mean match?',
      'rules.yaml:6: rules[0].limits[0].limit cannot be "6O". Use a whole number from 0 to 1,000,000,000,000.',
      'rules.yaml:6: rules[0].limits[0].window cannot be 60. Give it a unit (ms, s, m, h, d or w), as in 60s.',
      'rules.yaml:8: rules[0].limits[1].limit is empty. Use a whole number from 0 to 1,000,000,000,000.',
      'rules.yaml:9: rules[0].limits[1] has an unknown key "windw". Did you mean window?',
      'rules.yaml:10: rules[0].limits[2].algorithm cannot be "tokn-bucket". Did you mean token-bucket?',
      'rules.yaml:11: rules[1].name cannot be "api". rules[0] has this name too. Give each its own.',
      'rules.yaml:12: rules[1].match.method cannot be "psot". Did you mean POST?',
      'rules.yaml:13: rules[1].by cannot be "heder:x". Did you mean header:NAME?',
      expect.stringMatching(/^rules.yaml:14: rules\[1\].limits cannot be "1000\/month".*calendar-quota/),
    ]);
  });

  test.each([
    ['limits: []', 3, 'List at least one value'],
    ['limits: [1/s, 2/s]', 3, 'It would share a count with limits[0]'],
    ['limits: 1/s\nlimits: 2/s', 4, 'The key "limits" is given twice'],
    ['limits: { algorithm: calendar-quota, limit: 1, per: day, timeZone: Paris }', 3, 'timeZone cannot be "Paris"'],
    ['limits: 1/s\nmaxWait: 1s', 4, 'Add action: delay'],
    ['limits: 1/s\ncost: 2', 4, 'It can never fit a limit of 1'],
    ['limits: 1/s\nby: param:id', 4, "Put :id in the rule's path"],
    ['limits: 1/s\nmatch: { path: /files/**.png }', 4, 'stands for whole segments'],
    ['limits: 1/s\nmatch: { path: "/users/{id}" }', 4, '/users/:id'],
    ['limits: 1/s\nmatch: { path: "/search?q=1" }', 4, 'A rule matches the query with query:'],
    ['limits: 1/s\nmatch: { header: X-Mode }', 4, 'as in { X-Mode: live }'],
    ['limits: 1/s\nmatch: { header: { User-Agent: curl* } }', 4, 'only for a whole value'],
    ['limits: 1/s\nmatch: { header: { A: b, a: c } }', 4, 'Name each once'],
    ['limits: 1/s\nexcept: {}', 4, 'would spare every request'],
    ['limits: 1/s\nby: body:a, ip', 4, 'List several in brackets'],
    ['limits: 1/s\nmatch:\n  path: /a, /b', 5, 'List several paths'],
    ['limits: 1/s\nmatch:\n  host: *.example.com', 5, 'Put it in quotes'],
    ['limits: 1/s\nmatch:', 4, 'match is empty'],
    ['limits: 1/s\noverrides: [{ limits: 2/s }]', 4, 'Say whom it is for'],
    ['limits: 1/s\noverrides:\n  - tier: free, pro\n    limits: 2/s', 5, 'List several in brackets'],
    ['limits: 1/s\ncountStatuses: [401, 99]', 4, 'countStatuses[1] cannot be 99'],
    ['limits: 1/s\nban: { after: 1, within: 1h }', 4, 'ban.for is missing'],
    ['limits: 1/s\nmessage: Slow down: please', 4, 'quote any value that has ": " in it'],
    ['limits: 1/s\n__proto__: { shadow: true }', 4, 'unknown key "__proto__"'],
  ])('%j', (keys, line, words) => {
    const [mistake, ...others] = mistakesIn(withRule(keys));
    expect(mistake).toMatch(new RegExp(`^rules.yaml:${line}: `));
    expect(mistake).toContain(words);
    expect(others).toEqual([]);
  });

  test.each([
    ['', 'The file is empty'],
    ['store: memory', 'rules is missing'],
    ['```yaml\nrules: []', 'a Markdown fence'],
    [
      'store: memcached://127.0.0.1\nrules: [{ name: a, limits: { algorithm: sliding-log, limit: 40000, window: 1h } }]',
      'limit cannot be 40000',
    ],
    ['rules:\n\t- name: api', 'indented with a tab'],
    ['rules:\n  - name: api\n   \tlimits: 1/s', 'rules.yaml:3: The line is indented with a tab'],
    ['store:\u202Fmemory\nrules: []', 'rules.yaml:1: The line has a no-break space'],
    ['"store":\u00A0memory\nrules: []', 'rules.yaml:1: The line has a no-break space'],
    ['rules:\n  - name: api\n\u202F   limits: 1/s\n    cost: 1', 'rules.yaml:3: The line has a no-break space'],
    ['rules: []\n---\nrules: []', 'A second YAML document'],
    ['admin: { token: ${TOKEN} }\nrules: []', 'A variable between brackets needs quotes'],
    ['rules: []\nblocked: [10.0.0.256]', 'Write an address or a range'],
    ['rules: []\nblocked: [10.0.0.0/33]', 'Write an address or a range'],
    ['rules: []\nexempt: [10.0.*.*]', 'Write an address or a range'],
    ['rules: []\ntrustedProxies: [proxy.internal]', 'loopback, private or unix'],
    ['rules: []\nheaders: [draft-7, draft-8]', 'Choose one of them'],
    [`rules: []\nclients: { keys: [{ id: a, sha256: ${digest('')} }] }`, 'the digest of an empty key'],
    [`rules: []\nclients: { keys: [{ id: a, sha256: &k ${digest('k')} }, { id: b, sha256: *k }] }`, 'the same digest'],
  ])('%j', (text, words) => expect(mistakesIn(text)).toEqual([expect.stringContaining(words)]));

  test.each([
    'store: redis://user:hunter2hunter2@host:port',
    'store: { url: "redis//:hunter2hunter2@host" }',
    'store: { url: memory, password: hunter2hunter2 }',
    'store: "redis://:hunter2hunter2"',
    'gateway: { listen: 1, upstream: "http://user:hunter2hunter2@host" }',
    'store: "${SECRET}"',
    'ipv6Prefix: ${SECRET}',
    'contact: &secret ${SECRET}\nipv6Prefix: *secret',
    'admin: { token:hunter2hunter2 }',
    'admin: { tokn: hunter2hunter2 }',
    'admin:\n  token: !hunter2hunter2',
    'admin:\n  token: *hunter2hunter2',
    'admin:\n  token: "hunter2hunter2',
    'clients: { keys: [{ id: a, sha256: hunter2hunter2 }] }',
    'clients: { keys: [{ id: a, key: hunter2hunter2 }] }',
    'clients: { keys: [hunter2hunter2] }',
    'clients: { keys: { hunter2hunter2: pro } }',
  ])('never repeat a secret: %j', (text) => {
    const mistakes = mistakesIn(`rules: []\n${text}\n`, { SECRET: 'hunter2hunter2' });
    expect(mistakes).not.toEqual([]);
    expect(mistakes.join()).not.toContain('hunter2');
  });

  test('are all that a damaged file can cause', () => {
    const scraps = [
      '',
      ' ',
      '\n',
      ':',
      '- ',
      '[',
      '{',
      '}',
      '"',
      '*',
      '&a ',
      '? ',
      '~',
      '[]',
      '{}',
      '0',
      '<<: ',
      '${',
      '!',
    ];
    const edit = fc.tuple(fc.nat(EXAMPLE.length), fc.nat(30), fc.constantFrom(...scraps));
    const property = fc.property(fc.array(edit, { minLength: 1, maxLength: 3 }), (edits) => {
      const text = edits.reduce((text, [at, cut, scrap]) => text.slice(0, at) + scrap + text.slice(at + cut), EXAMPLE);
      for (const mistake of mistakesIn(text)) expect(mistake).toMatch(/^rules\.yaml:\d+: \S.*\. \S/);
    });
    fc.assert(property, { seed: 1, numRuns: 200 });
  });

  test('are all that a value of the wrong kind can cause, wherever it is', () => {
    const file = parse(EXAMPLE);
    const visit = (parent) => {
      for (const [key, value] of Object.entries(parent)) {
        for (const wrong of [null, [[]], { toString: 1 }, [{ toString: 1 }]]) {
          parent[key] = wrong;
          for (const mistake of mistakesIn(JSON.stringify(file))) expect(mistake).toMatch(/^rules\.yaml:1: /);
        }
        parent[key] = value;
        if (typeof value === 'object') visit(value);
      }
    };
    visit(Object.assign(file, { headers: ['draft-8'], cors: true, admin: { listen: 1 }, service: { listen: 2 } }));
  });
});

describe('as people write it', () => {
  test.each([
    ['1/second', '1 per 1s (rolling window)'],
    ['{ limit: 100, window: 1m, segments: 1 }', '100 per 1m (sliding window)'],
    ['100 per minute', '100 per 1m (rolling window)'],
    ['{ limit: "100", window: 15 minutes }', '100 per 15m (rolling window)'],
    ['{ algorithm: fixed_window, limit: "10,000", window: 1h }', '10000 per 1h (fixed window)'],
    ['{ algorithm: slidingLog, limit: 1e3, window: 1h }', '1000 per 1h (sliding log)'],
    ['{ algorithm: Token Bucket, capacity: 010, refill: 2/s }', '2 per 1s, in bursts of up to 10 (token bucket)'],
    ['{ algorithm: calendar-quota, limit: 1_000, per: Month }', '1000 per calendar month (UTC)'],
  ])('limits: %s', (limits, described) => expect(limitsOf(limits)).toEqual([described]));

  test('other spellings', () => {
    const keys =
      'limits: 1/s\nmatch: { method: post, host: Bücher.Example.:443 }\nby: [IP, header: X-Org]\nshadow: Yes';
    expect(read(withRule(keys)).rules[0]).toMatchObject({
      match: { method: ['POST'], host: ['xn--bcher-kva.example'] },
      by: [{ kind: 'ip' }, { kind: 'header', name: 'x-org' }],
      shadow: true,
    });
    expect(read('---\nrules:\n# - name: off\n---\n').rules).toEqual([]);
  });

  test('what looks like a number keeps its spelling', () => {
    const sha256 = `12e${'4'.repeat(61)}`;
    const { keys } = read(`rules: []\nclients: { keys: { id: 007, tier: 1.10, sha256: ${sha256} } }`).clients;
    expect(keys.withDigest(sha256)).toEqual({ id: '007', tier: '1.10', keyDigest: sha256 });
  });

  test('a byte order mark and CRLF change nothing', async () => {
    const file = fileWith(`\uFEFF${EXAMPLE.replaceAll('\n', '\r\n')}`);
    expect(await readConfig(file, {})).toEqual({ ...read(EXAMPLE), file });
  });

  test('no-break spaces from a web page are spaces, but not within a value', () => {
    const [rule] = read('rules:\n__-_name:_api\n____limits:_1/s\n____message:_a_b'.replaceAll('_', '\u00A0')).rules;
    expect([rule.name, rule.message]).toEqual(['api', 'a\u00A0b']);
  });

  test('anchors and merges', () => {
    const { rules } = read('rules:\n  - &first { name: a, limits: 5/s, cost: 2 }\n  - { <<: *first, name: b }');
    expect(rules.map(({ name, cost }) => [name, cost])).toEqual([
      ['a', 2],
      ['b', 2],
    ]);
  });

  test('variables are values, and never YAML', () => {
    const text = '# ${UNSET}\ncontact: ${A} $${B} ${C:-c}\nipv6Prefix: ${PREFIX}\nrules: []';
    expect(read(text, { A: 'x\nrules: [${B}]', PREFIX: '64' })).toMatchObject({
      contact: 'x\nrules: [${B}] ${B} c',
      ipv6Prefix: 64,
      rules: [],
    });
  });

  test("a reader that ignores the server's keys needs none of their variables", () => {
    expect(parseConfig('admin: { token: "${TOKEN}" }\nrules: []', 'rules.yaml', {}, SERVER_KEYS).admin).toBeUndefined();
  });
});

describe('limits of size', () => {
  test('a file that is too large, missing or not UTF-8', async () => {
    const file = fileWith('');
    truncateSync(file, MAX_FILE_BYTES + 1);
    await expect(readConfig(file)).rejects.toThrow('larger than 32 MiB');
    await expect(readConfig(`${file}.absent`)).rejects.toThrow('cannot be read (ENOENT)');
    await expect(readConfig(fileWith(Buffer.from('rules: []', 'utf16le')))).rejects.toThrow('Save it as UTF-8');
  });

  test.each(['['.repeat(1e6), '- '.repeat(1e6)])('deep nesting', (text) => {
    expect(mistakesIn(text)).toEqual([expect.stringContaining('nested more than 100 deep')]);
  });

  test('aliases that multiply', () => {
    const levels = Array.from({ length: 20 }, (_, i) => `k${i + 1}: &a${i + 1} [${`*a${i}, `.repeat(9)}]`);
    expect(mistakesIn(['k0: &a0 x', ...levels].join('\n'))).toEqual([
      expect.stringContaining('Aliases stand for more'),
    ]);
  });

  test('a flood of mistakes is cut short', () => {
    const mistakes = mistakesIn(`rules: []\n${Array.from({ length: 5000 }, (_, i) => `key${i}: 1`).join('\n')}`);
    expect([mistakes.length, mistakes.at(-1)]).toEqual([201, 'There are more than these 200 mistakes.']);
  });
});

describe('long lists of API keys', () => {
  const entry = (i) => `    - { id: c${i}, tier: pro, sha256: "${digest(`${i}`)}" }\n`;
  const withKeys = (count) =>
    `rules: []\nclients:\n  keys:\n${Array.from({ length: count }, (_, i) => entry(i)).join('')}`;

  test('100,000 load', () => {
    const { keys } = read(withKeys(100_000)).clients;
    expect([keys.size, keys.withDigest(digest('54321'))]).toMatchObject([100_000, { id: 'c54321', tier: 'pro' }]);
  });

  test('mistakes in them and after them keep their lines', () => {
    const text = `${withKeys(100).replace(digest('50'), 'abc')}contakt: x\n`;
    expect(mistakesIn(text).map((mistake) => mistake.split(' ', 2).join(' '))).toEqual([
      'rules.yaml:54: clients.keys[50].sha256',
      'rules.yaml:104: The',
    ]);
  });
});

test('it reads what another YAML library reads, however the file is laid out', () => {
  const word = fc.constantFrom(
    'a',
    'a b',
    'a#b',
    '# c',
    "it's",
    'a: b',
    '}',
    '[a]',
    '{\n  a\n}\n',
    'a\tb',
    '',
    1,
    true,
    null,
  );
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      word,
      fc.array(tie('value'), { maxLength: 3 }),
      fc.dictionary(fc.constantFrom('id', 'a b', '"'), tie('value')),
    ),
  }));
  const layout = fc.record({
    indent: fc.integer({ min: 2, max: 4 }),
    indentSeq: fc.boolean(),
    lineWidth: fc.constantFrom(30, 80),
    defaultStringType: fc.constantFrom('PLAIN', 'QUOTE_DOUBLE', 'QUOTE_SINGLE'),
  });
  const property = fc.property(value, layout, fc.boolean(), (inner, options, hasBrackets) => {
    const document = new Document({ list: [{ inner }], last: inner });
    if (hasBrackets)
      visit(document, { Collection: (_, node, path) => void Object.assign(node, { flow: path.length > 4 }) });
    const text = document.toString(options);
    expect(readYaml(text, 'rules.yaml', z.unknown()).data).toEqual(parse(text));
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test.each([
  'a: [\n  x,\n]\n',
  'a:\n  - { b:\tc\td,\te: "f\tg"\t}\t# aligned with tabs\n  - h: [\n      i\n    \t]\t\n',
  'a:\n  - b: {\n      c: 1\n    } # end\n  - [\n    x\n  ]\n',
  '{\n\t"a": [\n\t\t1\n\t]\n}',
  'a: >-\n  {\n  "b": [\n  ]\n  }\nc: |\n  {\n    "d": [\n    ]\n  }\n',
  '# A header, and then a file from Windows\n\uFEFFa: 1\n',
  'a: caf\u00C3\u0089 \u001B',
  'a: !!str 1\nb: !!int "2"\nc: ! 3',
])('%j, which is not strict or not common', (text) => {
  expect(readYaml(text, 'rules.yaml', z.unknown()).data).toEqual(parse(text));
});
