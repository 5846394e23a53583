// It runs on the edge runtime.
import { NextResponse } from 'next/server';
import { rateLimit } from 'sluicegate/fetch';
import { storeOnMap } from './store.js';

const key = () => 'everyone';
const store = storeOnMap();
const broken = storeOnMap(() => Promise.reject(new Error('refused')));
const silent = storeOnMap(() => new Promise(() => {}));
const denying = { key, limits: '5/h', onStoreFailure: 'deny', onEvent() {} };
const counting = (name) => ({ name, store, key, limits: '2/h', countStatuses: 401, timeoutMs: 10_000 });

const handlers = {
  burst: rateLimit({ name: 'burst', store, key, limits: '5/h', timeoutMs: 10_000 })(() => {}),
  broken: rateLimit({ name: 'broken', store: broken, ...denying })(() => {}),
  silent: rateLimit({ name: 'silent', store: silent, ...denying })(() => {}),
  nothing: rateLimit(counting('nothing'))(() => {}),
  next: rateLimit(counting('next'))(() => NextResponse.next()),
  rewrite: rateLimit(counting('rewrite'))((request) => NextResponse.rewrite(new URL('/feedback', request.url))),
};

export const middleware = (request, event) => handlers[request.nextUrl.searchParams.get('case')](request, event);

export const config = { matcher: '/api/edge' };
