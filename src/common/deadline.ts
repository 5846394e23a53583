/** A deadline is counted in steps, so however long this process is frozen, that uses up only one of them. */
const STEPS = 4;

/** Rejects after `ms`, and aborts the signal that `work` was given. */
export async function withDeadline<Result>(
  ms: number,
  work: (signal: AbortSignal) => Result | PromiseLike<Result>,
  awaited = 'reply',
): Promise<Result> {
  const aborter = new AbortController();
  let timer: ReturnType<typeof setInterval> | undefined;
  const expiry = new Promise<never>((_, reject) => {
    let stepsLeft = STEPS;
    timer = setInterval(
      () => {
        if (--stepsLeft > 0) return;
        reject(new Error(`no ${awaited} within ${ms} ms`));
        aborter.abort();
      },
      Math.ceil(ms / STEPS),
    );
  });
  try {
    return await Promise.race([work(aborter.signal), expiry]);
  } finally {
    clearInterval(timer);
  }
}
