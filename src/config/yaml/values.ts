import {
  CORE_SCHEMA,
  EVENT_ID,
  type Event,
  type MappingEvent,
  SCALAR_STYLE,
  type ScalarEvent,
  type SequenceEvent,
  YAML11_SCHEMA,
} from 'js-yaml';
import { ambiguityIn } from '../../common/ambiguity.js';
import { isMapping, show } from '../../common/arguments.js';
import { type Document, FAULTY, type Finding, type Place } from '../document.js';
import { expand, type Variables } from '../variables.js';
import { FatalFinding, parseSyntax, QUOTE, scalarText } from './syntax.js';

export interface ValueOptions {
  /** Without them, `${NAME}` is plain text. */
  readonly variables?: Variables | undefined;
  /** Keys to pass over, with their variables. A path has dots, and no list indexes: `rules.message`. */
  readonly ignore?: readonly string[] | undefined;
  /** Under a key of this name, numbers and booleans are what YAML 1.1 takes for them, however they are spelt. */
  readonly typedUnder?: string;
}

const MAX_ALIASED_VALUES = 500_000;
const STANDARD_TAG = /^!(?:$|!(?:str|int|float|bool|null|map|seq|merge|binary|timestamp)$|<tag:yaml\.org,)/;

/** A value, with its place and the number of values in it. */
interface YamlNode {
  readonly value: unknown;
  readonly place: Place;
  readonly size: number;
}

/** Takes what `normalize` gives. */
export const readDocument = (text: string, options: ValueOptions): Document => new ValueReader(text, options).read();

/** Turns the parser's events into values. */
class ValueReader {
  readonly #text: string;
  readonly #options: ValueOptions;
  readonly #events: readonly Event[];
  readonly #findings: Finding[] = [];
  readonly #places = new Map<object, Map<PropertyKey, Place>>();
  readonly #anchors = new Map<string, YamlNode>();
  readonly #ignored = new Map<string, unknown>();
  readonly #ambiguities: Finding[] = [];
  #next = 0;
  /** The offset of the latest node that has one. An empty value has none. */
  #offset = 0;
  #aliasedValues = 0;

  constructor(text: string, options: ValueOptions) {
    this.#text = text;
    this.#options = options;
    this.#events = parseSyntax(text);
  }

  read(): Document {
    let root: unknown = null;
    while (this.#events[this.#next++]?.type === EVENT_ID.DOCUMENT) {
      const { value, place } = this.#node();
      this.#next++;
      if (root !== null && value !== null)
        throw new FatalFinding({
          ...place,
          problem: 'A second YAML document starts here',
          remedy: 'Remove the --- line.',
        });
      root ??= value;
    }
    return {
      title: 'The file',
      root,
      places: this.#places,
      findings: this.#findings,
      ambiguities: this.#ambiguities,
      ignored: this.#ignored,
    };
  }

