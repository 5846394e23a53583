import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Config } from '../../config/config.js';
import { encoderFor, type ProblemEncoder } from '../../http/dialects.js';
import { statusOf, timeToFirstByte } from '../../http/ending.js';
import { NodeRequest, sendRefusal, sendRefusalInOneWrite } from '../../http/node.js';
import type { Answer } from '../../http/types.js';
import { Problem } from '../../request/problem.js';
import type { Runtime } from '../runtime.js';
import type { AccessLog } from './access-log.js';
import { readableEncodings } from './decoding.js';
import type { Departures } from './departures.js';
import { Forwarding, withChanges } from './headers.js';
import { isMetered, MeteredCall } from './metered-call.js';
import { Passage } from './passage.js';
import { Relay } from './relay.js';
import { routeFinder } from './routes.js';
import { screen } from './screen.js';
import { StaleRules } from './stale-rules.js';
import type { Upstream } from './upstream.js';

const NO_ROUTE = new Problem(404, 'No upstream server is set for this request.');
const NO_TRACE = new Problem(501, "TRACE would show the upstream's own headers.");
const CRASHED = new Problem(500, 'The gateway failed to handle this request.');

/** For a body that the gateway has rewritten. It takes a chunk out of the answer, which is simplest if that is plain. */
const headersFor = ({ length }: Buffer, headers: readonly string[]): string[] =>
  withChanges(headers, { 'accept-encoding': 'identity', 'content-encoding': undefined, 'content-length': `${length}` });

/** The reverse proxy under one version of the rules file: it screens, asks the limiter, and then refuses or relays. */
export class Gateway {
  readonly stale: StaleRules | undefined;
  readonly #runtime: Runtime;
  readonly #accessLog: AccessLog;
  readonly #departures: Departures;
  readonly #routeFor: ReturnType<typeof routeFinder>;
  readonly #encode: ProblemEncoder;
  readonly #forwarding: Forwarding;
  readonly #timeoutMs: number;

  constructor(
    runtime: Runtime,
    config: Config,
    upstreams: ReadonlyMap<string, Upstream>,
    accessLog: AccessLog,
    departures: Departures,
    previous?: Gateway,
  ) {
    const settings = config.gateway!;
    this.#runtime = runtime;
    this.#accessLog = accessLog;
    this.#departures = departures;
    this.#forwarding = new Forwarding(config.clients);
    this.stale = StaleRules.of(config, settings, () => runtime.store.now(), previous?.stale);
    this.#timeoutMs = settings.timeout;
    this.#routeFor = routeFinder(config, upstreams);
    this.#encode = encoderFor(config.errors);
  }

  handle(request: IncomingMessage, response: ServerResponse): void {
    try {
      const problem = screen(request);
      if (problem) sendRefusal(response, this.#encode(problem));
      else this.#decide(request, response);
    } catch (error) {
      this.#crashed(response, error);
    }
  }

  #decide(request: IncomingMessage, response: ServerResponse): void {
    const start = this.#accessLog.isOn ? this.#runtime.store.now() : undefined;
    const answer = this.#runtime.limiter.decide(new NodeRequest(request, response), undefined);
    if (answer instanceof Promise) {
      answer
        .then((decided) => this.#act(request, response, decided, start))
        .catch((error) => this.#crashed(response, error));
    } else this.#act(request, response, answer, start);
  }

  #act(request: IncomingMessage, response: ServerResponse, answer: Answer, start: number | undefined): void {
    const { reservation, refusal } = answer;
    const passage = new Passage(this.#runtime.rules.engine, answer);
    const log = start === undefined ? undefined : this.#accessLog.begin(answer, start, passage);
    const metered = reservation?.charges.some(isMetered)
      ? new MeteredCall(this.#runtime, this.#departures, reservation, response, log)
      : undefined;
    const hasLeft = request.socket.destroyed || answer.abandoned;
    if (reservation || log || passage.mayRefund) {
      // It must not keep the answer: a response may take minutes, and a parsed body is several times its bytes.
      const onEnd = (): void => {
        passage.end();
        if (metered) metered.onClosed();
        else {
          void reservation?.end(statusOf(response));
          log?.(statusOf(response));
        }
      };
      if (hasLeft) onEnd();
      else response.on('close', onEnd);
    }
    if (hasLeft) return;
    if (reservation?.isTimed) timeToFirstByte(response, reservation);
    if (!refusal) this.#relay(request, response, answer, passage, metered);
    else if (!this.#serveStale(request, response, answer)) sendRefusalInOneWrite(response, refusal, answer.headers);
  }

  #relay(
    request: IncomingMessage,
    response: ServerResponse,
    answer: Answer,
    passage: Passage,
    metered: MeteredCall | undefined,
  ): void {
    const route = this.#routeFor(request);
    if (!route || (route.headers && request.method === 'TRACE')) {
      answer.reservation?.stopTiming('unused');
      sendRefusal(response, this.#encode(route ? NO_TRACE : NO_ROUTE), answer.headers);
      return;
    }
    let headers = this.#forwarding.headersFor(request, answer, route.upstream.ownHost);
    // Copies are told apart by the client's own key, so the cache sees the headers before that goes.
    const observer = this.stale?.observerFor(request, answer, headers);
    if (route.secrets || metered?.meter.report.needsBody)
      headers = withChanges(headers, { 'accept-encoding': readableEncodings(request.headers['accept-encoding']) });
    if (route.headers) headers = withChanges(headers, route.headers);
    // If the rules have read the body, all of it is in the request's buffer.
    const received: Buffer | undefined = answer.body && request.read();
    const asWritten = { headers, body: received };
    const asking = metered?.bodyAskingForUsage(answer.body, route.upstream.usageOption);
    new Relay(response, {
      route,
      timeoutMs: this.#timeoutMs,
      message: asking ? { headers: headersFor(asking, headers), body: asking } : asWritten,
      asWritten: asking && asWritten,
      limitHeaders: answer.headers,
      observer,
      passage,
      metered,
      encode: this.#encode,
    }).start();
  }

  #serveStale(request: IncomingMessage, response: ServerResponse, answer: Answer): boolean {
    if (answer.refusedBy?.rule.action !== 'stale' || answer.decision?.reason === 'blocked') return false;
    const headers = this.#forwarding.headersFor(request, answer, this.#routeFor(request)?.upstream.ownHost);
    return this.stale?.serve(request, response, answer, headers) ?? false;
  }

  /** A fault of ours costs one request, not the process. */
  #crashed(response: ServerResponse, error: unknown): void {
    this.#runtime.log.error({ error: (error as Error).stack }, 'request failed');
    if (response.headersSent) response.destroy();
    else sendRefusal(response, this.#encode(CRASHED));
  }
}
