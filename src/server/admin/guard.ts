import type { IncomingMessage } from 'node:http';
import { isLoopback } from '../../config/sections/admin.js';
import { Problem } from '../../request/problem.js';
import { isFromAnotherPage } from '../pages.js';
import { hasToken } from '../token.js';

const CONTENT_SECURITY_POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
].join('; ');

/** No other page may frame or embed an admin response, and the dashboard loads nothing from elsewhere. */
export const PROTECTIVE_HEADERS: Readonly<Record<string, string>> = {
  'content-security-policy': CONTENT_SECURITY_POLICY,
  'x-frame-options': 'DENY',
  'x-content-type-options': 'nosniff',
  'cross-origin-resource-policy': 'same-origin',
  'referrer-policy': 'same-origin',
  'cache-control': 'no-store',
};

/** Throws unless the call comes from an operator: from a program, or from the dashboard itself. */
export function checkCaller(request: IncomingMessage, token: string | undefined): void {
  if (isFromAnotherPage(request)) throw new Problem(403, 'The admin API takes no calls from other web pages.');
  if (token === undefined) checkHost(request.headers.host);
  else if (!hasToken(token, (name) => request.headers[name] as string | undefined)) {
    throw new Problem(401, 'Send the value of admin.token as "Authorization: Bearer TOKEN".');
  }
  // A form cannot send this type, and a script must first ask a permission that we never give.
  if (request.method === 'POST' && !/^application\/json\s*(?:;|$)/i.test(request.headers['content-type'] ?? '')) {
    throw new Problem(415, 'Send the body with "Content-Type: application/json".');
  }
}

// A page whose own name was pointed at 127.0.0.1 passes for the same origin (DNS rebinding). Its Host gives it away.
function checkHost(host = ''): void {
  if (isLoopback(host.replace(/:\d+$/, '').replace(/^\[(.*)\]$/, '$1'))) return;
  throw new Problem(403, 'Open this as localhost or 127.0.0.1. To use another host name, set admin.token.');
}
