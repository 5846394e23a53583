import { type Estimate, GENEROUS_OUTPUT, generousInputOf } from './estimate.js';
import { type Metering, type ModelMetering, USUAL_OUTPUT } from './metering.js';
import type { ModelCall } from './model-call.js';
import { costOfUsage } from './pricing.js';
import type { Pass, TokenUsage } from './usage.js';

/** A charge whose cost the response will reveal. */
export interface MeteredCharge {
  readonly rule: { readonly metering?: Metering | undefined };
  /** What it has reserved. */
  readonly cost: number;
  readonly call?: ModelCall;
  readonly estimate?: Estimate;
}

/**
 * - `reported`: the provider gave its whole usage.
 * - `failed`: it failed, by a status or by an event, or was never reached.
 * - `cut`: its stream stopped before the end.
 * - `unreported`: it answered in full, with no usage.
 * - `abandoned`: it may be working still, on an answer that will not pass this way.
 */
export const CALL_ENDINGS = ['reported', 'failed', 'cut', 'unreported', 'abandoned'] as const;

/** How a model call ended. It is plain data, so that replay can charge it again under other rules. */
export interface Bill {
  readonly ending: (typeof CALL_ENDINGS)[number];
  /** Unless it was reported whole, what was reported or seen of it. */
  readonly usage?: TokenUsage | undefined;
  /** The tokens of hidden reasoning that the call had time for. */
  readonly reasoning?: number | undefined;
  /** For a stream that was cut: whether a hosted tool may have given the model more to read. */
  readonly hasRunTool?: boolean | undefined;
}

/** What a call comes to under a rule with `tokens` or `prices`. Call it once, since the client's guesses learn from it. */
export function settledCost(charge: MeteredCharge, bill: Bill): number {
  learn(charge, bill);
  const { rule, cost: reserved, call, estimate } = charge;
  const { ending, usage, reasoning = 0 } = bill;
  const costOf = (used: TokenUsage): number => costOfUsage(rule.metering as ModelMetering, used, call) ?? reserved;
  if (ending === 'reported') return costOf(usage!);
  const output = usage?.output ?? 0;
  // A model that wrote anything has read its input.
  if (ending === 'failed' && usage?.input === undefined && output === 0) return 0;
  const seen = costOf({ ...usage, input: usage?.input ?? call?.input, output });
  if (ending === 'abandoned' || (ending === 'unreported' && !estimate?.output)) return Math.max(seen, reserved);
  const hidden = ending === 'failed' ? 0 : reasoning;
  const usual = ending === 'unreported' ? Math.max(call!.namedOutput, USUAL_OUTPUT) * call!.choices : 0;
  const likely = { ...usage, ...likelyInput(charge, bill), output: Math.max(output + hidden, usual) };
  return Math.max(seen, Math.min(costOf(likely), reserved));
}

/** What was reported, or else guessed. A hosted tool reads after the first report, and only if it runs. */
function likelyInput({ call, estimate }: MeteredCharge, { ending, usage, hasRunTool }: Bill): Omit<Pass, 'output'> {
  if (!call || !estimate) return { input: usage?.input };
  const ofTools = Math.round(
    ((estimate.unseen?.tokens ?? 0) * (call.unseen?.tool ?? 0)) / (generousInputOf(call) || 1),
  );
  if (usage?.input !== undefined) return { input: usage.input + (hasRunTool ? ofTools : 0) };
  const { cacheWrite = 0, cacheWrite1h = 0, audioInput } = estimate.usage;
  const input = estimate.usage.input! - (hasRunTool || ending === 'unreported' ? 0 : ofTools);
  return { input, cacheWrite: Math.min(cacheWrite, input), cacheWrite1h: Math.min(cacheWrite1h, input), audioInput };
}

function learn({ call, estimate }: MeteredCharge, { ending, usage }: Bill): void {
  if (!call || !estimate || ending === 'failed') return;
  const { unseen, output } = estimate;
  // Input that was never reported counts as having filled its guess, or a client could keep that low by hanging up.
  if (usage?.input === undefined) unseen?.learn(Math.min(unseen.tokens, generousInputOf(call) / 2));
  else unseen?.learn(Math.max(0, usage.input - call.input));
  if (ending === 'abandoned') output?.learn(Math.min(output.tokens, GENEROUS_OUTPUT / 2));
  else output?.learn((usage?.output ?? 0) / call.choices);
}
