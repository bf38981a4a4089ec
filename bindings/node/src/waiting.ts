import { setImmediate } from "node:timers/promises";

/** setTimeout fires at once for anything longer. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Work that timed out has a `value` if it did answer, but late. */
export type Outcome<T> =
  { status: "done"; value: T } | { status: "failed"; error: unknown } | { status: "timed_out"; value?: T };

/** One turn of the event loop may start past its timers, so this takes two. */
export async function letTimersRun(): Promise<void> {
  await setImmediate();
  await setImmediate();
}

function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as { then?: unknown } | null | undefined)?.then === "function";
}

/** Runs host code within a time limit. It rejects only if `signal` aborts. */
export async function attempt<T>(
  work: () => T | PromiseLike<T>,
  timeoutMs: number | undefined,
  signal: AbortSignal | undefined,
): Promise<Outcome<T>> {
  signal?.throwIfAborted();
  const deadline = performance.now() + (timeoutMs ?? Infinity);
  let outcome: Outcome<T>;
  try {
    const value = work();
    outcome = isThenable(value) ? await race(value, deadline, signal) : { status: "done", value };
  } catch (error) {
    outcome = { status: "failed", error };
  }
  signal?.throwIfAborted();
  // No timer fires during synchronous work, so a late yes would otherwise count.
  return performance.now() > deadline ? { ...outcome, status: "timed_out" } : outcome;
}

async function race<T>(pending: PromiseLike<T>, deadline: number, signal?: AbortSignal): Promise<Outcome<T>> {
  let timer: NodeJS.Timeout | undefined;
  let giveUp = (): void => undefined;
  try {
    return await new Promise<Outcome<T>>((resolve, reject) => {
      giveUp = () => {
        resolve({ status: "timed_out" });
      };
      pending.then((value) => {
        resolve({ status: "done", value });
      }, reject);
      if (deadline !== Infinity) timer = setTimeout(giveUp, delayUntil(deadline));
      if (signal?.aborted) giveUp();
      signal?.addEventListener("abort", giveUp);
    });
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener("abort", giveUp);
  }
}

function delayUntil(deadline: number): number {
  return Math.min(Math.max(Math.ceil(deadline - performance.now()), 1), LONGEST_TIMER_MS);
}
