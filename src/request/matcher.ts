import { fitsWildcard } from '../common/wildcard.js';
import type { Match } from './match.js';
import { parsePathPattern, type Step } from './patterns.js';
import { bareHost, hostIn, readingsOf } from './target.js';

interface Entry<Item> {
  readonly item: Item;
  readonly order: number;
  readonly methods: ReadonlySet<string> | undefined;
}

/** A node of a trie over path segments. */
class Branch<Item> {
  readonly entries: Entry<Item>[] = [];
  literals: Map<string, Branch<Item>> | undefined;
  globs: Map<string, { readonly texts: readonly string[]; readonly branch: Branch<Item> }> | undefined;
  one: Branch<Item> | undefined;
  rest: Branch<Item> | undefined;
  /** The last step of a walk that reached it. */
  reachedAt = 0;

  constructor(readonly isRest = false) {}

  grow(step: Step): Branch<Item> {
    if (step.kind === 'glob') {
      const id = JSON.stringify(step.texts);
      this.globs ??= new Map();
      if (!this.globs.has(id)) this.globs.set(id, { texts: step.texts, branch: new Branch() });
      return this.globs.get(id)!.branch;
    }
    if (step.kind !== 'literal') {
      this[step.kind] ??= new Branch(step.kind === 'rest');
      return this[step.kind]!;
    }
    this.literals ??= new Map();
    if (!this.literals.has(step.text)) this.literals.set(step.text, new Branch());
    return this.literals.get(step.text)!;
  }
}

const NO_SEGMENTS = [[]];
const MAX_HOST_LENGTH = 255;

/** The methods that a match covers, since servers answer HEAD with the handler for GET. */
export function methodsOf({ method }: Match): Set<string> | undefined {
  return method && new Set(method.includes('GET') ? [...method, 'HEAD'] : method);
}

/** Finds the items whose path, method and host fit a request. The cost follows the path's length, not their number. */
export class Matcher<Item extends { readonly match?: Match | undefined }> {
  readonly #readsPath: boolean;
  readonly #anyHost = new Branch<Item>();
  /** `*.example.com` is under `.example.com`. */
  readonly #hosts = new Map<string, Branch<Item>>();
  #step = 0;
  /** The branches that a walk has reached, and a list for its next step. They are reused, so only `#count` are valid. */
  #reached: Branch<Item>[] = [];
  #spare: Branch<Item>[] = [];
  #count = 0;

  constructor(items: readonly Item[]) {
    this.#readsPath = items.some(({ match }) => match?.path);
    for (const [order, item] of items.entries()) {
      const { match = {} } = item;
      const entry = { item, order, methods: methodsOf(match) };
      for (const root of match.host?.map((host) => this.#rootFor(host.replace('*', ''))) ?? [this.#anyHost]) {
        for (const path of match.path ?? ['**']) {
          parsePathPattern(path)
            .reduce((branch, step) => branch.grow(step), root)
            .entries.push(entry);
        }
      }
    }
  }

  /** Those that fit any reading of the path, in their own order. */
  all(method: string, target: string, host?: string): Item[] {
    return this.#find(method, target, host, this.#readsPath ? readingsOf(target) : NO_SEGMENTS);
  }

  /** The first that fits the fully resolved path. */
  first(method: string, target: string, host?: string): Item | undefined {
    return this.#find(method, target, host, this.#readsPath ? readingsOf(target).slice(0, 1) : NO_SEGMENTS)[0];
  }

  #rootFor(host: string): Branch<Item> {
    if (!this.#hosts.has(host)) this.#hosts.set(host, new Branch());
    return this.#hosts.get(host)!;
  }

  #find(method: string, target: string, host: string | undefined, readings: readonly (readonly string[])[]): Item[] {
    let found: Entry<Item>[] | undefined;
    for (const segments of readings) {
      this.#start(target, host);
      for (let i = 0; i < segments.length && this.#count > 0; i++) this.#follow(segments[i]!);
      for (let i = 0; i < this.#count; i++) {
        for (const entry of this.#reached[i]!.entries) {
          if (entry.methods && !entry.methods.has(method)) continue;
          if (found) found.push(entry);
          else found = [entry];
        }
      }
    }
    if (!found) return [];
    return found.length === 1 ? [found[0]!.item] : inOrder(found).map(({ item }) => item);
  }

  #start(target: string, host: string | undefined): void {
    this.#step++;
    this.#count = 0;
    this.#reach(this.#anyHost);
    if (this.#hosts.size === 0) return;
    this.#reachRootsOf(host);
    this.#reachRootsOf(hostIn(target));
  }

  #reachRootsOf(host: string | undefined): void {
    const name = host === undefined ? '' : bareHost(host).slice(-MAX_HOST_LENGTH);
    for (let start = 0; start >= 0; start = name.indexOf('.', start + 1))
      this.#reach(this.#hosts.get(name.slice(start)));
  }

  // Every branch that could fit moves on together, and none twice in a step, so there is no backtracking.
  #follow(segment: string): void {
    const from = this.#reached;
    const count = this.#count;
    this.#reached = this.#spare;
    this.#spare = from;
    this.#count = 0;
    this.#step++;
    for (let i = 0; i < count; i++) {
      const branch = from[i]!;
      if (branch.isRest) this.#reach(branch);
      if (branch.literals) this.#reach(branch.literals.get(segment.toLowerCase()));
      if (branch.one) this.#reach(branch.one);
      if (!branch.globs) continue;
      const lowerCased = segment.toLowerCase();
      for (const glob of branch.globs.values()) if (fitsWildcard(glob.texts, lowerCased)) this.#reach(glob.branch);
    }
  }

  /** A `**` may stand for no segments, so it is reached together with its parent. */
  #reach(first: Branch<Item> | undefined): void {
    for (let branch = first; branch && branch.reachedAt !== this.#step; branch = branch.rest) {
      branch.reachedAt = this.#step;
      this.#reached[this.#count++] = branch;
    }
  }
}

/** An item may have been found by several of its patterns, or in several readings. */
function inOrder<Item>(found: Entry<Item>[]): Entry<Item>[] {
  const isOrdered = found.every((entry, i) => i === 0 || found[i - 1]!.order < entry.order);
  return isOrdered ? found : [...new Set(found)].sort((a, b) => a.order - b.order);
}
