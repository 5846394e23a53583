// An app that names no store. Each response says which worker gave it.
import { createServer } from 'node:http';
import { rateLimit } from 'sluicegate/node';
import { loadRules } from 'sluicegate/rules';

const limits = '50/d';
const made = {};
const MIDDLEWARE = {
  // Made on first use, so that workers make them in different orders.
  '/a': () => rateLimit({ limits }),
  '/b': () => rateLimit({ limits }),
  '/rules': () => rateLimit({ rules }),
  '/pid': () => (_request, _response, next) => next(),
};
const rules = await loadRules({ rules: [{ name: 'api', limits }] });

createServer((request, response) => {
  response.setHeader('x-worker', process.pid).setHeader('connection', 'close');
  made[request.url] ??= MIDDLEWARE[request.url]();
  made[request.url](request, response, () => response.end());
}).listen(Number(process.env.PORT) + Number(process.env.PORT_EACH ? process.env.NODE_APP_INSTANCE : 0), '127.0.0.1');
