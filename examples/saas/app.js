// A small API with paying customers. It counts nothing itself.
import { randomBytes, timingSafeEqual } from 'node:crypto';
import express from 'express';
import { Webhook } from 'standardwebhooks';

const PLANS = { free: { limit: 10 }, pro: { limit: 50, overage: 5 } };

const quotaOf = ({ plan, billingDay }) => ({
  algorithm: 'calendar-quota',
  name: 'calls',
  per: 'month',
  startDay: billingDay,
  ...PLANS[plan],
});

async function post(url, body) {
  const headers = { 'content-type': 'application/json' };
  const response = await fetch(url, { method: 'POST', headers, body: JSON.stringify(body) });
  if (!response.ok) throw new Error(`${url} answered ${response.status}: ${await response.text()}`);
  return response.json();
}

/** Middleware that puts a Standard Webhook's verified body in `request.event`. */
const signedWith = (secret) => [
  express.text({ type: 'application/json' }),
  (request, response, next) => {
    try {
      request.event = new Webhook(secret).verify(request.body, request.headers);
    } catch {
      return response.sendStatus(401);
    }
    next();
  },
];

/** `gateways` lists the `service` and `admin` URL of each Sluicegate. `sendEmail` stands in for a mailer. */
export function createApp({ gateways, lookupToken, hookSecret, paymentSecret, sendEmail }) {
  // These stand in for a database.
  const customersByKey = new Map();
  const customersById = new Map();
  const handledWebhooks = new Set();
  const app = express();
  let turn = 0;

  // What customers call, through a gateway.

  app.post('/signup', express.json(), (request, response) => {
    const id = `customer-${customersById.size + 1}`;
    const customer = { id, email: request.body?.email, plan: 'free', billingDay: new Date().getUTCDate() };
    const key = randomBytes(24).toString('hex');
    customersByKey.set(key, customer);
    customersById.set(id, customer);
    response.status(201).json({ ...customer, key });
  });

  app.use(['/v1', '/account'], (request, response, next) => {
    request.customer = customersByKey.get(request.get('x-api-key'));
    if (request.customer) next();
    else response.sendStatus(401);
  });

  app.get('/v1/forecast', (_, response) => response.json({ tomorrow: 'sunny' }));

  app.post('/account/upgrade', async ({ customer }, response) => {
    customer.plan = 'pro';
    // A gateway that misses this still hears of the new plan once its cached answer is a minute old.
    await Promise.allSettled(gateways.map(({ admin }) => post(`${admin}/api/client/forget`, { client: customer.id })));
    response.json(customer);
  });

  app.get('/account/usage', async ({ customer }, response) => {
    const call = { rule: 'monthly', key: customer.id, limits: quotaOf(customer) };
    response.json(await post(`${gateways[0].service}/v1/usage`, call));
  });

  // What a payment provider calls, sometimes twice. A failure gets 500, so that it calls again.

  app.post('/internal/payments', signedWith(paymentSecret), async ({ event }, response) => {
    // The payment's id names the grant, so there is no need to remember which payments have been handled.
    const grant = { client: event.customer, rule: 'monthly', units: event.credits, id: event.id };
    const { hasEffect } = await post(`${gateways[turn++ % gateways.length].admin}/api/client/grant`, grant);
    response.json({ credited: hasEffect });
  });

  // What Sluicegate calls.

  app.post('/internal/keys', express.json(), (request, response) => {
    const [given, expected] = [request.get('authorization') ?? '', `Bearer ${lookupToken}`].map((text) =>
      Buffer.from(text),
    );
    if (given.length !== expected.length || !timingSafeEqual(given, expected)) return response.sendStatus(401);
    const customer = customersByKey.get(request.body?.key);
    if (!customer) return response.sendStatus(404);
    response.json({ id: customer.id, tier: customer.plan, limits: { monthly: quotaOf(customer) } });
  });

  app.post('/internal/quota', signedWith(hookSecret), (request, response) => {
    const { event } = request;
    // A webhook whose answer was lost comes again.
    if (!handledWebhooks.has(request.get('webhook-id'))) {
      const { email } = customersById.get(event.key.replace('client:', ''));
      sendEmail(email, `You have used ${event.percent}% of your ${event.limit} calls.`);
      handledWebhooks.add(request.get('webhook-id'));
    }
    response.sendStatus(204);
  });

  return app;
}
