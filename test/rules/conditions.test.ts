import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { fitsWildcard } from '../../src/common/wildcard.js';
import { customerPage } from '../../src/reports/customer-page.js';
import { explain } from '../../src/reports/explain.js';
import { valuesInJson, valuesInObject } from '../../src/request/json-fields.js';
import { readJsonDocument } from '../../src/request/json-reader.js';
import { startCli } from '../support/processes.js';
import { digest, factsOf, fileWith, ruleSetOf } from '../support/rules.js';

const ruleWith = (keys) => ruleSetOf(`rules: [{ name: api, limits: 9/min, ${keys} }]`);
const meets = (keys, target, more?) => ruleWith(keys).keysFor(target, more).length > 0;

describe('match', () => {
  test.each([
    ...['format=csv', 'a=1&format=XLSX', 'format=json&format=csv', 'format=csv&format=json', '%66ormat=%63sv'],
    ...['FORMAT=csv', 'format[]=csv', 'format%5B0%5D=csv', '[format]=csv', '+format=csv+', 'a=1;format=csv'],
    ...['format=csv#x', 'format=json,csv', 'a=%&format=csv'],
  ])('?%s meets a rule on the query', (query) => {
    expect(meets('match: { query: { format: [csv, xlsx] } }', `/export?${query}`)).toBe(true);
  });

  test.each(['', '?format', '?format=csvx', '?formats=csv', '?a=format%3Dcsv', '?a=1%26format=csv'])(
    '%j does not',
    (query) => {
      expect(meets('match: { query: { format: [csv, xlsx] } }', `/export${query}`)).toBe(false);
    },
  );

  test('needs every header, with one of its values, and * means present', () => {
    const keys = 'match: { header: { X-Mode: [live, 2], X-Org: "*" } }';
    const modes = ['live', 'LIVE', 'test, live', '2', 'test', 'lively', undefined];
    const met = modes.map((mode) => meets(keys, '/', { headers: { 'x-mode': mode, 'x-org': '' } }));
    expect(met).toEqual([true, true, true, true, false, false, false]);
    expect(meets(keys, '/', { headers: { 'x-mode': 'live' } })).toBe(false);
    expect(meets(keys, '/', { headers: { x_mode: 'live', 'x-org': '1' } })).toBe(true);
  });

  test('takes * inside a segment, where it never spans a slash', () => {
    const targets = ['/a.png', '/x/y/A.PNG', '/a%2Epng', '/.png', '/a.png;v=1', '/a.png/b', '/apng', '/a?b.png'];
    const met = targets.filter((target) => meets('match: { path: "/**/*.png" }', target));
    expect(met).toEqual(targets.slice(0, 5));
    expect(ruleWith('match: { path: /v*/:id }, by: param:id').keysFor('/v2/Ab')).toEqual(['param:id=Ab']);
  });

  test('a segment with * fits what its regular expression does', () => {
    const word = fc.stringMatching(/^[ab]{0,3}$/);
    const property = fc.property(
      fc.array(word, { minLength: 2, maxLength: 4 }),
      fc.stringMatching(/^[ab]{0,8}$/),
      (texts, segment) => {
        expect(fitsWildcard(texts, segment)).toBe(new RegExp(`^${texts.join('.*')}$`).test(segment));
      },
    );
    fc.assert(property, { seed: 1, numRuns: 1000 });
  });
});

describe('except', () => {
  const paths = 'match: { path: /** }, except: { path: ["/**/*.png", /v1/health] }';

  test.each(['/logo.png', '/a/b%20c.png?v=2', '/v1/health', '/v1/health/', 'http://h/v1/health'])(
    'spares %s',
    (target) => {
      expect(meets(paths, target)).toBe(false);
    },
  );

  test.each([
    ...['/v1/export?.png', '/v1/export#.png', '/v1/export;.png', '/v1/export%3F.png', '/v1/export%00.png'],
    ...['/v1/export/../health', '/v1/health/../export', '/a.png/../v1/export', '/v1%2Fhealth', '/v1\\health'],
    ...['/v1/health#/../export', '/v1/export;/a.png', '//v1/health', '//h/a%2Fb\\c;d/e//../f.png'],
    ...['/v1/HEALTH', '/v1/export.PNG', '/v1/%68ealth', '/v%31/health', '/v1/export%2Epng'],
  ])('does not spare %s', (target) => {
    expect(meets('except: { path: ["/**/*.png", /v1/health] }', target)).toBe(true);
  });

  test('spares a path in the letter case of its pattern', () => {
    const targets = ['/Status/A?to=%41', '/Status/caf%C3%A9', '/status/a', '/STATUS/a'];
    expect(targets.filter((target) => !meets('except: { path: /Status/* }', target))).toEqual(targets.slice(0, 2));
  });

  test('spares a query only as it is written, and with no other value beside it', () => {
    const queries = [
      'dry=yes',
      'a=1&dry=yes&dry=yes',
      'dry=yes&dry=no',
      'dry=yes&DRY=no',
      'dry=yes&dry[]=no',
      'DRY=yes',
    ];
    const more = ['dry=YES', 'a=1;dry=yes', 'dry=yes&a=1;dry=no', 'a=#&dry=yes', 'dry[]=yes', ''];
    const spared = [...queries, ...more].filter((query) => !meets('except: { query: { dry: "yes" } }', `/?${query}`));
    expect(spared).toEqual(queries.slice(0, 2));
  });

  test('needs all of one entry, and any entry of a list', () => {
    const keys = 'except: [{ method: GET, header: { X-Mode: test } }, { host: "*.internal" }]';
    const test = { headers: { 'x-mode': 'test' } };
    const spared = [test, { ...test, method: 'HEAD' }, { host: 'A.internal:80' }];
    const others = [{ ...test, method: 'POST' }, { headers: { 'x-mode': 'test, live' } }, { host: 'internal' }, {}];
    expect([...spared, ...others].filter((more) => !meets(keys, '/', more))).toEqual(spared);
    expect(meets(keys, 'http://public/', { host: 'a.internal' })).toBe(true);
  });
});

