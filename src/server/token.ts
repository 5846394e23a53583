import { hash, timingSafeEqual } from 'node:crypto';
import { Problem } from '../request/problem.js';

/** For a proxy, which must leave `Authorization` as its client sent it. */
const TOKEN_HEADER = 'x-sluicegate-token';
export const TOKEN_HEADERS: readonly string[] = [TOKEN_HEADER, 'authorization'];

type HeaderReader = (name: string) => string | undefined;

export function hasToken(token: string, header: HeaderReader): boolean {
  const given = header(TOKEN_HEADER) ?? /^bearer +(.+)$/i.exec(header('authorization') ?? '')?.[1] ?? '';
  return timingSafeEqual(hash('sha256', given, 'buffer'), hash('sha256', token, 'buffer'));
}

/** Throws unless the call brings the token, or none is set. */
export function checkToken(token: string | false | undefined, header: HeaderReader): void {
  if (!token || hasToken(token, header)) return;
  throw new Problem(401, 'Send the value of service.token as "Authorization: Bearer TOKEN" or X-Sluicegate-Token.');
}
