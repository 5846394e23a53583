import type { ServerResponse } from 'node:http';
import { type Bill, settledCost } from '../../costs/bill.js';
import type { ModelCall } from '../../costs/model-call.js';
import { Report } from '../../costs/report.js';
import { endingOf, type Reservation } from '../../engine/reservation.js';
import { statusOf } from '../../http/ending.js';
import type { RequestBody } from '../../request/facts.js';
import type { RuleCharge } from '../../rules/demand.js';
import { isFailure, isUncounted } from '../../rules/rule.js';
import type { Runtime } from '../runtime.js';
import type { CallLogger } from './access-log.js';
import type { Departed, Departures } from './departures.js';
import { ResponseMeter } from './metering.js';
import { askingForUsage, omitsUsage, type UsageOption } from './usage-option.js';

export const isMetered = ({ rule }: RuleCharge): boolean => rule.metering !== undefined;

/** One request under rules that learn its cost from the response, from its admission until it is settled. */
export class MeteredCall implements Departed {
  readonly meter: ResponseMeter;
  /** Hangs up on the upstream, if its part is not over. */
  hangUp: (() => void) | undefined;
  readonly #runtime: Runtime;
  readonly #departures: Departures;
  readonly #reservation: Reservation<RuleCharge>;
  /** Those of its charges whose rules have `metering`. */
  readonly #charges: readonly RuleCharge[];
  readonly #call: ModelCall | undefined;
  readonly #response: ServerResponse;
  readonly #log: CallLogger | undefined;
  #option: { readonly of: UsageOption; isSent: boolean } | undefined;
  #sentAt: number | undefined;
  #upstreamStatus: number | undefined;
  #clientStatus: number | undefined;
  #failure: 'timeout' | 'unanswered' | 'cut' | undefined;
  #state: 'open' | 'left' | 'settled' = 'open';

  constructor(
    runtime: Runtime,
    departures: Departures,
    reservation: Reservation<RuleCharge>,
    response: ServerResponse,
    log: CallLogger | undefined,
  ) {
    this.#runtime = runtime;
    this.#departures = departures;
    this.#reservation = reservation;
    this.#charges = reservation.charges.filter(isMetered);
    this.#call = this.#charges.find(({ call }) => call)?.call;
    this.#response = response;
    this.#log = log;
    this.meter = new ResponseMeter(new Report(this.#charges), response);
  }

  get isAtRest(): boolean {
    return this.meter.report.isAtRest;
  }

  /** The body to send in place of the client's, if the gateway must ask for a usage that the client did not. */
  bodyAskingForUsage(body: RequestBody | undefined, option: UsageOption): Buffer | undefined {
    if (!omitsUsage(this.#call, body) || !option.isWorthAsking(this.#call!.model, this.#runtime.store.now()))
      return undefined;
    this.#option = { of: option, isSent: true };
    return askingForUsage(body!);
  }

  /** The request goes again, as the client wrote it. */
  stopAskingForUsage(): void {
    this.#option!.isSent = false;
  }

  onSent(): void {
    this.#sentAt = this.#runtime.store.now();
  }

  onResponse(status: number): void {
    const option = this.#option;
    this.#upstreamStatus = status;
    this.meter.hidesUsage = option?.isSent === true;
    if (!option || isFailure(status)) return;
    if (option.isSent) option.of.noteTaken(this.#call!.model);
    else option.of.noteRejected(this.#runtime.store.now());
  }

  onUpstreamError(isTimeout: boolean): void {
    if (this.#upstreamStatus !== undefined) this.#failure = 'cut';
    else this.#failure = isTimeout && this.#sentAt !== undefined ? 'timeout' : 'unanswered';
    if (this.#state === 'left') this.finish();
  }

  /** The response has ended, or the client has left. */
  onClosed(): void {
    const { meter } = this;
    this.#clientStatus = statusOf(this.#response);
    const isOver = this.#response.writableEnded || this.#failure !== undefined || meter.isDone;
    if (isOver || !this.#call || this.#sentAt === undefined) this.finish();
    else {
      this.#state = 'left';
      void this.#reservation.release(endingOf(this.#clientStatus));
      meter.readOn(() => this.finish());
      this.#departures.add(this);
    }
  }

  finish(): void {
    if (this.#state === 'settled') return;
    if (this.#state === 'left') this.#departures.remove(this);
    this.#state = 'settled';
    this.hangUp?.();
    this.meter.close();
    const { report } = this.meter;
    const status = this.#clientStatus;
    const hasTimedOut = this.#failure === 'timeout';
    const hasFailed = this.#sentAt === undefined || this.#failure === 'unanswered' || isFailure(this.#upstreamStatus);
    const durationMs = this.#sentAt === undefined ? 0 : this.#runtime.store.now() - this.#sentAt;
    let bill: Bill | undefined;
    const costs = new Map<RuleCharge, number>();
    const byRule = new Map<string, number>();
    for (const charge of this.#charges) {
      const { rule } = charge;
      const { actual } = rule.metering!;
      if (!actual) bill ??= report.billFor(this.#call, { hasFailed, hasTimedOut, durationMs });
      const billed = actual ? report.actualCost(actual, charge.cost, hasFailed) : settledCost(charge, bill!);
      const cost = isUncounted(rule, status) ? 0 : billed;
      costs.set(charge, cost);
      // A call that has several keys under one rule is reported once.
      if (byRule.has(rule.name)) continue;
      byRule.set(rule.name, cost);
      this.#runtime.rules.onCost?.(rule, cost);
    }
    void this.#reservation.settle((charge) => costs.get(charge));
    void this.#reservation.end(status);
    this.#log?.(status, { ...bill, costs: Object.fromEntries(byRule) });
  }
}
