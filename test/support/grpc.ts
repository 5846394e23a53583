// A gRPC client made of node:http2 and field numbers, so that it shares nothing with the server.
import { once } from 'node:events';
import { connect } from 'node:http2';

export const SHOULD_RATE_LIMIT = '/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit';

function varint(value: number | bigint): Buffer {
  const bytes = [];
  let rest = BigInt(value);
  for (; rest > 127n; rest >>= 7n) bytes.push(Number(rest & 127n) | 128);
  return Buffer.from([...bytes, Number(rest)]);
}

/** One field: a number is a varint, text is itself, and a list is a message of those fields. */
export function field(number: number, value?: number | bigint | string | Buffer[]): Buffer {
  if (value === undefined) return Buffer.alloc(0);
  if (typeof value === 'number' || typeof value === 'bigint') return Buffer.concat([varint(number * 8), varint(value)]);
  const bytes = typeof value === 'string' ? Buffer.from(value) : Buffer.concat(value);
  return Buffer.concat([varint(number * 8 + 2), varint(bytes.length), bytes]);
}

/** Each field's values, by number. */
export function fieldsOf(bytes: Buffer = Buffer.alloc(0)) {
  const fields = {};
  let at = 0;
  const readVarint = () => {
    let value = 0;
    for (let scale = 1, more = true; more; scale *= 128) {
      more = bytes[at] > 127;
      value += (bytes[at++] & 127) * scale;
    }
    return value;
  };
  while (at < bytes.length) {
    const [tag, value] = [readVarint(), readVarint()];
    const hasLength = tag % 8 === 2;
    fields[tag >> 3] = [...(fields[tag >> 3] ?? []), hasLength ? bytes.subarray(at, at + value) : value];
    if (hasLength) at += value;
  }
  return fields;
}

export function frame(fields: Buffer[]) {
  const message = Buffer.concat([Buffer.alloc(5), ...fields]);
  message.writeUInt32BE(message.length - 5, 1);
  return message;
}

/** Entries are written `key=value,key=value`, or as pairs. */
export function descriptor(entries, { hits = undefined, limit = undefined, isNegative = false } = {}) {
  const pairs = typeof entries === 'string' ? entries.split(',').map((entry) => entry.split('=')) : entries;
  return [
    ...pairs.map(([key, value]) => field(1, [field(1, key), field(2, value)])),
    field(2, limit && [field(1, limit[0]), field(2, limit[1])]),
    field(3, hits === undefined ? undefined : [field(1, hits)]),
    field(4, isNegative ? 1 : undefined),
  ];
}

export function rateLimitRequest(domain, descriptors, hits?) {
  const messages = descriptors.map((given) => (typeof given === 'string' ? descriptor(given) : given));
  return [field(1, domain), ...messages.map((message) => field(2, message)), field(3, hits)];
}

const CODES = ['UNKNOWN', 'OK', 'OVER_LIMIT'];
const UNITS = ['unknown', 'second', 'minute', 'hour', 'day', 'month', 'year', 'week'];

function statusOf(bytes) {
  const fields = fieldsOf(bytes);
  const limit = fields[2] && fieldsOf(fields[2][0]);
  return {
    code: CODES[fields[1][0]],
    limit: limit && `${limit[1]?.[0] ?? 0}/${UNITS[limit[2][0]]}`,
    name: limit?.[3]?.toString(),
    remaining: fields[3]?.[0] ?? 0,
    reset: fields[4] && (fieldsOf(fields[4][0])[1]?.[0] ?? 0),
  };
}

/** Gives the reply's fields, or rejects with gRPC's `code` and message. */
export async function replyTo(stream) {
  const [chunks, ending] = [[], {}];
  const keep = (received) => Object.assign(ending, received);
  stream.on('response', keep).on('trailers', keep);
  await once(
    stream.on('data', (chunk) => chunks.push(chunk)),
    'end',
  );
  const code = Number(ending['grpc-status']);
  if (code === 0) return fieldsOf(Buffer.concat(chunks).subarray(5));
  throw Object.assign(new Error(decodeURIComponent(ending['grpc-message'])), { code });
}

export function grpcClient(url: string) {
  const session = connect(url).on('error', () => {});
  const begin = (path, headers = {}) =>
    session.request({
      ':method': 'POST',
      ':path': path,
      'content-type': 'application/grpc',
      te: 'trailers',
      ...headers,
    });
  const open = (path, fields, headers = {}) => begin(path, headers).end(frame(fields));
  const call = (path, fields, headers = {}) => replyTo(open(path, fields, headers));

  async function shouldRateLimit(domain, descriptors, hits?, headers = {}) {
    const reply = await call(SHOULD_RATE_LIMIT, rateLimitRequest(domain, descriptors, hits), headers);
    const added = (reply[3] ?? []).map((header) => Object.values(fieldsOf(header)).map(String));
    return { code: CODES[reply[1][0]], statuses: reply[2].map(statusOf), headers: Object.fromEntries(added) };
  }

  return { session, begin, open, call, shouldRateLimit, close: () => session.destroy() };
}
