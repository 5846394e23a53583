import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Matcher } from '../../src/request/matcher.js';
import { paramIn, parsePathPattern } from '../../src/request/patterns.js';

const fits = (match, target, { method = 'GET', host = undefined } = {}) =>
  new Matcher([{ match }]).all(method, target, host).length === 1;

test.each([
  ...['/api/login', '/API/Login', '/api/login/', '/api/login?x=1', '/api/login#x', '//api///login'],
  ...['/api/./login', '/x/../api/login', '/../api/login', '/x/%2e%2E/api/login', '/api/login//..', '/api/login/x/..'],
  ...['/api/%6Cogin', '/api%2Flogin', '/api\\login', '/api%5clogin', '/x%2F..%2Fapi/login', '/a%2Fb/../api/login'],
  ...['/api;v=1/login;jsessionid=2', '/x/..;/api/login', '/api/login;x/y', '//host/api/login'],
  ...['http://example.com/api/login', 'HTTPS://user@example.com:8443/api/login?x'],
])('%s is /api/login', (target) => expect(fits({ path: ['/api/login'] }, target)).toBe(true));

test.each([
  '/api',
  '/api/login2',
  '/api/login/x',
  '/x/api/login',
  '/x?/api/login',
  '/api/%256Cogin',
  '/api/log%in',
  '*',
  '',
])('%j is not', (target) => expect(fits({ path: ['/api/login'] }, target)).toBe(false));

test('a path that one server resolves and another does not meets both rules', () => {
  expect([fits({ path: ['/files/**'] }, '/files/../x'), fits({ path: ['/x'] }, '/files/../x')]).toEqual([true, true]);
  expect(fits({ path: ['/users/:id'] }, '/users/a%2Fb')).toBe(true);
});

test('text beyond ASCII, encoded or not', () => {
  expect([fits({ path: ['/café'] }, '/CAF%C3%89'), fits({ path: ['/caf%C3%A9'] }, '/café')]).toEqual([true, true]);
});

test('GET covers HEAD, and not the other way round', () => {
  const fitting = (method) =>
    ['GET', 'HEAD', 'POST'].filter((asked) => fits({ method: [method] }, '/', { method: asked }));
  expect(['GET', 'HEAD', 'POST'].map(fitting)).toEqual([['GET', 'HEAD'], ['HEAD'], ['POST']]);
});

test('hosts', () => {
  const hosts = [
    'example.com',
    'EXAMPLE.com.:8080',
    'a.example.com',
    'a.b.example.com',
    'badexample.com',
    '[::1]:80',
    undefined,
  ];
  const fitting = (pattern) => hosts.filter((host) => fits({ host: [pattern] }, '/', { host }));
  expect(['example.com', '*.example.com', '[::1]'].map(fitting)).toEqual([
    hosts.slice(0, 2),
    hosts.slice(2, 4),
    ['[::1]:80'],
  ]);
  expect(fits({ host: ['example.com'] }, 'http://example.com/', { host: 'other.test' })).toBe(true);
});

test('`first` goes by the resolved path alone', () => {
  const routes = [{ match: { path: ['/files/**'] } }, { match: {} }];
  const matcher = new Matcher(routes);
  expect(['/files/a', '/files/../a'].map((target) => matcher.first('GET', target))).toEqual(routes);
});

test('the trie agrees with one regular expression for each pattern, parameters too', () => {
  const pathOf = (...words) =>
    fc.array(fc.constantFrom(...words), { maxLength: 5 }).map((segments) => `/${segments.join('/')}`);
  const SOURCES = { '**': '(?:/[^/]+)*?', '*': '/[^/]+', 'a*': '/a[^/]*', ':id': '/([^/]+)', '': '' };
  const expression = (pattern) =>
    new RegExp(
      `^${pattern
        .split('/')
        .map((word) => SOURCES[word] ?? `/${word}`)
        .join('')}/?$`,
    );
  const patterns = fc.array(fc.array(pathOf('a', 'b', 'a*', '*', '**', ':id'), { minLength: 1, maxLength: 2 }));
  const property = fc.property(patterns, pathOf('a', 'b', 'ab', 'c'), (lists, target) => {
    const items = lists.map((path) => ({ match: { path } }));
    const expected = items.filter(({ match }) => match.path.some((pattern) => expression(pattern).test(target)));
    expect(new Matcher(items).all('GET', target)).toEqual(expected);
    for (const pattern of lists.flat()) {
      const value = paramIn(parsePathPattern(pattern), target.split('/').filter(Boolean), 'id');
      expect(value).toBe(expression(pattern).exec(target)?.slice(1).at(-1));
    }
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test('many ** against a long path finish, where backtracking never would', () => {
  const pattern = `${'/**/a'.repeat(30)}/:id/b`;
  expect(fits({ path: [pattern] }, '/a'.repeat(8000))).toBe(false);
  expect(paramIn(parsePathPattern(pattern), Array(8000).fill('a'), 'id')).toBeUndefined();
});
