import { type ServerResponse, STATUS_CODES } from 'node:http';
import { PROBLEM_JSON } from '../../http/refusal.js';
import type { HeaderList } from '../../http/types.js';

/** Answers for the gateway itself. The detail is for the public, so it names no upstream. */
export function sendProblem(response: ServerResponse, status: number, detail: string, headers: HeaderList = []): void {
  const title = STATUS_CODES[status];
  const body = JSON.stringify({ type: 'about:blank', title, status, detail });
  const own = ['content-type', PROBLEM_JSON, 'content-length', `${body.length}`, 'cache-control', 'no-store'];
  response.writeHead(status, title, [...headers, ...own]).end(body);
}
