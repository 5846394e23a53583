// Limits the requests to a language model and its tokens together: node examples/plans/tokens.js
// With REDIS_URL set, every copy of this program shares the counts.
import { consumeAll, createLimiter, memoryStore, slidingLog } from 'sluicegate';
import { redisStore } from 'sluicegate/redis';

const store = process.env.REDIS_URL ? redisStore({ url: process.env.REDIS_URL }) : memoryStore();
const requests = createLimiter({ name: 'requests', store, limits: slidingLog({ limit: 4, window: '1m' }) });
const tokens = createLimiter({ name: 'tokens', store, limits: slidingLog({ limit: 1000, window: '1m' }) });

/** Stands in for a model. It spends 100 tokens on each word of the prompt, and cannot answer an empty one. */
async function model(prompt, maxTokens) {
  if (prompt === '') throw new Error('the prompt is empty');
  return { tokensUsed: Math.min(maxTokens, 100 * prompt.split(' ').length) };
}

async function complete(user, prompt, maxTokens) {
  // The most that the call could use is reserved first, so parallel calls cannot overspend.
  const decision = await consumeAll([
    { limiter: requests, key: user },
    { limiter: tokens, key: user, cost: maxTokens },
  ]);
  if (!decision.allowed) return `refused for ${Math.ceil(decision.retryAfterMs / 1000)} s`;
  try {
    const { tokensUsed } = await model(prompt, maxTokens);
    await tokens.settle(decision, tokensUsed);
    return `used ${tokensUsed} tokens`;
  } catch (error) {
    await tokens.refund(decision);
    return `failed, as ${error.message}`;
  }
}

const calls = [
  ['name three rivers', 800],
  ['name three more', 800],
  ['name three more', 500],
  ['', 400],
  ['thanks', 200],
  ['goodbye', 100],
];
for (const [prompt, maxTokens] of calls) {
  const result = await complete('ada', prompt, maxTokens);
  const [requestsLeft, tokensLeft] = await Promise.all([requests.peek('ada'), tokens.peek('ada')]);
  console.log(
    `Up to ${maxTokens} tokens: ${result}. Left: ${requestsLeft.remaining} requests, ${tokensLeft.remaining} tokens.`,
  );
}
await store.close();
