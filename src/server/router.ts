import type { IncomingMessage, RequestListener, ServerResponse } from 'node:http';
import type { Logger } from 'pino';
import { ArgumentError } from '../common/arguments.js';
import type { MaybePromise } from '../common/promises.js';
import { asProblemJson } from '../http/dialects.js';
import { sendRefusal } from '../http/node.js';
import { StoreError } from '../model/outcome.js';
import { Problem } from '../request/problem.js';

export interface Reply {
  readonly status?: number;
  readonly type: string;
  readonly body: string | Buffer;
}

/** A handler that has ended the response itself gives no reply. */
type MethodHandler = (
  request: IncomingMessage,
  query: URLSearchParams,
  response: ServerResponse,
) => MaybePromise<Reply | undefined>;

export interface PathHandlers {
  /** Whether anyone who can connect may call this path. An open path tells nothing about clients or rules. */
  readonly isOpen?: boolean;
  /** `GET` answers HEAD too. */
  readonly GET?: MethodHandler;
  readonly POST?: MethodHandler;
  readonly ANY?: MethodHandler;
}

interface RouterOptions {
  readonly log: Logger;
  /** Throws unless the caller may use the routes that are not open. */
  readonly guard: (request: IncomingMessage) => void;
  /** The `detail` of a 404. */
  readonly notFound: string;
}

export const json = (value: unknown, status = 200): Reply => ({
  status,
  type: 'application/json',
  body: JSON.stringify(value),
});

/** Serves routes by their exact paths, and turns what they throw into problems. */
export function router(routes: Record<string, PathHandlers>, { log, guard, notFound }: RouterOptions): RequestListener {
  const byPath = new Map(Object.entries(routes));

  function dispatch(request: IncomingMessage, response: ServerResponse): ReturnType<MethodHandler> {
    const { url = '', method } = request;
    const queryAt = url.includes('?') ? url.indexOf('?') : url.length;
    const route = byPath.get(url.slice(0, queryAt));
    if (!route) throw new Problem(404, notFound);
    if (!route.isOpen) guard(request);
    const handler =
      route.ANY ?? (method === 'POST' ? route.POST : method === 'GET' || method === 'HEAD' ? route.GET : undefined);
    if (handler) return handler(request, new URLSearchParams(url.slice(queryAt)), response);
    const allowed = [route.GET && 'GET, HEAD', route.POST && 'POST'].filter(Boolean).join(', ');
    response.setHeader('allow', allowed);
    throw new Problem(405, `This path takes ${allowed}.`);
  }

  function problemIn(error: unknown): Problem {
    if (error instanceof Problem) return error;
    if (error instanceof ArgumentError) return new Problem(400, error.message, { field: error.argument });
    if (error instanceof StoreError)
      return new Problem(503, `The store did not confirm the change, so try again. ${error.message}`);
    log.error({ error: (error as Error).stack }, 'a call failed');
    return new Problem(500, 'The call failed. The log says why.');
  }

  return async (request, response) => {
    try {
      const reply = await dispatch(request, response);
      if (!reply) return;
      const { status = 200, type, body } = reply;
      response.writeHead(status, ['content-type', type, 'content-length', `${Buffer.byteLength(body)}`]).end(body);
    } catch (error) {
      if (response.headersSent) response.destroy();
      else sendRefusal(response, asProblemJson(problemIn(error)));
    }
  };
}
