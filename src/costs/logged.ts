import { isMapping } from '../common/arguments.js';
import { type Bill, CALL_ENDINGS } from './bill.js';
import { countIn, type Json, nameIn } from './formats/format.js';
import type { ModelCall } from './model-call.js';
import { UNSEEN_KINDS } from './prompt.js';
import { isWhole, PASS_COUNTS, type Pass, type TokenUsage } from './usage.js';

// Reads back what the access log holds of a model call. Anyone may have edited the file.

const MAX_LISTED = 1000;

const listIn = (value: Json): Json[] | undefined => (Array.isArray(value) ? value.slice(0, MAX_LISTED) : undefined);

const countsIn = (value: Json, names: readonly string[]): Record<string, number> =>
  Object.fromEntries(names.map((name) => [name, countIn(value?.[name])]).filter(([, count]) => count !== undefined));

/** Takes a line's `call`. */
export function loggedCall(call: Json): ModelCall | 'free' | undefined {
  if (call === 'free') return call;
  const { input, namedOutput, choices, searches } = countsIn(call, ['input', 'namedOutput', 'choices', 'searches']);
  if (input === undefined || namedOutput === undefined || choices === undefined) return undefined;
  return {
    endpoint: nameIn(call.endpoint),
    model: nameIn(call.model),
    fallbacks: listIn(call.fallbacks)?.filter(nameIn),
    advisors: listIn(call.advisors)?.filter(nameIn),
    deployment: nameIn(call.deployment),
    tier: nameIn(call.tier),
    speed: nameIn(call.speed),
    input,
    unseen: isMapping(call.unseen) ? countsIn(call.unseen, UNSEEN_KINDS) : undefined,
    caching: (['5m', '1h'] as const).find((ttl) => ttl === call.caching),
    searches,
    wantsAudio: call.wantsAudio === true,
    namedOutput,
    isBounded: call.isBounded === true,
    isBackground: call.isBackground === true,
    isStreamed: call.isStreamed === true,
    choices,
  };
}

const loggedPass = (pass: Json): Pass => ({
  input: undefined,
  output: undefined,
  ...countsIn(pass, PASS_COUNTS),
  model: nameIn(pass?.model),
});

const loggedUsage = (usage: Json): TokenUsage => ({
  ...loggedPass(usage),
  passes: listIn(usage.passes)?.map(loggedPass),
  tier: nameIn(usage.tier),
  speed: nameIn(usage.speed),
  searches: countIn(usage.searches),
});

/** Takes a whole line. One that has a usage and no `ending` was reported. */
export function loggedBill(line: Json): Bill | undefined {
  const usage = isMapping(line.usage) ? loggedUsage(line.usage) : undefined;
  const ending = CALL_ENDINGS.find((each) => each === (line.ending ?? 'reported'));
  if (!ending || (ending === 'reported' && !isWhole(usage))) return undefined;
  return { ending, usage, reasoning: countIn(line.reasoning), hasRunTool: line.hasRunTool === true };
}
