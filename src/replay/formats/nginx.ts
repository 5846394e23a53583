import { asBytes, encodedPath, withoutBackslashes } from './escapes.js';
import { durationOf, type Fields, type LineValues, type TextFormat, textOf } from './fields.js';

/** Reads values that are named after nginx's variables. */
export function nginxFields(values: LineValues): Fields {
  const { request_method: method, request_uri: target, uri } = values;
  const hasParts = method !== undefined && target !== undefined;
  // The realip module puts the client in $remote_addr.
  const peer = textOf(values.realip_remote_addr);
  return {
    end:
      values.msec ??
      values.time_iso8601 ??
      values.time_local ??
      values.time ??
      values.timestamp ??
      values['@timestamp'],
    hasFractions: values.msec !== undefined,
    durationMs: durationOf(values.request_time, 1000),
    address: peer ?? values.remote_addr,
    clientAddress: peer && peer !== values.remote_addr ? values.remote_addr : undefined,
    request: hasParts ? undefined : values.request,
    method,
    path: target ?? (typeof uri === 'string' ? encodedPath(uri) : undefined),
    query: values.args ?? values.query_string,
    host: textOf(values.http_host) ?? values.host ?? values.server_name,
    status: values.status,
    header: (name) => values[`http_${name.replaceAll('-', '_')}`],
  };
}

export const GIVEN_FORMAT = 'log_format';

const VARIABLE = /\$(?:\{(\w+)\}|(\w+))/g;
const DIRECTIVE = /^(?:log_format\s+\S+\s+)?(?:escape=\w+\s+)?((?:(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")\s*)+);?$/;
const PIECE = /(["'])((?:(?!\1)[^\\]|\\.)*)\1/g;

const ADDRESS = String.raw`unix:|[\da-fA-F.:]+`;
const HOST = String.raw`[^\s"/|]*`;
/** The variables whose end the text after them may not tell. */
const SHAPES = new Map([
  ['time_local', String.raw`\S+ [+-]\d{4}`],
  ['time_iso8601', String.raw`[\d-]+T[\d:]+[+-]\d\d:\d\d`],
  ['msec', String.raw`\d+\.\d+`],
  ['request_time', String.raw`\d+\.\d+`],
  ['remote_addr', ADDRESS],
  ['realip_remote_addr', ADDRESS],
  ['host', HOST],
  ['http_host', HOST],
  ['server_name', HOST],
  ['is_args', String.raw`\??`],
]);
/** These variables hold spaces, and a format need not quote them. */
const WITH_SPACES = ['request', 'remote_user', 'http_user_agent'];

/** The format that a `log_format` string describes. It may be the whole directive, as it stands in nginx.conf. */
export function nginxFormat(text: string): TextFormat {
  const template = templateIn(text.trim());
  const variables = [...template.matchAll(VARIABLE)];
  const names = variables.map(([, braced, bare]) => (braced ?? bare!).toLowerCase());
  checkVariables(names);
  let source = literal(template.slice(0, variables[0]!.index));
  for (const [i, { 0: variable, index }] of variables.entries()) {
    const name = names[i]!;
    const after = template.slice(index + variable.length, variables[i + 1]?.index);
    const isNamed = names.indexOf(name) === i && !/^\d/.test(name);
    source += `(${isNamed ? `?<${name}>` : '?:'}${shapeOf(name, after[0], names[i + 1])})${literal(after)}`;
  }
  const decode = (value: string): string => withoutBackslashes(asBytes(value));
  return { name: GIVEN_FORMAT, pattern: new RegExp(`^${source}$`), fields: nginxFields, decode };
}

function templateIn(text: string): string {
  const pieces = DIRECTIVE.exec(text)?.[1];
  // A format may itself be nothing but fields in double quotes.
  const isDirective = pieces !== undefined && text[0] !== '"';
  const template = isDirective ? [...pieces.matchAll(PIECE)].map((piece) => piece[2]).join('') : text;
  return template.replace(/\\(["'\\t])/g, (_, char) => (char === 't' ? '\t' : char)).trim();
}

function checkVariables(names: readonly string[]): void {
  if (names.length === 0) {
    throw new Error(
      "--format has no variable. Give nginx's log_format string, in single quotes so that the shell leaves each $ " +
        'alone. The formats that replay knows need no flag.',
    );
  }
  const { end, request, method, path } = nginxFields(Object.fromEntries(names.map((name) => [name, name])));
  if (!end) throw new Error('--format has no time. Replay needs $msec, $time_iso8601 or $time_local.');
  if (!request && !(method && path)) {
    throw new Error('--format has no request. Replay needs $request, or $request_method with $request_uri or $uri.');
  }
}

const literal = (text: string): string => text.replace(/[\\^$.*+?()[\]{}|-]/g, '\\$&');

/** A value ends at the first `delimiter` that is not escaped, so a line that does not fit fails quickly. */
function shapeOf(name: string, delimiter: string | undefined, next: string | undefined): string {
  const shape = SHAPES.get(name);
  if (shape) return shape;
  if (delimiter === undefined) {
    if (next === undefined) return '.*';
    if (next === 'is_args') return String.raw`[^?"\t]*`;
    throw new Error(`--format has nothing between $${name} and $${next}. Write one variable in place of the two.`);
  }
  if (delimiter !== ' ') return String.raw`(?:[^${literal(delimiter)}\\]|\\.)*`;
  // nginx separates the items of a list with ", " and " : ".
  return WITH_SPACES.includes(name) ? '.*?' : String.raw`\S*(?:(?:(?<=,)| :) \S+)*`;
}
