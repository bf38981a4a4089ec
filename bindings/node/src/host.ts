// What flows and guards need from an AgentControl, kept off its public surface.
import { AgentControlBlockedError } from "./errors.js";
import { encodeMembers } from "./json.js";
import { NativeRuntimeClient } from "./native-client.js";
import { operate, operateInBackground, readAnswer } from "./native.js";
import type { ControlOptions } from "./options.js";
import { eventsOf, isOwnRefusal, refusalFor } from "./results.js";
import { MultiSink, shielded, type TelemetrySink } from "./sinks.js";
import { eventFromWire, refusalEvent, TelemetryEvent } from "./telemetry.js";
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
  async describe(point: InterventionPoint, signal?: AbortSignal): Promise<RuntimeDescription | undefined> {
    try {
      return await this.client.describe?.(signal);
    } catch (cause) {
      signal?.throwIfAborted();
      throw new AgentControlBlockedError(point, refusalFor(cause), { cause });
    }
  }

  /** Runs an operation of docs/host-operations.md where the client does, which may be on its server. */
  async operate(operation: string, members: Record<string, unknown>, signal?: AbortSignal): Promise<unknown> {
    if (this.client.runOperation === undefined) {
      return operation.startsWith("stream_") ? operateInBackground(operation, members) : operate(operation, members);
    }
    return readAnswer(await this.client.runOperation(operation, encodeMembers(members), signal));
  }

  /** As `operate`, for a flow, which must block at `point` if the operation fails. */
  async operateOrBlock(
    point: InterventionPoint,
    operation: string,
    members: Record<string, unknown>,
    signal?: AbortSignal,
  ): Promise<unknown> {
    try {
      return await this.operate(operation, members, signal);
    } catch (cause) {
      signal?.throwIfAborted();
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
    const facts = [point, mode, result, durationMs, labels?.policy_id, labels?.annotators, digest] as const;
    return isOwnRefusal(result) ? refusalEvent(...facts) : TelemetryEvent.fromResult(...facts);
  }
}

export function orBlock<T>(point: InterventionPoint, work: () => T): T {
  try {
    return work();
  } catch (cause) {
    throw new AgentControlBlockedError(point, refusalFor(cause), { cause });
  }
}
