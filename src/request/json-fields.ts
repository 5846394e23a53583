import type { JsonField } from './facts.js';
import { CLOSE_OBJECT, COLON, closingQuote, endOfField, OPEN_OBJECT, QUOTE } from './json-bytes.js';
import { plainName } from './parameters.js';

// Both give the values at a path such as `user.name`. A list on the way stands for each of its items.

/** The bytes of a number, and of `true`, `false` and `null`. */
const IS_IN_WORD = Array.from({ length: 256 }, (_, byte) => /[\w.+-]/.test(String.fromCharCode(byte)));
const SPACE = 0x20;

/** A name as a step of a path. Cut short, a long one still differs from what is `wanted`. */
const stepOf = (name: string, wanted?: string): string => `${plainName(name, wanted?.length)}.`;

/** The top-level fields that are the one named, or may hold it. */
export function fieldsLeadingTo(fields: readonly JsonField[], field: string): JsonField[] {
  const wanted = stepOf(field);
  return fields.filter(({ name }) => wanted.startsWith(stepOf(name, wanted)));
}

/** For valid JSON. It reads the text, since `JSON.parse` keeps the last of a repeated key and some servers the first. */
export function valuesInJson(bytes: Buffer, fields: readonly JsonField[], field: string): string[] {
  const values: string[] = [];
  for (const each of fieldsLeadingTo(fields, field)) addValuesIn(bytes, each, stepOf(field), values);
  return values;
}

/** It steps over each field that leads elsewhere, such as a tool's arguments, and decodes none of it. */
function addValuesIn(bytes: Buffer, { name, start, end }: JsonField, wanted: string, values: string[]): void {
  /** The paths of the objects that are open. */
  const open: string[] = [];
  let path = stepOf(name);
  for (let at = start; at < end; ) {
    const first = at++;
    const byte = bytes[first]!;
    if (byte === OPEN_OBJECT) open.push(path);
    else if (byte === CLOSE_OBJECT) path = open.pop()!;
    else if (byte === QUOTE || IS_IN_WORD[byte]) {
      if (byte === QUOTE) at = closingQuote(bytes, at) + 1;
      else while (IS_IN_WORD[bytes[at]!]) at++;
      while (bytes[at]! <= SPACE) at++;
      const isName = bytes[at] === COLON;
      const token = isName || path === wanted ? JSON.parse(bytes.toString('utf8', first, at)) : null;
      if (isName) {
        path = open.at(-1) + stepOf(token, wanted);
        if (!wanted.startsWith(path)) at = endOfField(bytes, at + 1);
      } else if (token !== null) values.push(`${token}`);
    }
  }
}

/** Each rule asks for its fields, often twice, and a search may pass over megabytes. */
export function searchingOnce(search: (field: string) => string[]): (field: string) => string[] {
  const found = new Map<string, string[]>();
  return (field) => found.get(field) ?? found.set(field, search(field)).get(field)!;
}

/** For what a framework has parsed. */
export function valuesInObject(root: unknown, field: string): string[] {
  const wanted = stepOf(field);
  const values: string[] = [];
  const found: [path: string, value: unknown][] = [['', root]];
  for (const [path, value] of found) {
    if (!wanted.startsWith(path) || value === null || value === undefined || ArrayBuffer.isView(value)) continue;
    if (Array.isArray(value)) for (const item of value) found.push([path, item]);
    else if (typeof value === 'object')
      for (const [key, item] of Object.entries(value)) found.push([path + stepOf(key), item]);
    else if (path === wanted) values.push(String(value));
  }
  return values;
}
