import { ArgumentError } from '../common/arguments.js';
import { fitsWildcard } from '../common/wildcard.js';
import { bareHost, percentDecoded } from './target.js';

/** A literal is decoded and in lower case. `one` is `*`, or `:param` if it has a name. `rest` is `**`. */
export type Step =
  | { readonly kind: 'literal'; readonly text: string }
  /** A segment with `*` in it, as the texts around them. */
  | { readonly kind: 'glob'; readonly texts: readonly string[] }
  | { readonly kind: 'one'; readonly name?: string }
  | { readonly kind: 'rest' };

const MAX_STEPS = 64;

type Fold = (text: string) => string;

const lowerCased: Fold = (text) => text.toLowerCase();
const asWritten: Fold = (text) => text;

export const parsePathPattern = (pattern: string): Step[] => stepsOf(pattern, lowerCased);

function stepsOf(pattern: string, fold: Fold): Step[] {
  const refuse = (remedy: string): never => {
    throw new ArgumentError('path', pattern, remedy);
  };
  if (pattern.includes('://')) refuse('Write only the path, and put the host under host.');
  if (pattern[0] !== '/' && pattern !== '**')
    refuse('Start it with a slash, as in /login, or write /** for every path.');
  if (/[?#]/.test(pattern))
    refuse('Remove everything from the ? or #. A rule matches the query with query: { name: value }.');
  if (/[\s\\]/.test(pattern)) refuse('List several paths as [/a, /b]. Write a space as %20, and use forward slashes.');
  const segments = pattern.split('/').filter((segment) => segment !== '');
  if (segments.length > MAX_STEPS) refuse(`Use at most ${MAX_STEPS} segments.`);
  return segments.map((segment) => {
    if (segment === '**') return { kind: 'rest' };
    if (segment === '*') return { kind: 'one' };
    if (/^:[\w-]+$/.test(segment)) return { kind: 'one', name: segment.slice(1) };
    if (/^:|^[{<[].*[}>\]]$/.test(segment)) refuse('Write a parameter as a whole segment, as in /users/:id.');
    if (segment.includes('**')) refuse('** stands for whole segments, as in /api/** or /**/*.png.');
    if (segment === '.' || segment === '..') refuse('Write the path without . and .. segments.');
    const texts = segment.split('*').map((text) => fold(percentDecoded(text)));
    return texts.length === 1 ? { kind: 'literal', text: texts[0]! } : { kind: 'glob', texts };
  });
}

/** Gives the name as a browser would send it, with its `*.` if it has one. */
export function parseHostPattern(pattern: string): string {
  const wildcard = pattern.startsWith('*.') ? '*.' : '';
  const name = pattern.slice(wildcard.length);
  if (/[*/@,\s]/.test(name) || !URL.canParse(`http://${name}`)) {
    throw new ArgumentError('host', pattern, 'Write a host name, such as api.example.com or *.example.com.');
  }
  return wildcard + bareHost(new URL(`http://${name}`).hostname);
}

function fitsStep(step: Step, segment: string): boolean {
  if (step.kind === 'glob') return fitsWildcard(step.texts, segment);
  return step.kind !== 'literal' || step.text === segment;
}

/** Gives the test of whether a path fits the pattern, in the pattern's own letter case. */
export function exactlyFitting(pattern: string): (segments: readonly string[]) => boolean {
  const steps = stepsOf(pattern, asWritten);
  return (segments) => walk(steps, segments, asWritten) !== undefined;
}

/** The segment that `:name` stands for, if the path fits the steps. */
export const paramIn = (steps: readonly Step[], segments: readonly string[], name: string): string | undefined =>
  walk(steps, segments, lowerCased, name) || undefined;

/** Undefined if the path does not fit. A `**` takes as few segments as it can. */
function walk(steps: readonly Step[], segments: readonly string[], fold: Fold, name = ''): string | undefined {
  let value = '';
  let next = 0;
  let lastRest = -1;
  let restEnd = 0;
  for (let at = 0; at < segments.length; ) {
    const step = steps[next];
    if (step?.kind === 'rest') {
      lastRest = next++;
      restEnd = at;
    } else if (step && fitsStep(step, fold(segments[at]!))) {
      if (step.kind === 'one' && step.name === name) value = segments[at]!;
      next++;
      at++;
    } else if (lastRest < 0) return undefined;
    else {
      // Only the latest ** ever needs to take more, so the work is at most steps × segments.
      next = lastRest + 1;
      at = ++restEnd;
    }
  }
  while (steps[next]?.kind === 'rest') next++;
  return next === steps.length ? value : undefined;
}
