import type { IncomingMessage } from 'node:http';
import { sendRefusal } from '../../http/node.js';
import type { Answer } from '../../http/types.js';
import type { Decision } from '../../model/decision.js';
import { asError, type Middleware } from './middleware.js';
import type { RequestOnNode } from './requests.js';

export type Next = (error?: Error) => void;

/** Decides, for a framework that goes on through a callback. That gets whatever the user's functions throw. */
export function decideThen<Native, Request extends RequestOnNode>(
  middleware: Middleware<Native>,
  request: Request,
  native: Native,
  next: Next,
  act: (middleware: Middleware<Native>, request: Request, answer: Answer, next: Next) => void,
): void {
  let answer: Answer | Promise<Answer>;
  try {
    answer = middleware.decide(request, native);
  } catch (error) {
    next(asError(error));
    return;
  }
  if (!(answer instanceof Promise)) act(middleware, request, answer, next);
  else {
    answer.then(
      // Something else, such as a timeout, may have answered in the meantime.
      (known) =>
        request.response.headersSent ? known.reservation?.end(undefined) : act(middleware, request, known, next),
      (error) => next(asError(error)),
    );
  }
}

/** Acts on an answer in the style of Connect and Express. */
export function actOnConnect<Native extends IncomingMessage>(
  middleware: Middleware<Native>,
  request: RequestOnNode,
  answer: Answer,
  next: Next,
): void {
  const native = request.request as Native & { rateLimit?: Decision };
  const { response } = request;
  if (answer.refusal && !middleware.respond) {
    native.rateLimit = answer.decision;
    sendRefusal(response, answer.refusal, answer.headers);
    return;
  }
  request.apply(answer, native);
  if (!answer.refusal) {
    next();
    return;
  }
  response.statusCode = answer.refusal.status;
  middleware
    .ownRefusal(answer, native)
    .then(({ status, headers, body }) => {
      if (response.headersSent) return;
      request.setHeaders(headers);
      response.statusCode = status;
      response.end(body);
    })
    .catch((error) => {
      // Express would take the status for that of the error.
      response.statusCode = 500;
      next(asError(error));
    });
}
