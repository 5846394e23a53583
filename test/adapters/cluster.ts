// Sets up middleware twice in a primary, and twice in its one worker.
import cluster from 'node:cluster';
import { rateLimit } from '../../src/adapters/node.js';
import { createLimiter } from '../../src/index.js';

for (const limits of ['1/s', '5/min']) rateLimit({ limiter: createLimiter({ limits }) });
if (cluster.isPrimary) cluster.fork();
else cluster.worker!.disconnect();
