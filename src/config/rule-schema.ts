import { z } from 'zod';
import type { Meter } from '../algorithms/limit.js';
import { perUnit } from '../common/amounts.js';
import { isMapping } from '../common/arguments.js';
import { suggest } from '../common/suggest.js';
import { STORE_FAILURE_POLICIES } from '../limiter/limiter.js';
import { checkedWeight } from '../limiter/wait-options.js';
import { MAX_BAN_AFTER, MAX_BLOCK_MS } from '../model/policy.js';
import { parsePathPattern } from '../request/patterns.js';
import type { KeyPart, Rule, Share } from '../rules/rule.js';
import { DEFAULT_MAX_DELAYED, DEFAULT_MAX_WAIT_MS, MAX_DELAYED, MAX_WAIT_MS, parseStatus } from '../rules/settings.js';
import { costSchema, flatCostOf, unitIn } from './cost-schema.js';
import {
  choice,
  duration,
  either,
  field,
  mappings,
  oneOfForms,
  oneOrMany,
  readHeaderName,
  readText,
  readTextWithColon,
  refuse,
  text,
  wholeNumber,
  yesOrNo,
} from './fields.js';
import { limitsIn, name } from './limit-schema.js';
import { exception, ruleMatch } from './match-schema.js';
import { notifySection } from './sections/notify.js';

const KEY_PARTS = [
  'client',
  'ip',
  'global',
  'tool',
  'header:NAME',
  'param:NAME',
  'attr:NAME',
  'body:NAME',
  'query:NAME',
  'cookie:NAME',
];
const MAX_BODY_BYTES = 128 * 1024 * 1024;

