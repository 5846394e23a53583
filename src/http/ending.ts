import type { ServerResponse } from 'node:http';
import { realTimers } from '../common/scheduler.js';
import type { Reservation } from '../engine/reservation.js';
import type { RuleCharge } from '../rules/demand.js';
import { hasBody } from './body.js';
import { whenClosed } from './closing.js';
import { readsCostHeader, settleFromHeaders } from './cost-headers.js';

/** A longer upload gives up its slot, or a few slow clients could hold them all. */
const MAX_UPLOAD_MS = 1000;

/** Has a middleware's reservation follow the application's response to its end. */
export function endWith(response: ServerResponse, reservation: Reservation<RuleCharge>): void {
  if (reservation.isTimed) timeToFirstByte(response, reservation);
  if (readsCostHeader(reservation)) {
    const settle = (status: number, given: unknown): void => {
      void settleFromHeaders(reservation, status, (name) => headerIn(given, name) ?? response.getHeader(name));
    };
    before(response, 'writeHead', (status, ...rest) => settle(status, rest.at(-1)));
    before(response, 'addTrailers', (trailers) => settle(response.statusCode, trailers));
  }
  whenClosed(response, () => reservation.end(statusOf(response)));
}

/** Undefined if the client left before the response began. */
export const statusOf = (response: ServerResponse): number | undefined =>
  response.headersSent ? response.statusCode : undefined;

/** Times the server from the request's last byte to the response's first, since the rest goes at the client's pace. */
export function timeToFirstByte(response: ServerResponse, reservation: Reservation<RuleCharge>): void {
  const { req: request } = response;
  const ignoreIfUploading = (): void => {
    if (hasBody(request) && !request.complete) reservation.stopTiming('unused');
  };
  if (hasBody(request) && !request.complete) {
    const cancelTimer = realTimers.after(MAX_UPLOAD_MS, ignoreIfUploading);
    request.once('end', () => reservation.restartTiming());
    response.prependOnceListener('close', () => {
      cancelTimer();
      ignoreIfUploading();
    });
  }
  before(response, 'writeHead', (status) => {
    if (status < 500) ignoreIfUploading();
    reservation.responseBegan(status);
  });
}

/** Node has no event for a head or for trailers, and sends all of them through these methods. */
function before<Method extends 'writeHead' | 'addTrailers'>(
  response: ServerResponse,
  method: Method,
  listener: (...args: Parameters<ServerResponse[Method]>) => void,
): void {
  const original = response[method];
  response[method] = function (this: ServerResponse, ...args: Parameters<ServerResponse[Method]>) {
    listener(...args);
    return Reflect.apply(original, this, args);
  } as ServerResponse[Method];
}

/** Those methods take an object, a list of pairs, or names and values in turn. */
function headerIn(given: unknown, name: string): unknown {
  const isFlat = Array.isArray(given) && !Array.isArray(given[0]);
  const list: unknown[] = isFlat ? given : (Array.isArray(given) ? given : Object.entries(given ?? {})).flat();
  const at = list.findIndex((each, i) => i % 2 === 0 && String(each).toLowerCase() === name);
  return at < 0 ? undefined : list[at + 1];
}
