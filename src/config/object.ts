import { Meter } from '../algorithms/limit.js';
import { ambiguityIn } from '../common/ambiguity.js';
import { Backend } from '../stores/store.js';
import { type Document, FAULTY, type Finding, type Place } from './document.js';
import { nameOf, type Path } from './issues.js';
import { expand, type Variables } from './variables.js';

/** By the length of its chain of prototypes, since a test runner's sandbox has an `Object` of its own. */
const isPlain = (value: object): boolean =>
  Object.getPrototypeOf(Object.getPrototypeOf(value) ?? Object.prototype) === null;

/** Copies an object as if it had been read from a file. What is `undefined` is left out, as are the keys in `ignore`. */
export function readObject(object: object, variables: Variables, ignore: readonly string[]): Document {
  const places = new Map<object, Map<PropertyKey, Place>>();
  const findings: Finding[] = [];
  const ambiguities: Finding[] = [];
  const ignored = new Map<string, unknown>();
  const ancestors = new Set<object>();
  let offset = 0;

  function report(path: Path, predicate: string, remedy: string): typeof FAULTY {
    findings.push({ offset, problem: `${nameOf(path) || 'The object'} ${predicate}`, remedy });
    return FAULTY;
  }

  function copyText(typed: string, path: Path): string | typeof FAULTY {
    const text = expand(typed, variables, (problem, remedy) => report(path, `is not valid: ${problem}`, remedy));
    const ambiguity = text && ambiguityIn(text);
    if (ambiguity) ambiguities.push({ offset, ...ambiguity });
    return text ?? FAULTY;
  }

  function copyMembers(parent: object, path: Path): object {
    const members: [string, unknown][] = [];
    const ownPlaces = new Map<PropertyKey, Place>();
    for (const [key, value] of Object.entries(parent)) {
      if (value === undefined) continue;
      const step = Array.isArray(parent) ? members.length : key;
      const keys = [...path, step].filter((each) => typeof each === 'string').join('.');
      const isTemplate = typeof value === 'string' && value.includes('${');
      ownPlaces.set(step, { offset: ++offset, template: isTemplate ? value : undefined });
      if (ignore.includes(keys)) ignored.set(keys, value);
      else if (key === 'toString') report(path, 'cannot have the key toString', 'Remove it.');
      else members.push([key, copy(value, [...path, step])]);
    }
    const copied = Array.isArray(parent) ? members.map(([, value]) => value) : Object.fromEntries(members);
    places.set(copied, ownPlaces);
    return copied;
  }

  function copy(value: unknown, path: Path): unknown {
    if (typeof value === 'string') return copyText(value, path);
    if (value === null || typeof value === 'number' || typeof value === 'boolean') return value;
    if (value instanceof Meter || value instanceof Backend) return value;
    // The schema would take a Map or a promise for an object with no keys, and so for the defaults.
    if (typeof value !== 'object' || !(Array.isArray(value) || isPlain(value))) {
      const remedy = 'Use text, a number, a list or a plain object, or a limit or a store from this package.';
      return report(path, `cannot be of type ${value?.constructor?.name}`, remedy);
    }
    if (ancestors.has(value)) return report(path, 'holds itself', 'Remove the circular reference.');
    ancestors.add(value);
    const copied = copyMembers(value, path);
    ancestors.delete(value);
    return copied;
  }

  return { title: 'The object', root: copy(object, []), places, findings, ambiguities, ignored };
}