const keyPart = field({ type: ['string', 'object'], examples: KEY_PARTS }, (value): KeyPart => {
  const [, word = '', partName] = /^([^:]*)(?::(.*))?$/s.exec(readTextWithColon(value))!;
  const kind = word.trim().toLowerCase();
  if (partName === undefined && (kind === 'client' || kind === 'ip' || kind === 'global' || kind === 'tool'))
    return { kind };
  if (partName && kind === 'header') return { kind, name: readHeaderName(partName) };
  if (partName && (kind === 'param' || kind === 'attr') && /^ *[\w.-]+$/.test(partName))
    return { kind, name: partName.trim() };
  if (partName && (kind === 'body' || kind === 'query' || kind === 'cookie')) {
    if (/^ *[^\s,;=&#]+$/.test(partName)) return { kind, name: partName.trim() };
    refuse(`Write one name, as in ${kind}:user. List several in brackets: [ip, ${kind}:user].`);
  }
  return refuse(suggest(partName === undefined ? kind : `${kind}:NAME`, KEY_PARTS));
});

const label = field({ type: ['string', 'number'] }, (value) =>
  readText(value).includes(',') ? refuse('List several in brackets: [a, b].') : readText(value),
);

export const overrideIn = perUnit((unit) =>
  z
    .strictObject({
      tier: oneOrMany(label).optional(),
      region: oneOrMany(label).optional(),
      client: oneOrMany(text).optional().describe('Client ids.'),
      limits: either(
        (value) => String(value).toLowerCase() === 'unlimited',
        field({ const: 'unlimited' }, (): Meter[] => []),
        limitsIn(unit),
      ).describe("They replace all of the rule's limits."),
    })
    .refine(({ tier, region, client }) => tier ?? region ?? client, 'Say whom it is for, with tier, region or client.'),
);

const tier = label.transform((name) => name.toLowerCase());
const weight = field({ type: ['number', 'string'] }, (value) =>
  checkedWeight(typeof value === 'string' ? Number(value) : value),
);

const share = z
  .strictObject({
    by: oneOrMany(keyPart).optional().describe('Who gets a part each. Default: client.'),
    weights: z
      .record(z.string(), weight, 'Write tiers and their weights, as in { pro: 4 }.')
      .optional()
      .describe("How many parts a tier's clients get. Default: 1."),
    priority: oneOrMany(tier).optional().describe('Tiers that are served before all others, from the highest.'),
  })
  .transform(
    ({ by, weights = {}, priority = [] }): Share => ({
      by: by ?? [{ kind: 'client' }],
      weights: new Map(Object.entries(weights).map(([name, parts]) => [name.toLowerCase(), parts])),
      priority,
    }),
  );

const ban = z
  .strictObject({
    after: wholeNumber(1, MAX_BAN_AFTER).describe('So many refusals'),
    within: duration().describe('within this time'),
    for: duration(MAX_BLOCK_MS).describe('shut the client out for this long.'),
  })
  .transform(({ after, within, for: forMs }) => ({ after, withinMs: within, forMs }));

export const onStoreFailure = choice(STORE_FAILURE_POLICIES).describe(
  'What decides while the store cannot: this process, by its share, or one answer for everyone. Default: local, or deny with prices.',
);

const ruleKeys = z.strictObject({
  name: name.describe('It names the counts, so a renamed rule starts afresh.'),
  description: text.optional().describe('For the page that `sluicegate docs` writes.'),
  match: ruleMatch.default({}).describe('Default: every request.'),
  except: oneOrMany(exception).optional().describe('Spares the requests that fit. It has the shape of match.'),
  by: oneOrMany(keyPart)
    .optional()
    .describe('Whose count it is. Default: client, which is a known client or else the address.'),
  maxBodyBytes: wholeNumber(1, MAX_BODY_BYTES)
    .optional()
    .describe('The largest body that it reads. Default: 1 MiB, or 50 for tokens and prices.'),
  limits: limitsIn('requests').describe('All must have room.'),
  overrides: mappings(overrideIn('requests'))
    .default([])
    .describe('The first that fits the caller replaces the limits.'),
  cost: costSchema.optional().describe('The units that one request takes (default 1), or how its response tells.'),
  action: choice(['reject', 'stale', 'delay', 'flag'])
    .optional()
    .describe('What happens at the limit. Default: reject.'),
  maxWait: duration(MAX_WAIT_MS).optional().describe('The longest that delay holds a request. Default: 10s.'),
  maxQueue: wholeNumber(1, MAX_DELAYED)
    .optional()
    .describe('The most requests that delay holds for one key. Default: 100.'),
  share: share.optional().describe('Serves the requests that delay holds fairly, and not in order of arrival.'),
  shadow: yesOrNo.optional().describe('Count and report, but never refuse.'),
  message: text.optional().describe('Goes in the refusal.'),
  countStatuses: oneOrMany(field({ type: ['integer', 'string'] }, parseStatus))
    .optional()
    .describe('Only these responses count, such as 401 or 4xx.'),
  ban: ban.optional().describe('Shuts out a client that keeps being refused.'),
  notify: notifySection.optional().describe('Posts a signed webhook when a client reaches a percentage of a quota.'),
  lease: wholeNumber().optional().describe('The most units that a process may charge ahead for a key. Default: 0.'),
  onStoreFailure: onStoreFailure.optional(),
});

const namesTools = ({ match, by }: z.output<typeof ruleKeys>): boolean =>
  match.tool !== undefined || (by ?? []).some(({ kind }) => kind === 'tool');

/** Keys that are each valid, but would together do something other than what they say. */
function checkTogether(rule: z.output<typeof ruleKeys>, context: z.RefinementCtx): void {
  const report = (message: string, ...path: PropertyKey[]): void => context.addIssue({ code: 'custom', message, path });
  for (const key of ['maxWait', 'maxQueue', 'share'] as const) {
    if (rule[key] !== undefined && rule.action !== 'delay') report('Add action: delay, or remove it.', key);
  }
  if (!namesTools(rule) && rule.except?.some(({ tool }) => tool)) report('Add tool: "*" to match.', 'except');
  const params = (rule.match.path ?? []).flatMap(parsePathPattern).map((step) => step.kind === 'one' && step.name);
  const checkParams = (by: readonly KeyPart[] = [], ...path: string[]): void => {
    for (const [i, part] of by.entries()) {
      if (part.kind === 'param' && !params.includes(part.name))
        report(`Put :${part.name} in the rule's path.`, ...path, i);
    }
  };
  checkParams(rule.by, 'by');
  checkParams(rule.share?.by, 'share', 'by');
  // What a call to a language model reserves depends on the call.
  const cost = typeof rule.cost === 'object' ? (rule.cost.actual ? rule.cost.reserve : 1) : (rule.cost ?? 1);
  const tooSmall = [rule, ...rule.overrides]
    .flatMap(({ limits }) => limits)
    .find((limit) => limit.allowance > 0 && limit.unitsFor(cost) > limit.allowance);
  if (tooSmall) report(`It can never fit a limit of ${tooSmall.quota}. Lower it, or raise the limit.`, 'cost');
}

function ruleOf(keys: z.output<typeof ruleKeys>, context: z.RefinementCtx): Rule {
  checkTogether(keys, context);
  const {
    by,
    cost = 1,
    action = 'reject',
    shadow = false,
    lease = 0,
    maxWait,
    maxQueue,
    countStatuses,
    ...rest
  } = keys;
  return {
    ...rest,
    by: by ?? [{ kind: 'client' }],
    ...(typeof cost === 'number' ? { cost } : { cost: flatCostOf(cost), metering: cost }),
    ...(namesTools(keys) && { isForTools: true }),
    action,
    shadow,
    lease,
    maxWaitMs: maxWait ?? DEFAULT_MAX_WAIT_MS,
    maxQueue: maxQueue ?? DEFAULT_MAX_DELAYED,
    countStatuses: countStatuses && new Set(countStatuses.flat()),
  };
}

const ruleIn = perUnit((unit) =>
  (unit === 'requests'
    ? ruleKeys
    : ruleKeys.extend({ limits: limitsIn(unit), overrides: mappings(overrideIn(unit)).default([]) })
  ).transform(ruleOf),
);

export const ruleSchema: z.ZodType<Rule> = oneOfForms([ruleIn('requests')], (rule) =>
  ruleIn(unitIn(isMapping(rule) && rule.cost)),
);
