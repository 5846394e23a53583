import { isAdaptive } from '../algorithms/adaptive/index.js';
import type { Meter } from '../algorithms/limit.js';
import { formatAmount, inCurrency, MILLION } from '../common/amounts.js';
import { withSeparators } from '../common/text.js';
import type { Price } from '../costs/metering.js';
import type { Match } from '../request/match.js';
import { upstreamGuard } from '../rules/callers.js';
import type { KeyPart, Override, Rule } from '../rules/rule.js';
import { type HeaderDialect, parseDialects, type RuleSettings } from '../rules/settings.js';
import { describeValues, spelledOut } from './describe.js';
import { termsOf } from './terms.js';

const oneLine = (text: string): string => text.replace(/\s+/g, ' ');
const plain = (text: string): string => oneLine(text).replace(/[\\`*_[\]<>|#&~]|^[-+=]/g, '\\$&');
const code = (text: string): string => `\`${oneLine(text).replaceAll('`', '%60')}\``;
const table = (rows: readonly (readonly string[])[]): string =>
  [rows[0]!, rows[0]!.map(() => '---'), ...rows.slice(1)].map((cells) => `| ${cells.join(' | ')} |`).join('\n');

function limitsOf(limits: readonly Meter[]): string {
  // Customers need a calendar's time zone, but not the name of an algorithm.
  const texts = limits.map((limit) =>
    limit.algorithm === 'calendar-quota' ? limit.describe() : limit.describe().replace(/ \(.*/, ''),
  );
  return plain(spelledOut(texts.join('; '))) || 'Unlimited';
}

function audienceOf({ tier, region }: Override): string {
  const tiers = tier ? `${tier.join(' or ')} tier` : 'Any tier';
  return plain(region ? `${tiers}, in ${region.join(' or ')}` : tiers);
}

function scopeOf(match: Match): string {
  const { method, path, host } = match;
  const values = describeValues(match, code).join(' and ');
  const requests = method ? `${method.map(code).join(' and ')} requests` : 'all requests';
  return `${requests}${path ? ` to ${path.map(code).join(' and ')}` : ''}${host ? ` on ${host.map(code).join(' and ')}` : ''}${values && ` with ${values}`}`;
}

const PLACES: Record<string, string> = { header: 'header', body: 'field', query: 'query parameter', cookie: 'cookie' };

function countingOf(by: readonly KeyPart[]): string {
  const each = by.flatMap((part) => {
    if ('name' in part)
      return PLACES[part.kind] ? `value of the ${code(part.name)} ${PLACES[part.kind]}` : code(part.name);
    return { client: 'account', ip: 'IP address', tool: 'tool', global: [] }[part.kind];
  });
  return each.length > 0 ? `counted for each ${each.join(' and ')}` : 'counted for all callers together';
}

/** The prices that most calls never meet. */
function extrasOf(
  { cacheWrite1h, above, tiers, audioInput, audioOutput, webSearch }: Price,
  shown: (price: number) => string,
): string {
  const extras = [
    `cache write for an hour: ${shown(cacheWrite1h)}`,
    above &&
      `over ${withSeparators(`${above.tokens}`)} tokens of input: ${shown(above.input)} and ${shown(above.output)}`,
    ...[...tiers].map(([name, factor]) => `${plain(name)}: × ${factor / MILLION}`),
    audioInput !== undefined && `audio input: ${shown(audioInput)}`,
    audioOutput !== undefined && `audio output: ${shown(audioOutput)}`,
    webSearch > 0 && `each search: ${shown(webSearch)}`,
  ];
  return extras.filter(Boolean).join('; ');
}

function pricesOf(prices: readonly Price[], currency: string | undefined): string {
  const shown = (price: number): string => inCurrency(formatAmount(price, 'money'), currency);
  const rows = prices.map((price) => [
    code(price.pattern.join('*')).replaceAll('|', '\\|'),
    ...[price.input, price.cachedInput, price.cacheWrite, price.output].map(shown),
    extrasOf(price, shown),
  ]);
  const legend = 'Prices are for a million tokens, by the first row that fits. Headers give money in millionths.';
  return `${legend}\n\n${table([['Model', 'Input', 'Cached input', 'Cache write', 'Output', 'Also'], ...rows])}`;
}

function sectionOf(rule: Rule, currency: string | undefined): string {
  const { name, description, match, by, limits, metering } = rule;
  // Terms agreed with one client are not for the others to read.
  const overrides = rule.overrides.filter(({ client }) => !client);
  const plans = overrides.map((override) => [audienceOf(override), inCurrency(limitsOf(override.limits), currency)]);
  // A header or a parameter that spares a request may be a secret.
  const exceptions = (rule.except ?? []).filter(({ header, query }) => !header && !query);
  const notes = [
    exceptions.length > 0 && `It leaves out ${exceptions.map(scopeOf).join(', and ')}.`,
    overrides.some(({ region }) => region) && 'The first row that fits you applies.',
    ...termsOf(rule).map(({ notice }) => notice && plain(notice)),
    limits.some(isAdaptive) && 'When the service is too busy, the answer is 503 with `Retry-After`.',
  ];
  return [
    `### ${plain(name)}`,
    description && plain(description),
    `Applies to ${scopeOf(match)}, ${countingOf(by)}.`,
    table([
      ['Who', 'Limits'],
      ...plans,
      [plans.length > 0 ? 'Everyone else' : 'Everyone', inCurrency(limitsOf(limits), currency)],
    ]),
    notes.filter(Boolean).join(' '),
    metering && !metering.actual && metering.prices && pricesOf(metering.prices, currency),
  ]
    .filter(Boolean)
    .join('\n\n');
}

const NAMED_POLICY = ['RateLimit-Policy', 'For each limit: its name, its quota `q`, and its window `w` in seconds.'];
const PLAIN_POLICY = ['RateLimit-Policy', 'For each limit: its quota, and its window `w` in seconds.'];
const HEADERS: Record<HeaderDialect, string[][]> = {
  'x-ratelimit': [
    ['X-RateLimit-Limit', 'The quota of the limit that you are closest to.'],
    ['X-RateLimit-Remaining', 'What is left of it.'],
    ['X-RateLimit-Reset', 'When all of it is available again, in seconds since 1970 (UTC).'],
  ],
  'draft-6': [
    ['RateLimit-Limit', 'The quota of the limit that you are closest to.'],
    ['RateLimit-Remaining', 'What is left of it.'],
    ['RateLimit-Reset', 'The seconds until it resets.'],
    PLAIN_POLICY,
  ],
  'draft-7': [
    ['RateLimit', 'The closest `limit`, what is `remaining`, and the seconds until its `reset`.'],
    PLAIN_POLICY,
  ],
  'draft-8': [
    ['RateLimit', 'For each limit: its name, what remains `r`, and the seconds `t` until it resets.'],
    NAMED_POLICY,
  ],
  'draft-12': [
    ['RateLimit', 'For each limit: its name, what is available `a`, and for how many seconds `w`.'],
    NAMED_POLICY,
  ],
};

const RETRY_EXAMPLE = `\`\`\`js
async function fetchWithRetry(url, options, triesLeft = 5) {
  const response = await fetch(url, options);
  const seconds = Number(response.headers.get('Retry-After'));
  const isWorthWaiting = [429, 503].includes(response.status) && seconds > 0 && seconds <= 60;
  if (!isWorthWaiting || triesLeft === 1) return response;
  await response.body?.cancel();
  // The random part keeps your own callers from all coming back at once.
  await new Promise((resolve) => setTimeout(resolve, (seconds + Math.random()) * 1000));
  return fetchWithRetry(url, options, triesLeft - 1);
}
\`\`\``;

function credentialsOf(config: RuleSettings): string | false {
  const { clients, ignored } = config;
  const isRejected = clients.unknown === 'reject' || upstreamGuard(config) !== undefined;
  const hasLookup = clients.lookup !== undefined || ignored.has('clients.lookup');
  const takesKeys = clients.keys.size > 0 || clients.keysFile !== undefined || hasLookup;
  const takesTokens = clients.jwt !== undefined || ignored.has('clients.jwt');
  const keyHeader = clients.apiKeyHeader === 'authorization' ? '' : `in the ${code(clients.apiKeyHeader)} header, or `;
  const credential = [takesKeys && 'key', takesTokens && 'token'].filter(Boolean).join(' or ');
  const sentences = [
    takesKeys && `Send your API key ${keyHeader}as \`Authorization: Bearer KEY\`.`,
    takesTokens && `${takesKeys ? 'Or send' : 'Send'} your access token as \`Authorization: Bearer TOKEN\`.`,
    `Without a valid ${credential}, you ${isRejected ? 'get `401 Unauthorized`' : 'are counted by IP address'}.`,
    hasLookup && 'Your account may have limits of its own, which replace those below.',
  ];
  return credential !== '' && sentences.filter(Boolean).join(' ');
}

/** The Markdown page for an API's customers. It leaves out shadow rules, single clients and the lists. */
export function customerPage(config: RuleSettings, title: string): string {
  const { rules, headers = parseDialects(), contact, errors } = config;
  const published = rules.filter(({ shadow }) => !shadow);
  const headerRows = [
    ...headers.flatMap((dialect) => HEADERS[dialect]),
    ['Retry-After', 'On a refusal, the seconds to wait. It is absent if waiting will not help.'],
  ];
  const paragraphs = [
    `# ${plain(title)}`,
    published.length > 0
      ? 'A request must fit every limit that applies to it. A refused request uses none of them.'
      : 'There are no limits at present.',
    credentialsOf(config),
    published.length > 0 && '## Limits',
    ...published.map((rule) => sectionOf(rule, config.currency)),
    '## Response headers',
    table([['Header', 'Meaning'], ...headerRows.map(([name, meaning]) => [code(name!), meaning!])]),
    '## When you are refused',
    'The status is `429 Too Many Requests`, or `503` if the fault is on our side. The body is ' +
      (errors === 'llm' ? 'JSON, and its `error.message`' : '`application/problem+json`, and its `detail`') +
      ' says what happened. Wait as long as `Retry-After` says, then try again:',
    RETRY_EXAMPLE,
    contact && `To ask for higher limits: ${/^https?:\/\/[^\s<>]+$/.test(contact) ? `<${contact}>` : plain(contact)}`,
  ];
  return `${paragraphs.filter(Boolean).join('\n\n')}\n`;
}
