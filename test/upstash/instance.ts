// A serverless function with every default. It says of five calls whether each was allowed, and by the fallback.
import { createLimiter } from '../../src/index.js';
import { upstashStore } from '../../src/stores/upstash/index.js';

export default {
  async fetch(_request, access) {
    globalThis.limiter ??= createLimiter({ name: 'cold', limits: '100/d', store: upstashStore(access) });
    const decisions = [];
    while (decisions.length < 5) decisions.push(await globalThis.limiter.consume('ann'));
    return Response.json(decisions.map(({ allowed, source }) => `${allowed} ${source === 'fallback'}`));
  },
};
