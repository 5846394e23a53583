// node examples/load-balancer/run.js [--keep]
import { once } from 'node:events';
import { send, startStack } from './stack.js';

const stack = await startStack();
try {
  console.log(`Sending 2,000 requests to ${stack.url}, 200 at a time, against a limit of 500.\n`);
  const results = await send(stack.url, 2000, 200);

  const byGateway = {};
  for (const { status, headers } of results) {
    byGateway[headers.get('x-gateway')] ??= {};
    const counts = byGateway[headers.get('x-gateway')];
    counts[status] = (counts[status] ?? 0) + 1;
  }
  console.table(byGateway);

  const refused = results.filter(({ status }) => status === 429);
  console.log(`Reached the API: ${stack.reached()}`);
  console.log(
    `Refused with 429: ${refused.length}, the last with Retry-After: ${refused.at(-1)?.headers.get('retry-after')}`,
  );

  if (process.argv.includes('--keep')) {
    console.log(`\nStill running. Try: curl -i ${stack.url}\nCtrl-C stops it.`);
    await Promise.race([once(process, 'SIGINT'), once(process, 'SIGTERM')]);
  }
} finally {
  await stack.stop();
}
