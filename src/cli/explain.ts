import { type Command, InvalidArgumentError } from 'commander';

type Pairs = [name: string, value: string][];

interface ExplainFlags {
  address: string;
  key?: string;
  client?: string;
  tier?: string;
  region?: string;
  host?: string;
  body?: string;
  header?: Pairs;
  attr?: Pairs;
}

export function register(program: Command): void {
  program
    .command('explain')
    .description('show which rules and limits a request would meet, and why')
    .argument('<file>', 'the rules file')
    .argument('<method>', 'such as GET', method)
    .argument('<path>', 'such as /api/search, or a full URL', target)
    .option('--address <address>', "the client's IP address", '203.0.113.1')
    .option('--key <key>', 'the API key or the token that it sends')
    .option('--client <id>', 'its client id, in place of a key')
    .option('--tier <tier>', 'its tier')
    .option('--region <region>', 'its region')
    .option('--host <host>', 'the host that it asks for')
    .option('-H, --header <name: value>', 'a header, as a trusted proxy would pass it on; may be repeated', pair)
    .option('--body <text>', 'its body: JSON, or a form such as username=ada')
    .option('--attr <name=value>', 'an attribute, as identify would give it; may be repeated', pair)
    .action(run);
}

function method(text: string): string {
  if (/^[a-z-]+$/i.test(text)) return text.toUpperCase();
  throw new InvalidArgumentError('The method comes before the path, as in: GET /api/search');
}

function target(text: string): string {
  if (/^(?:\/|https?:\/\/)/i.test(text)) return text;
  throw new InvalidArgumentError('Start it with a slash, or give a full URL.');
}

function pair(text: string, earlier: Pairs = []): Pairs {
  const [, name, value] = /^([^:=]+)[:=](.*)$/s.exec(text) ?? [];
  if (name === undefined) throw new InvalidArgumentError('Write a name and a value, as in "X-Tenant: acme" or org=42.');
  return [...earlier, [name.trim(), value!.trim()]];
}

async function run(file: string, method: string, target: string, flags: ExplainFlags): Promise<void> {
  const { LIVE_KEYS, readConfig, SERVER_KEYS, WEBHOOK_KEYS } = await import('../config/read.js');
  const { parseAddress } = await import('../request/address.js');
  const { explain } = await import('../reports/explain.js');
  const { ConfiguredSources } = await import('../config/sources.js');
  const { RuleSet } = await import('../rules/rule-set.js');
  const { MemoryBackend } = await import('../stores/memory/index.js');
  const { key, client: id, tier, region, header = [], attr = [] } = flags;
  const address = parseAddress(flags.address);
  if (address === undefined)
    throw new Error(`--address cannot be ${JSON.stringify(flags.address)}. Give an IP address.`);

  // Without a credential there is nothing to ask, so the secrets for asking are not needed.
  const mayAsk = key !== undefined || header.length > 0;
  const config = await readConfig(file, process.env, mayAsk ? [...SERVER_KEYS, ...WEBHOOK_KEYS] : LIVE_KEYS);
  const headers = new Map(header.map(([name, value]) => [name.toLowerCase(), value]));
  if (key !== undefined) headers.set(config.clients.apiKeyHeader, key);
  if (flags.body && !headers.has('content-type')) headers.set('content-type', 'application/x-www-form-urlencoded');
  const facts = {
    method,
    target,
    address,
    host: flags.host ?? headers.get('host'),
    viaTrustedProxy: true,
    header: (name: string) => headers.get(name),
    readBody: async () => ({ bytes: Buffer.from(flags.body ?? '') }),
  };
  const store = new MemoryBackend({});
  const sources = new ConfiguredSources(config, store, {
    onResult: (source, result, reason) => result === 'failed' && console.error(`${source} failed: ${reason}`),
  });
  const identity = { id, tier, region, attrs: Object.fromEntries(attr) };
  console.log(await explain(new RuleSet(config, store, { sources }), facts, identity));
}
