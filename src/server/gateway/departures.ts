/** A provider goes on billing until it is hung up on, so the wait is short while its model may be writing. */
const WAIT_MS = 750;
const WAITS_AT_REST = 4;

/** A model call whose client has left, and whose usage may be a moment away. */
export interface Departed {
  /** Whether its model has finished a part of the answer, and begun no other. */
  readonly isAtRest: boolean;
  finish(): void;
}

/** Keeps such calls open for a short time. */
export class Departures {
  readonly #timers = new Map<Departed, NodeJS.Timeout>();
  #isClosed = false;

  add(call: Departed): void {
    let waits = 0;
    const check = (): void => {
      if (++waits === WAITS_AT_REST || !call.isAtRest) call.finish();
    };
    if (this.#isClosed) call.finish();
    else this.#timers.set(call, setInterval(check, WAIT_MS));
  }

  remove(call: Departed): void {
    clearInterval(this.#timers.get(call));
    this.#timers.delete(call);
  }

  /** The store is about to close, so from now on each call is settled at once. */
  close(): void {
    this.#isClosed = true;
    for (const call of this.#timers.keys()) call.finish();
  }
}