  /** `prefix` is the start of its keys' paths. */
  #node(prefix = ''): YamlNode {
    const next = this.#events[this.#next++]!;
    if (next.type === EVENT_ID.ALIAS) return this.#alias(next.anchorStart, next.anchorEnd);
    const event = next as ScalarEvent | MappingEvent | SequenceEvent;
    this.#offset = Math.max(this.#offset, event.tagStart, 'start' in event ? event.start : event.valueStart);
    const tag = this.#text.slice(event.tagStart, event.tagEnd);
    if (tag && !STANDARD_TAG.test(tag))
      throw new FatalFinding({
        offset: event.tagStart,
        problem: 'A value that starts with ! is a YAML tag',
        remedy: QUOTE,
      });
    const node =
      event.type === EVENT_ID.SCALAR
        ? this.#scalar(event, tag, prefix)
        : event.type === EVENT_ID.MAPPING
          ? this.#mapping(prefix)
          : this.#list(prefix);
    if (event.anchorStart >= 0) this.#anchors.set(this.#text.slice(event.anchorStart, event.anchorEnd), node);
    return node;
  }

  #alias(start: number, end: number): YamlNode {
    this.#offset = start;
    const anchor = this.#anchors.get(this.#text.slice(start, end));
    if (!anchor) {
      this.#report(
        start,
        'A value that starts with * is a YAML alias',
        'Put it in quotes, or define its &anchor above.',
      );
      return { value: FAULTY, place: { offset: start }, size: 1 };
    }
    this.#aliasedValues += anchor.size;
    if (this.#aliasedValues <= MAX_ALIASED_VALUES) return { ...anchor, place: { ...anchor.place, offset: start } };
    const problem = `Aliases stand for more than ${MAX_ALIASED_VALUES.toLocaleString('en-US')} values`;
    throw new FatalFinding({ offset: start, problem, remedy: 'Use fewer aliases within anchors.' });
  }

  #scalar(event: ScalarEvent, tag: string, prefix: string): YamlNode {
    const offset = this.#offset;
    const typed = scalarText(this.#text, event);
    const { variables, typedUnder } = this.#options;
    if (variables && typed.includes('${')) {
      const value = expand(typed, variables, (problem, remedy) => this.#report(offset, problem, remedy)) ?? FAULTY;
      if (value !== FAULTY) this.#noteAmbiguity(value);
      return { value, place: { offset, template: typed }, size: 1 };
    }
    this.#noteAmbiguity(typed);
    const isText = tag ? !/(?:int|float|bool|null)>?$/.test(tag) : event.style !== SCALAR_STYLE.PLAIN;
    const value = isText ? typed : CORE_SCHEMA.resolveImplicitScalarTag(typed).value;
    if (typedUnder && !isText && prefix.includes(`.${typedUnder}.`)) {
      const { value: older } = YAML11_SCHEMA.resolveImplicitScalarTag(typed);
      if (typeof older === 'boolean' || Number.isFinite(older)) return { value: older, place: { offset }, size: 1 };
    }
    // An id of 007 or a digest that starts 12e4 must not become a number.
    return { value: value === null || String(value) === typed ? value : typed, place: { offset }, size: 1 };
  }

  #noteAmbiguity(value: string): void {
    const ambiguity = /^\d/.test(value) && ambiguityIn(value);
    if (ambiguity) this.#ambiguities.push({ offset: this.#offset, ...ambiguity });
  }

  #list(prefix: string): YamlNode {
    const place = { offset: this.#offset };
    const list: unknown[] = [];
    const places = new Map<PropertyKey, Place>();
    let size = 1;
    while (this.#hasMore()) {
      const item = this.#node(prefix);
      places.set(list.push(item.value) - 1, item.place);
      size += item.size;
    }
    this.#places.set(list, places);
    return { value: list, place, size };
  }

  #mapping(prefix: string): YamlNode {
    const place = { offset: this.#offset };
    const values = new Map<string, unknown>();
    const places = new Map<PropertyKey, Place>();
    const merged: unknown[] = [];
    let size = 1;
    while (this.#hasMore()) {
      const name = this.#key();
      const offset = this.#offset;
      const findingsBefore = this.#findings.length;
      const path = `${prefix}${name}`;
      const node = this.#node(`${path}.`);
      size += node.size;
      const isIgnored = this.#options.ignore?.includes(path);
      if (isIgnored) this.#ignored.set(path, node.value);
      if (name === undefined || isIgnored) this.#findings.length = findingsBefore;
      // Such a key would replace the method that every reader of a value relies on.
      else if (name === 'toString') this.#report(offset, 'toString cannot be a key', 'Remove it.');
      else if (name === '<<') merged.push(node.value);
      else if (values.has(name))
        this.#report(
          offset,
          `The key ${show(name)} is given twice`,
          'Keep one, or start a new list entry with a dash.',
        );
      else {
        values.set(name, node.value);
        places.set(name, { offset, template: node.place.template });
      }
    }
    for (const source of merged.flat()) {
      if (!isMapping(source))
        this.#report(place.offset, '<< has nothing to merge', 'Give it an alias of keys and values.');
      for (const [name, value] of isMapping(source) ? Object.entries(source) : []) {
        if (values.has(name)) continue;
        values.set(name, value);
        places.set(name, this.#places.get(source as object)!.get(name)!);
      }
    }
    const mapping = Object.fromEntries(values);
    this.#places.set(mapping, places);
    return { value: mapping, place, size };
  }

  #key(): string | undefined {
    const event = this.#events[this.#next]!;
    const { place } = this.#node();
    if (event.type === EVENT_ID.SCALAR) return scalarText(this.#text, event);
    const remedy = 'Write it as "key: value", and quote a value that starts with { or [.';
    this.#report(place.offset, 'A key is not plain text', remedy);
    return undefined;
  }

  /** Steps past the end of a list or a mapping, if that is next. */
  #hasMore(): boolean {
    if (this.#events[this.#next]!.type !== EVENT_ID.POP) return true;
    this.#next++;
    return false;
  }

  #report(offset: number, problem: string, remedy: string): void {
    this.#findings.push({ offset, problem, remedy });
  }
}
