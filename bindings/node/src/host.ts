// What flows and guards need from an AgentControl, kept off its public surface.
import { AgentControlBlockedError } from "./errors.js";
import { NativeRuntimeClient } from "./native-client.js";
import { operate } from "./native.js";
import type { ControlOptions } from "./options.js";
import { eventsOf, refusalFor } from "./results.js";
import { MultiSink, shielded, type TelemetrySink } from "./sinks.js";
import { eventFromWire, TelemetryEvent } from "./telemetry.js";
import type {
  EnforcementMode,
  InterventionPoint,
  InterventionPointResult,
  RuntimeClient,
  RuntimeDescription,
  Snapshot,
} from "./types.js";

export interface Evaluator {
  evaluateInterventionPoint(
    point: InterventionPoint,
    snapshot: Snapshot,
    mode?: EnforcementMode,
    options?: { signal?: AbortSignal },
  ): Promise<InterventionPointResult>;
}

const hosts = new WeakMap<Evaluator, Host>();

export class Host {
  readonly sink: TelemetrySink | undefined;

  constructor(
    readonly control: Evaluator,
    readonly client: RuntimeClient,
    readonly options: ControlOptions,
  ) {
    const { telemetrySink, unboundPoints, allowOnApprovalTimeout } = options;
    if (![undefined, "block", "skip"].includes(unboundPoints))
      throw new TypeError('unboundPoints must be "block" or "skip"');
    if (![undefined, true, false].includes(allowOnApprovalTimeout)) {
      throw new TypeError("allowOnApprovalTimeout must be a boolean");
    }
    this.sink = telemetrySink ? new MultiSink([telemetrySink].flat()) : undefined;
    hosts.set(control, this);
  }

  static of(control: Evaluator): Host {
    const host = hosts.get(control);
    if (host === undefined) throw new TypeError("the first argument must be an AgentControl");
    return host;
  }

  /** Undefined for a client that cannot describe itself. One that fails to blocks at `point`. */
  async describe(point: InterventionPoint): Promise<RuntimeDescription | undefined> {
    try {
      return await this.client.describe?.();
    } catch (cause) {
      throw new AgentControlBlockedError(point, refusalFor(cause), { cause });
    }
  }

  /** Gives the sink the events of one evaluation. */
  report(point: InterventionPoint, mode: EnforcementMode, result: InterventionPointResult, durationMs: number): void {
    const { sink } = this;
    if (sink === undefined) return;
    shielded(() => {
      const events = eventsOf(result)?.map(eventFromWire) ?? [this.#decisionEvent(point, mode, result, durationMs)];
      for (const event of events) void sink.emit(event);
    });
  }

  #decisionEvent(
    point: InterventionPoint,
    mode: EnforcementMode,
    result: InterventionPointResult,
    durationMs: number,
  ): TelemetryEvent {
    const labels = this.client.policyLabels?.()[point];
    const digest = this.client instanceof NativeRuntimeClient ? this.client.describe().policy_digest : undefined;
    return TelemetryEvent.fromResult(point, mode, result, durationMs, labels?.policy_id, labels?.annotators, digest);
  }
}

/** Runs an operation for a flow, which must block if the operation fails. */
export function operateOrBlock(point: InterventionPoint, operation: string, members: Record<string, unknown>): unknown {
  return orBlock(point, () => operate(operation, members));
}

export function orBlock<T>(point: InterventionPoint, work: () => T): T {
  try {
    return work();
  } catch (cause) {
    throw new AgentControlBlockedError(point, refusalFor(cause), { cause });
  }
}
