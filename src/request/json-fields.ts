import type { JsonField } from './facts.js';
import { plainName } from './parameters.js';

// Both give the values at a path such as `user.name`. A list on the way stands for each of its items.

const TOKEN = /["{}]|[\w.+-]+/g;
const COLON = /\s*:/y;

/** The top-level fields that are the one named, or may hold it. */
export function fieldsLeadingTo(fields: readonly JsonField[], field: string): JsonField[] {
  const wanted = `${plainName(field)}.`;
  return fields.filter(({ name }) => wanted.startsWith(`${plainName(name, wanted.length)}.`));
}

/** For valid JSON. It reads the text, since `JSON.parse` keeps the last of a repeated key and some servers the first. */
export function valuesInJson(bytes: Buffer, fields: readonly JsonField[], field: string): string[] {
  return fieldsLeadingTo(fields, field).flatMap(({ name, start, end }) =>
    valuesInText(bytes.toString('utf8', start, end), name, plainName(field)),
  );
}

/** `text` is the value of the top-level field `name`. */
function valuesInText(text: string, name: string, wanted: string): string[] {
  const maxDepth = wanted.split('.').length;
  const values: string[] = [];
  const keys = [plainName(name)];
  let isWanted = keys[0] === wanted;
  TOKEN.lastIndex = 0;
  for (let token = TOKEN.exec(text); token; token = TOKEN.exec(text)) {
    if (token[0] === '"') TOKEN.lastIndex = endOfString(text, token.index);
    COLON.lastIndex = TOKEN.lastIndex;
    if (token[0] === '{') keys.push('');
    else if (token[0] === '}') keys.pop();
    else if (keys.length > maxDepth) continue;
    else {
      const source = text.slice(token.index, TOKEN.lastIndex);
      if (!COLON.test(text)) {
        if (isWanted && source !== 'null') values.push(`${JSON.parse(source)}`);
        continue;
      }
      // Cut short, a long key still differs from the one wanted, and is not joined again for each item under it.
      keys[keys.length - 1] = plainName(JSON.parse(source), wanted.length + 1);
    }
    isWanted = keys.length <= maxDepth && keys.join('.') === wanted;
  }
  return values;
}

function endOfString(text: string, start: number): number {
  for (let end = text.indexOf('"', start + 1); ; end = text.indexOf('"', end + 1)) {
    let escapes = 0;
    while (text[end - 1 - escapes] === '\\') escapes++;
    if (escapes % 2 === 0) return end + 1;
  }
}

/** For what a framework has parsed. */
export function valuesInObject(root: unknown, field: string): string[] {
  const wanted = `${plainName(field)}.`;
  const values: string[] = [];
  const found: [path: string, value: unknown][] = [['', root]];
  for (const [path, value] of found) {
    if (!wanted.startsWith(path) || value === null || value === undefined || ArrayBuffer.isView(value)) continue;
    if (Array.isArray(value)) for (const item of value) found.push([path, item]);
    else if (typeof value === 'object')
      for (const [key, item] of Object.entries(value)) found.push([`${path}${plainName(key)}.`, item]);
    else if (path === wanted) values.push(String(value));
  }
  return values;
}
