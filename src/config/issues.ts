import type { z } from 'zod';
import { Meter } from '../algorithms/limit.js';
import { show } from '../common/arguments.js';
import { nearest, suggest } from '../common/suggest.js';
import { redacted } from '../stores/remote/options.js';
import { type Document, FAULTY, type Finding, type Place } from './document.js';
import { RulesError } from './mistakes.js';

export type Path = readonly PropertyKey[];

const SECRET_KEY = /token(?!s)|password|secret|sha256|^keys?$/i;
const DOTS_IN_THOUSANDS = /^[1-9]\d{0,2}(?:\.\d{3}){1,2}(?![\d.])/;

interface Spot extends Place {
  readonly value: unknown;
  /** As much of the path as the file has, and a missing key at its end. */
  readonly path: Path;
}

function locate({ root, places }: Document, path: Path): Spot {
  let spot: Spot = { offset: 0, value: root, path: [] };
  for (const step of path) {
    const parent = spot.value;
    if (typeof parent !== 'object' || parent === null || !places.has(parent)) break;
    // One value may stand where a list could.
    if (typeof step === 'number' && !Array.isArray(parent)) continue;
    const value = Object.hasOwn(parent, step) ? (parent as Record<PropertyKey, unknown>)[step] : undefined;
    spot = { offset: spot.offset, ...places.get(parent)?.get(step), value, path: [...spot.path, step] };
  }
  return spot;
}

/** Such as `rules[0].limits`. The root's name is empty. */
export function nameOf(path: Path): string {
  const steps = path.map((step) => (typeof step === 'number' ? `[${step}]` : `.${show(String(step)).slice(1, -1)}`));
  return steps.join('').slice(1);
}

function problemAt({ path, value, template }: Spot, { code }: z.core.$ZodIssue, title: string): string {
  const name = nameOf(path) || title;
  if (value === undefined) return `${name} is missing`;
  if (value === null || value === '') return `${name} is empty`;
  if (value instanceof Meter) return `${name} cannot be ${value.describe()}`;
  if (typeof value === 'object' && code !== 'invalid_type') return `${name} is not valid`;
  const key = path.findLast((step) => typeof step === 'string') ?? '';
  const isSecret = SECRET_KEY.test(key) || (path[0] === 'gateway' && path.includes('headers'));
  if (isSecret && typeof value !== 'object') return `${name} is not valid (it is not shown, as it may be secret)`;
  const typed = template ?? value;
  if (typeof typed !== 'string') return `${name} cannot be ${show(typed)}`;
  // A store's settings are mostly URLs, and a mistyped URL may have its password anywhere.
  const mayHoldPassword = path[0] === 'store' ? !/^\$\{\w+\}$/.test(typed) : typed.includes('//') && /[@?]/.test(typed);
  return `${name} cannot be ${show(mayHoldPassword ? redacted(typed) : typed)}`;
}

/** A union's own issue says nothing. The form that got furthest has the remedy. */
function withoutUnions(issue: z.core.$ZodIssue): z.core.$ZodIssue[] {
  if (issue.code !== 'invalid_union' || issue.errors.length === 0) return [issue];
  const isOtherKind = ({ code, path }: z.core.$ZodIssue): boolean => code === 'invalid_type' && path.length === 0;
  const form = issue.errors.find((issues) => !issues.some(isOtherKind)) ?? issue.errors[0]!;
  return form.flatMap(withoutUnions).map((inner) => ({ ...inner, path: [...issue.path, ...inner.path] }));
}

function unknownKey(spot: Spot, key: string, known: readonly string[], title: string): Finding {
  const owner = nameOf(spot.path.slice(0, -1)) || title;
  // In `{ token:abc }` the whole of it is the key, and a key among the API keys may be one of them.
  const [word = '', rest] = key.split(/[:=]/, 2);
  const isShown = !spot.path.slice(0, -1).includes('keys') || nearest(word, known) !== undefined || word.length <= 8;
  const problem = `${owner} has an unknown key${isShown ? ` ${show(rest === undefined ? word : `${word}:…`)}` : ''}`;
  const lacksSpace = rest !== undefined && known.includes(word);
  return {
    offset: spot.offset,
    problem,
    remedy: lacksSpace ? `Write "${word}: ", with a space.` : suggest(word, known),
  };
}

export function findingAt(document: Document, path: Path, predicate: string, remedy: string): Finding {
  return { offset: locate(document, path).offset, problem: `${nameOf(path) || document.title} ${predicate}`, remedy };
}

/** Gives each of zod's issues its place and its value. */
export function findingsIn(issues: readonly z.core.$ZodIssue[], document: Document): Finding[] {
  const findings: Finding[] = [];
  const missing = new Map<string, Finding>();
  const misspelt: string[] = [];
  for (const issue of issues.flatMap(withoutUnions)) {
    const unknownKeys: string[] | undefined =
      issue.code === 'custom' ? issue.params?.unknownKeys : (issue as { keys?: string[] }).keys;
    if (unknownKeys) {
      const known = issue.message.split(',');
      for (const key of unknownKeys) {
        if (!RulesError.hasRoomAfter(findings)) break;
        findings.push(unknownKey(locate(document, [...issue.path, key]), key, known, document.title));
        misspelt.push(nameOf([...issue.path, nearest(key.split(/[:=]/)[0]!, known) ?? key]));
      }
    } else if (RulesError.hasRoomAfter(findings)) {
      const spot = locate(document, issue.path);
      if (spot.value === FAULTY) continue;
      const remedy = `${DOTS_IN_THOUSANDS.test(String(spot.value)) ? 'If dots group thousands, leave them out. ' : ''}${issue.message}`;
      const finding = { offset: spot.offset, problem: problemAt(spot, issue, document.title), remedy };
      if (spot.value === undefined) missing.set(nameOf(issue.path), finding);
      findings.push(finding);
    }
  }
  // A misspelt key is one mistake, not also a missing one.
  const echoes = new Set(misspelt.map((name) => missing.get(name)));
  return findings.filter((finding) => !echoes.has(finding));
}
