/** What a built-in store uses of an `AbortSignal`. */
export interface StopSignal {
  readonly aborted: boolean;
  onabort: ((event: never) => void) | null;
  throwIfAborted(): void;
}

/** Stands in for an `AbortController`, which takes longer to make and listen to than a call takes to decide. */
export class Aborter implements StopSignal {
  aborted = false;
  onabort: (() => void) | null = null;

  get signal(): StopSignal {
    return this;
  }

  abort(): void {
    if (this.aborted) return;
    this.aborted = true;
    this.onabort?.();
  }

  throwIfAborted(): void {
    if (this.aborted) throw new Error('nobody waits for the result');
  }
}
