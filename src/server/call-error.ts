/** A call that gets no decision. The message is for the caller, and the status is HTTP's. */
export class CallError extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}
