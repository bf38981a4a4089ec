// An adapter's settings, and what they come to for one run.
import type { AgentControl } from "../../control.js";
import { isPlainObject } from "../../convert.js";
import { AgentControlBlockedError, misuse } from "../../errors.js";
import { type Evaluator, Machine } from "../../machine.js";
import { checkMode, releaseMembers, type ReleaseOptions, type RunOptions, snapshotFor } from "../../options.js";
import type { SessionOptions } from "../../options.js";
import { refusal, refusalFor } from "../../results.js";
import type { InterventionPoint, Snapshot } from "../../types.js";
import type { FrameworkOptions } from "../guard.js";

/** `true`, and an object without an `id`, take the framework's own id for the conversation. */
export type SessionChoice = boolean | string | (SessionOptions & { id?: string });

// eslint-disable-next-line @typescript-eslint/no-explicit-any -- Only the application knows its context's type.
export interface AgentAdapterOptions<Context = any> extends Omit<RunOptions, "snapshot">, ReleaseOptions {
  /** Turns sessions on. A run that then has no id, or whose `tenant` is given and empty, is blocked. */
  session?: SessionChoice | ((context: Context) => SessionChoice);
  /** More members for each snapshot of a run. */
  snapshot?: Snapshot | ((context: Context) => Snapshot);
  /** Whether a blocked tool call goes back to the model as that tool's error, or throws. */
  onBlockedTool?: "report" | "throw";
  /** Whether a tool call that is escalated becomes the framework's own pause. */
  pauseForApproval?: boolean;
  /** Tools of an agent that cannot be guarded, such as hosted ones, and may be used all the same. */
  unguardedTools?: readonly string[];
}

export interface Guard {
  readonly control: Evaluator;
  readonly options: FrameworkOptions;
  /** The control that the host gave, if `control` is that one in a run's session. */
  readonly origin?: Evaluator;
  /** Set if a wrapper has hooked the framework's classes, and so finds every agent in the run. */
  readonly hooksClasses?: boolean;
  /** A run's guard has one. It is aborted with what ended the run, which a framework may have swallowed. */
  readonly latch?: AbortController;
}

export function checkedGuard(control: Evaluator, options: FrameworkOptions): Guard {
  Machine.of(control);
  checkMode(options.mode);
  releaseMembers(options);
  if (![undefined, "report", "throw"].includes(options.onBlockedTool)) {
    throw new TypeError('onBlockedTool must be "report" or "throw"');
  }
  return { control, options };
}

/** Settles the options `session` and `snapshot`. `context` is the application's, and `conversationId` the framework's. */
export function inContext(guard: Guard, context: unknown, conversationId?: unknown): Guard {
  const { session: choice, snapshot } = guard.options;
  const options = { ...guard.options, session: undefined, snapshot: snapshotFor(snapshot, context) };
  if ((choice ?? false) === false) return { ...guard, options };
  const chosen = typeof choice === "function" ? choice(context) : choice;
  const session: Record<string, unknown> = isPlainObject(chosen)
    ? { id: conversationId, ...chosen }
    : { id: chosen === true ? conversationId : chosen };
  // A tenant that is missing would put two customers in one session.
  for (const name of ["id", "tenant"].filter((each) => each in session)) {
    const value = session[name];
    if (["string", "number", "bigint"].includes(typeof value) && value !== "") session[name] = String(value);
    else if (!enforces(guard)) return { ...guard, options };
    else {
      const where = "docs/adapters.md says where each framework keeps it";
      throw misuse("request_invalid", `the adapter has sessions on, and this run has no session ${name}; ${where}`);
    }
  }
  const { id, ...rest } = session;
  const control = (guard.control as Evaluator & Pick<AgentControl, "withSession">).withSession(id as string, rest);
  return { ...guard, control, options, origin: guard.origin ?? guard.control };
}

/** The guard for everything inside one run. Its signal also aborts when a block ends the run. */
export function forRun(guard: Guard): Guard & { latch: AbortController } {
  const latch = new AbortController();
  const signal = anySignal(guard.options.signal, latch.signal);
  const options = { ...reporting(guard).options, signal, toolName: undefined, toolCallId: undefined };
  return { ...guard, options, latch };
}

export function enforces({ options }: Guard): boolean {
  return checkMode(options.mode) === "enforce";
}

export function reporting(guard: Guard): Guard {
  return { ...guard, options: { ...guard.options, onBlockedTool: guard.options.onBlockedTool ?? "report" } };
}

export function withSnapshot(guard: Guard, members: Snapshot): Guard {
  return { ...guard, options: { ...guard.options, snapshot: { ...flowOptions(guard).snapshot, ...members } } };
}

/** A flow would overlook a session that `inContext` has not settled. */
export function flowOptions({ options }: Guard): RunOptions & ReleaseOptions {
  if (options.session || typeof options.snapshot === "function") throw new TypeError("this call has no run's context");
  return options as RunOptions;
}

export function anySignal(...candidates: unknown[]): AbortSignal | undefined {
  const signals = [...new Set(candidates.filter((candidate) => candidate instanceof AbortSignal))];
  return signals.length > 1 ? AbortSignal.any(signals) : signals[0];
}

/** Returns a test of whether the manifest binds a point. A client that cannot describe itself is taken to bind all. */
export async function boundPoints({ control }: Guard, blockedAt: InterventionPoint) {
  try {
    const points = (await Machine.of(control).client.describe?.())?.points;
    return (point: InterventionPoint) => points === undefined || point in points;
  } catch (cause) {
    throw new AgentControlBlockedError(blockedAt, refusalFor(cause), { cause });
  }
}

export async function bindsAny(guard: Guard, ...wanted: [InterventionPoint, ...InterventionPoint[]]) {
  return wanted.some(await boundPoints(guard, wanted[0]));
}

export function unusableTransform(point: InterventionPoint, detail: string): AgentControlBlockedError {
  return new AgentControlBlockedError(point, refusal("transform_invalid", detail));
}
