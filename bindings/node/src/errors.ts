import type { ReasonCode } from "./generated.js";
import { refusal } from "./results.js";
import type { Diagnostic, InterventionPoint, InterventionPointResult, SuspensionRecord } from "./types.js";

/** A verdict stopped a flow. */
export class AgentControlInterruptionError extends Error {
  override name = "AgentControlInterruptionError";
  readonly interventionPoint: InterventionPoint;
  declare readonly result: InterventionPointResult;
  readonly diagnostics: readonly Diagnostic[];

  constructor(
    message: string,
    interventionPoint: InterventionPoint,
    result: InterventionPointResult,
    options?: ErrorOptions,
  ) {
    super(message, options);
    this.interventionPoint = interventionPoint;
    this.diagnostics = result.diagnostics ?? [];
    hide(this, "result", result);
  }
}

/** The action was denied, or was escalated and not approved. */
export class AgentControlBlockedError extends AgentControlInterruptionError {
  override name = "AgentControlBlockedError";

  constructor(interventionPoint: InterventionPoint, result: InterventionPointResult, options?: ErrorOptions) {
    super(
      `Agent Control Specification blocked ${interventionPoint}${because(result)}.`,
      interventionPoint,
      result,
      options,
    );
  }
}

/** The action waits for approval. Store `record`, and pass it to `AgentControl.resume`. */
export class AgentControlSuspendedError extends AgentControlInterruptionError {
  override name = "AgentControlSuspendedError";
  declare readonly handle: unknown;
  declare readonly record: SuspensionRecord | undefined;

  constructor(
    interventionPoint: InterventionPoint,
    result: InterventionPointResult,
    handle?: unknown,
    record?: SuspensionRecord,
  ) {
    const message = `Agent Control Specification suspended ${interventionPoint} pending approval${because(result)}.`;
    super(message, interventionPoint, result);
    hide(this, "handle", handle);
    hide(this, "record", record);
  }
}

/** A direct call could not assemble or synthesize a stream. */
export class StreamingUnsupportedError extends Error {
  override name = "StreamingUnsupportedError";
}

/** The error for a route that no policy would see. */
export function unsupportedRoute(detail: string, point: InterventionPoint = "input"): AgentControlBlockedError {
  return new AgentControlBlockedError(point, refusal("adapter_unsupported", detail));
}

/** A block for a mistake in the program. Its message says what to change, so `detail` must quote no snapshot. */
export function misuse(code: ReasonCode, detail: string, point: InterventionPoint = "input"): AgentControlBlockedError {
  const error = new AgentControlBlockedError(point, refusal(code, detail));
  const { message, stack } = error;
  error.message = `${message.slice(0, -1)}: ${detail}.`;
  error.stack = stack?.replace(message, () => error.message);
  return error;
}

/** Whether an exception is LangGraph's way to pause a run or to steer it, and so no failure. */
export function pausesFramework(error: unknown): boolean {
  return error instanceof Error && Reflect.get(error, "is_bubble_up") === true;
}

function because({ verdict }: InterventionPointResult): string {
  return verdict.reason ? ` (${verdict.reason})` : "";
}

/** Loggers print an error's enumerable members, and these ones hold the snapshot. */
function hide(error: Error, name: string, value: unknown): void {
  Object.defineProperty(error, name, { value, configurable: true, writable: true });
}
