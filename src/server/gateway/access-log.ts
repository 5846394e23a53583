import { closeSync, openSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import type { DestinationStream } from 'pino';
import type { Config } from '../../config/config.js';
import type { Bill } from '../../costs/bill.js';
import type { Answer } from '../../http/types.js';
import { isSecretName } from '../../rules/keys.js';
import { createLogger, type Logger, logDestination } from '../log.js';
import type { Runtime } from '../runtime.js';
import type { Passage } from './passage.js';

/** nginx's status for a client that left before its response began. */
const CLIENT_LEFT = 499;
/** W3C Trace Context: version, trace id, parent id and flags. An id of zeros is no id. */
const TRACEPARENT = /^(?!ff)[\da-f]{2}-(?!0{32})([\da-f]{32})-(?!0{16})[\da-f]{16}-[\da-f]{2}(?:-|$)/;

/** `costs` are by the rule's name. */
export type CallLogger = (
  status: number | undefined,
  settled?: Partial<Bill> & { costs: Record<string, number> },
) => void;

/** One JSON line for each request, which `sluicegate replay` reads. */
export class AccessLog {
  readonly #runtime: Runtime;
  readonly #output: DestinationStream;
  #logger: Logger | undefined;
  #file: ReturnType<typeof logDestination> | undefined;

  constructor(runtime: Runtime, output: DestinationStream) {
    this.#runtime = runtime;
    this.#output = output;
  }

  get isOn(): boolean {
    return this.#logger !== undefined;
  }

  /** Throws if the log cannot be written. What it returns opens the file anew, which is how it is rotated. */
  prepare({ file, gateway }: Config): () => void {
    const setting = gateway!.accessLog;
    const path = setting === undefined || setting === 'stdout' ? undefined : resolve(dirname(file), setting);
    if (path) checkWritable(path);
    return () => {
      this.#file?.end();
      this.#file = path ? logDestination(path) : undefined;
      this.#file?.once('error', (error) => this.#runtime.log.error({ error: error.message }, 'access log failed'));
      this.#logger = setting === undefined ? undefined : createLogger(this.#file ?? this.#output);
    };
  }

  /** Gives the function that writes the line once the response has ended. The query is left out, as it may hold a key. */
  begin(answer: Answer, start: number, passage: Passage): CallLogger {
    const { facts, refusedBy, call } = answer;
    const refused = answer.refusal && true;
    const waitedMs = this.#runtime.store.now() - start || undefined;
    // A request that meets no rule must cause no lookup.
    const { id: client, tier, region, attrs } = answer.caller ?? this.#runtime.rules.clients.recall(facts);
    return (status, settled) => {
      const line = {
        start,
        address: facts.address,
        method: facts.method,
        host: facts.host,
        path: facts.target.split(/[?#]/, 1)[0],
        status: status ?? CLIENT_LEFT,
        durationMs: this.#runtime.store.now() - start,
        waitedMs,
        client,
        tier,
        region,
        attrs: attrs && Object.fromEntries(Object.entries(attrs).filter(([name]) => !isSecretName(name))),
        preflight: facts.method === 'OPTIONS' ? facts.isPreflight === true : undefined,
        traceId: TRACEPARENT.exec(facts.header('traceparent') ?? '')?.[1],
        refused,
        unsent: refused || passage.isSent ? undefined : true,
        refusedBy: refusedBy?.rule.name,
        reserved: refusedBy?.rule.metering && refusedBy.cost,
        model: call === 'free' ? undefined : call?.model,
        call,
        ...settled,
      };
      this.#logger?.info(line, 'request');
    };
  }
}

function checkWritable(path: string): void {
  try {
    closeSync(openSync(path, 'a'));
  } catch (cause) {
    const { code } = cause as NodeJS.ErrnoException;
    const remedy = 'Name a file in a folder that exists and that this user may write to, or use stdout.';
    throw new Error(`Cannot write the access log to ${path} (${code}). ${remedy}`, { cause });
  }
}
