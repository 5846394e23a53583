export const PRICED = `
  - { name: tokens, cost: { tokens: total }, limits: 10000000/h }
  - name: budget
    cost:
      prices:
        "small-*": { input: 0.15, output: 0.6 }
        "large-*":
          input: 3
          cachedInput: 0.3
          cacheWrite: 3.75
          output: 15
          above: { tokens: 200000, input: 6, output: 22.5 }
          tiers: { priority: 2, flex: 0.5, fast: 6 }
          audioInput: 32
          audioOutput: 64
          webSearch: 0.01
        "huge-*": { input: 15, output: 75 }
    limits: { algorithm: calendar-quota, limit: 50, per: month }`;

const chat = (input, output, more = {}) => ({ prompt_tokens: input, completion_tokens: output, ...more });
const pass = (input, output, more = {}) => ({ input_tokens: input, output_tokens: output, ...more });
const turn = (input, output) => pass(input, output, { type: 'message' });
const row = (name, usage, tokens, budget, more = {}) => [
  name,
  { model: 'large-1', usage, ...more },
  { tokens, budget },
];

/** What an answer says, and what it is charged under `PRICED`, in tokens and in millionths. */
export const BILLED = [
  row(
    'a compaction',
    pass(3000, 200, { iterations: [pass(90_000, 2000, { type: 'compaction' }), turn(3000, 200)] }),
    95_200,
    312_000,
  ),
  row(
    "an advisor, at its own model's price",
    pass(3000, 200, {
      iterations: [turn(1000, 150), pass(2000, 100, { type: 'advisor_message', model: 'huge-1' }), turn(2000, 50)],
    }),
    5300,
    12_000 + 37_500,
  ),
  row(
    'a fallback, without the pass that was declined',
    pass(100, 10, { iterations: [turn(100, 3), pass(100, 10, { type: 'fallback_message', model: 'huge-1' })] }),
    110,
    2250,
  ),
  row(
    'two turns that are each below the long price',
    pass(300_000, 0, { iterations: [turn(150_000, 0), turn(150_000, 0)] }),
    300_000,
    900_000,
  ),
  row('reasoning that is only in the total', chat(40, 12, { total_tokens: 952 }), 952, 13_800),
  row('the priority tier', chat(1000, 100), 1100, 9000, { service_tier: 'priority' }),
  row('the flex tier', pass(1000, 100, { input_tokens_details: {} }), 1100, 2250, { service_tier: 'flex' }),
  row('the fast speed', pass(1000, 100, { speed: 'fast', service_tier: 'standard' }), 1100, 27_000),
  row('input at the edge of the long price', chat(200_000, 100), 200_100, 601_500),
  row('300,000 tokens of input', chat(300_000, 100), 300_100, 1_802_250),
  row('long input from the cache', pass(0, 0, { cache_read_input_tokens: 300_000 }), 300_000, 180_000),
  row(
    'a one-hour cache write',
    pass(0, 0, {
      cache_creation_input_tokens: 3000,
      cache_creation: { ephemeral_5m_input_tokens: 1000, ephemeral_1h_input_tokens: 2000 },
    }),
    3000,
    3750 + 12_000,
  ),
  row(
    'audio',
    chat(100, 50, { prompt_tokens_details: { audio_tokens: 60 }, completion_tokens_details: { audio_tokens: 40 } }),
    150,
    120 + 1920 + 150 + 2560,
  ),
  row('two searches', pass(100, 0, { server_tool_use: { web_search_requests: 2 } }), 100, 20_300),
  row("Mistral's cache", chat(100, 0, { num_cached_tokens: 90 }), 100, 57),
  row("DeepSeek's cache", chat(100, 0, { prompt_cache_hit_tokens: 90 }), 100, 57),
];
