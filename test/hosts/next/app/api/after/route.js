import { after } from 'next/server';
import { rateLimit } from 'sluicegate/fetch';
import { storeOnMap } from '../../../store.js';

const store = storeOnMap();
const limited = rateLimit({
  name: 'login',
  store,
  key: () => 'ann',
  limits: '1/h',
  countStatuses: 401,
  waitUntil: after,
});

/** Tells how many writes had reached the store when the response was ready. */
export async function GET(request) {
  await limited(() => new Response('ok'))(request);
  return Response.json(store.writes());
}

export const POST = () => Response.json(store.writes());
