import type { RequestFacts } from './facts.js';
import type { Match } from './match.js';
import { methodsOf } from './matcher.js';
import { queryReadings, queryValues } from './parameters.js';
import { exactlyFitting } from './patterns.js';
import { bareHost, hostIn, isTooAmbiguous, readingsOf } from './target.js';

// A doubt is settled against the request: a rule applies if any reading fits, and an exception only if all do.

export type Condition = (facts: RequestFacts) => boolean;

/** A server that decodes a path before it parses it would end the path at one of these. */
const ENDS_PATH = /[?#;\p{Cc}]/u;
/** Express routes a path before it decodes it, so to it `/%68ealth` is not `/health`. */
const ESCAPES_NEEDLESSLY = /^[^?]*%(?:2[de]|3\d|[46][1-9a-f]|[57][\da]|5f)/i;

const all = (conditions: readonly Condition[]): Condition => {
  return (facts) => conditions.every((holds) => holds(facts));
};

/** CGI and its heirs read `X_Mode` as `X-Mode`. */
const headerValues = (facts: RequestFacts, name: string): string[] =>
  [...new Set([name, name.replaceAll('-', '_')])].flatMap((spelling) => facts.header(spelling) ?? []);

function anyAmong(wanted: readonly string[], valuesOf: (facts: RequestFacts) => string[]): Condition {
  const folded = new Set(wanted.map((value) => value.toLowerCase()));
  const fits = (value: string): boolean => folded.has('*') || folded.has(value.trim().toLowerCase());
  // Repeated values are often joined by commas.
  return (facts) => valuesOf(facts).some((value) => fits(value) || value.split(',').some(fits));
}

const allAmong = (wanted: readonly string[], values: readonly string[]): boolean =>
  wanted.includes('*') || values.every((value) => wanted.includes(value));

/** What a match asks beyond the path, method and host, which the `Matcher` finds. */
export function valuesFit({ header = {}, query = {} }: Match): Condition {
  return all([
    ...Object.entries(header).map(([name, wanted]) => anyAmong(wanted, (facts) => headerValues(facts, name))),
    ...Object.entries(query).map(([name, wanted]) => anyAmong(wanted, ({ target }) => queryValues(target, name))),
  ]);
}

/** Whether a request fits however it is read. */
export function surelyFits(match: Match): Condition {
  const { path, host, header = {}, query = {} } = match;
  const methods = methodsOf(match);
  const conditions: Condition[] = [({ method, target }) => methods?.has(method) !== false && !target.includes('#')];
  if (path) conditions.push(surelyOnPath(path));
  if (host) conditions.push(surelyOnHost(host));
  for (const [name, wanted] of Object.entries(header))
    conditions.push((facts) => facts.header(name) !== undefined && allAmong(wanted, headerValues(facts, name)));
  for (const [name, wanted] of Object.entries(query)) {
    conditions.push(
      ({ target }) =>
        queryReadings(target).every((pairs) => pairs.some(([each]) => each === name)) &&
        allAmong(wanted, queryValues(target, name)),
    );
  }
  return all(conditions);
}

function surelyOnPath(path: readonly string[]): Condition {
  const patterns = path.map(exactlyFitting);
  const fits = (segments: readonly string[]): boolean =>
    patterns.some((isFit) => isFit(segments)) && !segments.some((segment) => ENDS_PATH.test(segment));
  return ({ target }) => readingsOf(target).every(fits) && !isTooAmbiguous(target) && !ESCAPES_NEEDLESSLY.test(target);
}

function surelyOnHost(patterns: readonly string[]): Condition {
  const fits = (name: string): boolean =>
    patterns.some((pattern) => (pattern[0] === '*' ? name.endsWith(pattern.slice(1)) : name === pattern));
  return ({ host = '', target }) => fits(bareHost(host)) && fits(bareHost(hostIn(target) ?? host));
}
