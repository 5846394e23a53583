import { durationOf, type Fields, type LineValues, type LogFormat } from './fields.js';
import { nginxFields } from './nginx.js';

const NAMES = [
  ...['time', 'end', 'duration', 'durationMs', 'address', 'request', 'method', 'path', 'query', 'host', 'status'],
  ...['client', 'tier', 'region'],
];
const HEADER = /^header:[\w-]+$/i;

/** Each field's key in the log, as `--field` gave them. A header's field is `header:` and its name in lower case. */
export type FieldKeys = ReadonlyMap<string, string>;

/** Reads settings such as `address=client.ip`. */
export function parseFieldKeys(settings: readonly string[]): FieldKeys {
  const keys = new Map<string, string>();
  for (const setting of settings) {
    const [, given = '', key] = /^\s*([^=\s]+)\s*=\s*(\S.*)$/.exec(setting) ?? [];
    const name = HEADER.test(given) ? given.toLowerCase() : NAMES.find((name) => name === given);
    if (!name) {
      throw new Error(`--field is ${setting}. Write NAME=KEY, where NAME is ${NAMES.join(', ')} or header:NAME.`);
    }
    if (keys.has(name)) throw new Error(`--field names ${name} twice. Give it one key.`);
    keys.set(name, key!);
  }
  return keys;
}

/** A key with dots is taken whole if the log has it, and otherwise leads into nested objects. */
export function valueAt(values: LineValues, key: string): unknown {
  return (
    values[key] ?? key.split('.').reduce((inner: unknown, step) => (inner as LineValues | undefined)?.[step], values)
  );
}

/** Reads the named keys, and takes the other fields from where `fieldsOf` finds them. */
export function namedFormat(keys: FieldKeys, { name, fields: fieldsOf }: LogFormat = OWN_JSON): LogFormat {
  const has = (...names: string[]): boolean => names.some((name) => keys.has(name));
  const fields = (values: LineValues): Fields => {
    const named = (name: string): unknown => (keys.has(name) ? valueAt(values, keys.get(name)!) : undefined);
    const usual = fieldsOf(values);
    return {
      ...usual,
      ...(has('time', 'end') && { start: named('time'), end: named('end') }),
      ...(has('address') && { address: named('address'), clientAddress: undefined }),
      ...(has('client', 'tier', 'region') && {
        identity: { id: named('client'), tier: named('tier'), region: named('region') },
      }),
      durationMs: durationOf(named('durationMs'), 1) ?? durationOf(named('duration'), 1000) ?? usual.durationMs,
      request: has('path') ? undefined : (named('request') ?? usual.request),
      method: named('method') ?? usual.method,
      path: named('path') ?? usual.path,
      query: named('query') ?? usual.query,
      host: named('host') ?? usual.host,
      status: named('status') ?? usual.status,
      header: (name) => named(`header:${name}`) ?? usual.header?.(name),
    };
  };
  return { name, fields };
}

/** A key that is already called what its field is, or what nginx calls it, needs no naming. */
const OWN_JSON: LogFormat = {
  name: 'json',
  fields(values) {
    const nginx = nginxFields(values);
    const { address = nginx.address, method = nginx.method, path = nginx.path, query = nginx.query } = values;
    return { ...nginx, address, method, path, query };
  },
};
