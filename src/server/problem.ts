import { type ServerResponse, STATUS_CODES } from 'node:http';
import { PROBLEM_JSON, problemText } from '../http/problem.js';
import type { HeaderList } from '../http/types.js';

/** A listener's own error. The detail may be read by the public, so it names no upstream. */
export function sendProblem(
  response: ServerResponse,
  status: number,
  detail: string,
  headers: HeaderList = [],
  field?: string,
): void {
  const title = STATUS_CODES[status];
  const body = problemText(status, title, detail, field);
  const length = `${Buffer.byteLength(body)}`;
  const own = ['content-type', PROBLEM_JSON, 'content-length', length, 'cache-control', 'no-store'];
  if (status === 401) own.push('www-authenticate', 'Bearer');
  response.writeHead(status, title, [...headers, ...own]).end(body);
}
