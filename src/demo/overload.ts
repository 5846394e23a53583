import type { ServerResponse } from 'node:http';
import { setTimeout as pause } from 'node:timers/promises';
import type { Pool } from 'undici';

export const REPORTS_PATH = '/reports';
const WORK_MS = 100;
/** The workers that the sample API has during each part of an overload. */
const PHASES = [16, 8, 16];
const PHASE_SECONDS = 10;
const FLOOD_PER_SECOND = 400;
const TICK_MS = 10;

const OVERLOAD_SECONDS = PHASES.length * PHASE_SECONDS;

/** The sample API's slow route, whose workers have one queue. */
export class Reports {
  workers: number = PHASES[0]!;
  #busy = 0;
  readonly #queue: ServerResponse[] = [];

  handle(response: ServerResponse): void {
    this.#queue.push(response);
    this.#serve();
  }

  #serve(): void {
    while (this.#busy < this.workers && this.#queue.length > 0) void this.#work(this.#queue.shift()!);
  }

  async #work(response: ServerResponse): Promise<void> {
    this.#busy++;
    await pause(WORK_MS * (0.75 + Math.random() / 2));
    this.#busy--;
    response.end('Here is your report.\n');
    this.#serve();
  }
}

/** One client's flood of the slow route, during which the API loses half of its workers and gets them back. */
export class Overload {
  readonly #gateway: Pool;
  readonly #reports: Reports;
  #running: Promise<void> | undefined;
  #startedAt = 0;

  constructor(gateway: Pool, reports: Reports) {
    this.#gateway = gateway;
    this.#reports = reports;
  }

  get secondsLeft(): number {
    return Math.max(0, Math.round(OVERLOAD_SECONDS - (performance.now() - this.#startedAt) / 1000));
  }

  /** Starts a flood, or joins the one under way, and resolves at its end. */
  run(): Promise<void> {
    this.#running ??= this.#flood().finally(() => (this.#running = undefined));
    return this.#running;
  }

  async #flood(): Promise<void> {
    const request = { method: 'GET', path: REPORTS_PATH, headers: { 'x-client-id': 'flood' } };
    this.#startedAt = performance.now();
    let sent = 0;
    const timer = setInterval(() => {
      for (; sent < (FLOOD_PER_SECOND * (performance.now() - this.#startedAt)) / 1000; sent++)
        this.#gateway.request(request, (_error, response) => response.body?.dump());
    }, TICK_MS);
    for (const workers of PHASES) {
      this.#reports.workers = workers;
      await pause(1000 * PHASE_SECONDS);
    }
    clearInterval(timer);
  }
}
