import type { IncomingMessage } from 'node:http';
import { Problem } from '../../request/problem.js';

const HOST = /^(?:[\w.~-]*|\[[\da-f:.]+\])(?::\d*)?$/i;
const ABSOLUTE_FORM = /^https?:\/\/([^/?#]+)\/?(.*)$/i;

/**
 * Finds what could make the rules and the upstream read a request differently. A target that is a whole URL is
 * turned into a path and a `Host`, as a proxy must (RFC 9112, section 3.2.2).
 */
export function screen(request: IncomingMessage): Problem | undefined {
  const { headers } = request;
  if (request.url![0] !== '/') {
    const [, host, rest] = ABSOLUTE_FORM.exec(request.url!) ?? [];
    if (host === undefined) return new Problem(400, 'The request target must be a path, or an http or https URL.');
    request.url = `/${rest}`;
    headers.host = host;
  }
  if (headers.host !== undefined && !HOST.test(headers.host))
    return new Problem(400, 'The request must name one valid host.');
  const coding = headers['transfer-encoding'];
  if (coding !== undefined && coding.toLowerCase() !== 'chunked')
    return new Problem(501, 'Only the chunked transfer coding is supported.');
  return undefined;
}
