import type { IncomingMessage } from 'node:http';

// Browsers send Sec-Fetch-Site only to HTTPS and loopback. It goes first, since a proxy may have rewritten Host.
export function isFromAnotherPage({ headers: { origin, host, 'sec-fetch-site': site } }: IncomingMessage): boolean {
  if (site !== undefined) return site !== 'same-origin' && site !== 'none';
  return origin !== undefined && origin !== `http://${host}` && origin !== `https://${host}`;
}
