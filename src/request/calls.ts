import { isMapping } from '../common/arguments.js';
import { fitsWildcard } from '../common/wildcard.js';
import type { JsonField, RequestBody } from './facts.js';
import { CLOSE_OBJECT } from './json-bytes.js';
import { searchingOnce, valuesInJson, valuesInObject } from './json-fields.js';

/** The most calls of one batch that are read. `callsIn` stops at one more. */
export const MAX_CALLS = 1000;

/** The calls that a body holds: itself, or each object in it if it is a JSON list, as a JSON-RPC batch is. */
export function callsIn(body: RequestBody): RequestBody[] {
  const { json, bytes, fields } = body;
  if (!Array.isArray(json)) return [body];
  const calls: RequestBody[] = [];
  if (bytes && fields) {
    // From the text, where a field that is repeated still has all its values.
    let start = 0;
    for (let i = 0; i < fields.length && calls.length <= MAX_CALLS; i++) {
      if (bytes[fields[i]!.end] !== CLOSE_OBJECT) continue;
      const own: JsonField[] = fields.slice(start, i + 1);
      calls.push({ json: undefined, values: searchingOnce((field) => valuesInJson(bytes, own, field)) });
      start = i + 1;
    }
  } else {
    for (const item of json.filter((each) => isMapping(each) || Array.isArray(each)).slice(0, MAX_CALLS + 1))
      calls.push({ json: item, values: searchingOnce((field) => valuesInObject(item, field)) });
  }
  return calls.length > 0 ? calls : [body];
}

export const TOOL_METHOD = 'tools/call';

/** The tool that an MCP message calls, or each that a server could take it for. Any other message has none. */
export function toolsOf(call: RequestBody): string[] {
  if (!call.values('method').includes(TOOL_METHOD)) return [];
  const names = call.values('params.name');
  return names.length > 0 ? names : [''];
}

/** In a pattern, `*` stands for any text. */
export function toolMatcher(patterns: readonly string[]): (name: string) => boolean {
  const split = patterns.map((pattern) => pattern.split('*'));
  return (name) => split.some((pieces) => fitsWildcard(pieces, name));
}
