import { isMapping, listOf } from '../common/arguments.js';
import type { UpstreamScope } from '../rules/settings.js';
import { type CheckedDocument, checkDocument } from './check.js';
import type { Config } from './config.js';
import { match } from './fields.js';
import { checkedFileSchema, crossCheck, type FileSettings } from './file-schema.js';
import { pathFrom, readFileBytes, readPublicKey } from './files.js';
import { readObject } from './object.js';
import { DELIVERY_KEYS } from './sections/notify.js';
import type { Variables } from './variables.js';
import { readYaml } from './yaml/index.js';

/** The keys that only a running server needs. Whoever ignores them needs none of their secrets. */
export const LISTENER_KEYS = ['gateway', 'service', 'admin'] as const;
export const SERVER_KEYS: readonly string[] = ['store', ...LISTENER_KEYS];
export const WEBHOOK_KEYS: readonly string[] = DELIVERY_KEYS.map((key) => `rules.notify.${key}`);
/** `SERVER_KEYS`, and the keys that call other servers. */
export const LIVE_KEYS: readonly string[] = [...SERVER_KEYS, ...WEBHOOK_KEYS, 'clients.lookup', 'clients.jwt'];

/** Stands for the file's name where the rules came as an object. It has no folder, so paths start from the working one. */
const NO_FILE = 'loadRules';

/** Who may pass depends on the upstreams, so they are read even from a `gateway` whose secrets are not set. */
function upstreamsIn(gateway: unknown): UpstreamScope[] {
  return listOf<unknown>(isMapping(gateway) ? gateway.upstream : []).map((entry) => {
    const { match: written, headers } = isMapping(entry) ? entry : ({} as Record<string, unknown>);
    const names = isMapping(headers) ? Object.keys(headers) : undefined;
    return {
      match: match.safeParse(written).data ?? {},
      headers: names && Object.fromEntries(names.map((name) => [name.toLowerCase(), ''])),
    };
  });
}

const configOf = ({ data, warnings, ignored }: CheckedDocument<FileSettings>, file: string): Config => ({
  ...data,
  warnings,
  ignored: new Set(ignored.keys()),
  ...(ignored.has('gateway') && { ignoredUpstreams: upstreamsIn(ignored.get('gateway')) }),
  file,
});

export const checkRules = (
  text: string,
  file: string,
  env: Variables = process.env,
  ignore: readonly string[] = [],
): CheckedDocument<FileSettings> =>
  readYaml(text, file, checkedFileSchema, { variables: env, ignore, crossCheck: (root) => crossCheck(root, ignore) });

/** Throws a `RulesError` with every mistake. The keys in `ignore` are read as if they were absent. */
export const parseConfig = (text: string, file: string, env?: Variables, ignore?: readonly string[]): Config =>
  configOf(checkRules(text, file, env, ignore), file);

function parseObject(object: object, env: Variables, ignore: readonly string[]): Config {
  const checked = checkDocument(
    readObject(object, env, ignore),
    checkedFileSchema,
    { crossCheck: (root) => crossCheck(root, ignore) },
    (findings) =>
      findings
        .toSorted((a, b) => a.offset - b.offset)
        .map(({ problem, remedy }) => ({ file: NO_FILE, line: undefined, problem, remedy })),
  );
  return configOf(checked, NO_FILE);
}

/** As `parseConfig`, from a file's path or an object in its shape, and with the files that `clients` names. */
export async function readConfig(
  source: string | object,
  env: Variables = process.env,
  ignore: readonly string[] = [],
): Promise<Config> {
  if (typeof source !== 'string') return withNamedFiles(parseObject(source, env, ignore));
  return withNamedFiles(parseConfig(String(await readFileBytes(source)), source, env, ignore));
}

/** Reads into `config` the public key and the API keys from the files that it names. */
export async function withNamedFiles(config: Config, beforeRead?: (path: string) => Promise<void>): Promise<Config> {
  const { keys, keysFile, jwt } = config.clients;
  const locate = async (name: string): Promise<string> => {
    await beforeRead?.(pathFrom(config.file, name));
    return pathFrom(config.file, name);
  };
  if (jwt?.publicKeyFile) jwt.publicKey = await readPublicKey(await locate(jwt.publicKeyFile));
  if (keysFile) await (await import('./keys-file.js')).readKeysFile(await locate(keysFile), keys);
  return config;
}