describe('by', () => {
  test('charges each value of a query parameter once, and the address for none', () => {
    const { keysFor } = ruleWith('by: query:user');
    expect(keysFor('/?user=a&user=&user[]=B&user=%61')).toEqual(['query:user=a', 'query:user=B']);
    expect(keysFor('/?user=')).toEqual(['ip:203.0.113.7']);
  });

  test('charges each combination, and rejects more than 16', () => {
    const { keysFor, decide } = ruleWith('by: [query:a, query:b]');
    expect(keysFor('/?a=1&a=2&b=3')).toEqual(['query:a=1 query:b=3', 'query:a=2 query:b=3']);
    const square = 'a=1&a=2&a=3&a=4&b=1&b=2&b=3&b=4';
    expect([decide(`/?${square}`).allowed, decide(`/?${square}&b=5`).problem.status]).toEqual([true, 400]);
  });

  test('never shows a cookie, and counts its spellings as one', () => {
    const { keysFor } = ruleWith('by: cookie:sid');
    const keyOf = (value) => `cookie:sid#${digest(value).slice(0, 32)}`;
    const cookie = 'a=1; sid=x=; sid="x="; sid = %78%3D;sid=y; xsid=z';
    expect(keysFor('/', { headers: { cookie } })).toEqual([keyOf('x='), keyOf('y')]);
  });

  test('finds the same fields in JSON as in what it parses to', () => {
    const key = fc.constantFrom('a', 'A', 'b', 'a.b', 'c', '"a":', '\\');
    const { value } = fc.letrec((tie) => ({
      value: fc.oneof(
        { maxDepth: 4 },
        fc.oneof(key, fc.constantFrom(null, true, -1.5e30, '{', '}')),
        fc.array(tie('value'), { maxLength: 3 }),
        fc.dictionary(key, tie('value'), { maxKeys: 4 }),
      ),
    }));
    const property = fc.asyncProperty(fc.dictionary(key, value), fc.constantFrom('a', 'a.b'), async (body, field) => {
      const bytes = Buffer.from(JSON.stringify(body, null, 1));
      expect(valuesInJson(bytes, (await readJsonDocument(bytes)).fields, field).sort()).toEqual(
        valuesInObject(body, field).sort(),
      );
    });
    return fc.assert(property, { seed: 1, numRuns: 1000 });
  });
});

describe('the commands', () => {
  const text = `rules:
  - { name: live, match: { header: { X-Mode: live }, query: { format: "*" } }, by: cookie:sid, limits: 1/s }
  - { name: login, except: [{ path: "/*.png" }, { header: { X-Pass: hush } }], by: body:user.name, limits: 1/s }`;

  test('explain says what a request lacks, and which exception spares it', async () => {
    expect(await explain(ruleSetOf(text).rules, factsOf('/a.png?format'))).toContain(
      'live does not apply: it needs the header x-mode set to live\nlogin does not apply: it makes an exception for /*.png',
    );
  });

  test('explain takes a body', async () => {
    const command = startCli(['explain', fileWith(text), 'POST', '/', '--body', '{"user":{"name":"Ada"}}']);
    await command.exited;
    expect(command.output()).toContain('counted as  body:user.name=ada (by body:user.name)');
  });

  test("the customers' page has them, but for an exception that may be a secret", () => {
    const page = customerPage(ruleSetOf(text).rules.config, 'Limits');
    expect(page).toContain(
      'all requests with the header `x-mode` set to `live` and the query parameter `format`, counted for each value of the `sid` cookie.',
    );
    expect(page).toContain('It leaves out all requests to `/*.png`.');
    expect(page).not.toContain('hush');
  });
});
