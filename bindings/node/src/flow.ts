// Takes an action's values through the points around it.
import { stillEquals, toJson } from "./convert.js";
import { applyEdits, type Edit } from "./edits.js";
import { blockedBy, enforce } from "./enforcement.js";
import { AgentControlBlockedError } from "./errors.js";
import { type Evaluator, Host, orBlock } from "./host.js";
import type { LabelTracker } from "./labels.js";
import { checkMode, membersOf, type RunOptions } from "./options.js";
import { judgedInput, refusal, refusalFor, type WireResult } from "./results.js";
import type { EnforcementMode, InterventionPoint, InterventionPointResult, JsonValue, Snapshot } from "./types.js";

interface Plan {
  skip: InterventionPoint[];
  blocked?: { intervention_point: InterventionPoint; result: WireResult };
}

/** A value that may be acted on. */
export interface Released<T> {
  value: T;
  /** The value as later snapshots show it, whatever the action does to `value`. */
  shown: unknown;
  result: InterventionPointResult;
}

/** Call it with no `await` before the action, since it checks that the value is still what was judged. */
export type Release<T> = () => Released<T>;

export class Flow {
  readonly #host: Host;
  readonly #options: RunOptions;
  readonly #snapshot: Snapshot;
  readonly #mode: EnforcementMode;
  readonly #labelTracker: LabelTracker | undefined;
  #plan: Plan = { skip: [] };
  /** The runtime's limits under their JSON names, if its client gives them. */
  limits: Readonly<Record<string, number>> = {};

  private constructor(host: Host, options: RunOptions) {
    this.#host = host;
    this.#options = options;
    this.#snapshot = { ...membersOf(options.snapshot) };
    this.#mode = checkMode(options.mode);
    this.#labelTracker = options.labelTracker ?? host.options.labelTracker;
  }

  /** `points` are all that the flow will pass, in order. */
  static async open(
    control: Evaluator,
    points: readonly [InterventionPoint, ...InterventionPoint[]],
    options: RunOptions = {},
  ): Promise<Flow> {
    const flow = new Flow(Host.of(control), options);
    try {
      await flow.#makePlan(points);
    } catch (error) {
      if (!flow.enforcing) return flow;
      if (error instanceof AgentControlBlockedError) flow.#host.report(points[0], flow.#mode, error.result, 0);
      throw error;
    }
    return flow;
  }

  get enforcing(): boolean {
    return this.#mode === "enforce";
  }

  skips(point: InterventionPoint): boolean {
    return this.#plan.skip.includes(point);
  }

  async #makePlan(points: readonly [InterventionPoint, ...InterventionPoint[]]): Promise<void> {
    const description = await this.#host.describe(points[0], this.#options.signal);
    if (description === undefined) return;
    this.limits = description.limits;
    if (points.every((point) => point in description.points)) return;
    this.#plan = (await this.#operate(points[0], "plan_flow", {
      points,
      bound: Object.keys(description.points),
      unbound_points: this.#host.options.unboundPoints,
    })) as Plan;
  }

  #operate(point: InterventionPoint, operation: string, members: Record<string, unknown>): Promise<unknown> {
    return this.#host.operateOrBlock(point, operation, members, this.#options.signal);
  }

  /** Judges `value` and enforces the verdict. `place` gives the snapshot members that hold it. */
  async pass<T>(point: InterventionPoint, value: T, place: (shown: unknown) => Snapshot): Promise<Release<T>> {
    this.#options.signal?.throwIfAborted();
    if (this.skips(point)) return () => untouched(value, value, skipped());
    let judged: JsonValue;
    let snapshot: Snapshot;
    try {
      judged = toJson(value, this.limits.max_snapshot_bytes);
      snapshot = { ...this.#snapshot, ...place(judged) };
      if (this.#labelTracker) snapshot = await this.#withLabels(snapshot, this.#labelTracker);
    } catch (cause) {
      this.#options.signal?.throwIfAborted();
      const result = refusalFor(cause);
      this.#host.report(point, this.#mode, result, 0);
      this.refuse(point, result, { cause });
      return () => untouched(value, value, result);
    }
    const result = await this.#host.control.evaluateInterventionPoint(point, snapshot, this.#mode, this.#options);
    let edits: Edit[] | undefined;
    if (this.enforcing) {
      await enforce(this.#host, point, result, this.#options, () => !stillEquals(value, judged));
      this.requireLaterPoints();
      if (result.verdict.decision === "transform") edits = await this.#editsOf(point, result);
    }
    return () => {
      this.#options.signal?.throwIfAborted();
      const released = this.enforcing ? release(point, value, judged, result, edits) : untouched(value, judged, result);
      this.#labelTracker?.record(result);
      return released;
    };
  }

  async #withLabels(snapshot: Snapshot, { labels }: LabelTracker): Promise<Snapshot> {
    const members = { labels, snapshot_ifc: snapshot.ifc };
    const { ifc } = (await this.#host.operate("carry_labels", members, this.#options.signal)) as Snapshot;
    return { ...snapshot, ifc };
  }

  async #editsOf(point: InterventionPoint, result: InterventionPointResult): Promise<Edit[]> {
    const target = result.transformedPolicyTarget;
    // A client of the host's own may write null for "no target", and may not know of the flag.
    const meansNull = result.transformedPolicyTargetApplied ?? result.verdict.transform?.value === null;
    if (target === undefined || (target === null && !meansNull)) {
      throw new AgentControlBlockedError(point, refusal("transform_invalid", "the result has no transformed target"));
    }
    const answer = (await this.#operate(point, "write_back", {
      intervention_point: point,
      transformed_policy_target: target,
      judged: orBlock(point, () => judgedInput(result)),
    })) as { edits: Edit[] } | { result: WireResult };
    if ("result" in answer) throw blockedBy(point, answer.result);
    return answer.edits;
  }

  /** Blocks before an action whose outcome would be denied for want of a policy. */
  requireLaterPoints(): void {
    const { blocked } = this.#plan;
    if (blocked) throw blockedBy(blocked.intervention_point, blocked.result);
  }

  /** Blocks something that cannot be judged. It returns only in evaluate_only. */
  refuse(point: InterventionPoint, result: InterventionPointResult, options?: ErrorOptions): InterventionPointResult {
    if (this.enforcing) throw new AgentControlBlockedError(point, result, options);
    return result;
  }
}

/** The result for a point that `unboundPoints: "skip"` left out. */
export function skipped(): InterventionPointResult {
  return { verdict: { decision: "allow" }, transformedPolicyTargetApplied: false, diagnostics: [] };
}

function untouched<T>(value: T, shown: unknown, result: InterventionPointResult): Released<T> {
  return { value, shown, result };
}

function release<T>(
  point: InterventionPoint,
  value: T,
  judged: JsonValue,
  result: InterventionPointResult,
  edits: readonly Edit[] | undefined,
): Released<T> {
  if (!stillEquals(value, judged)) {
    throw new AgentControlBlockedError(
      point,
      refusal("approval_action_mismatch", "the value changed after it was judged"),
    );
  }
  if (edits === undefined) return untouched(value, judged, result);
  return orBlock(point, () => {
    const edited = applyEdits(value, edits) as T;
    return { value: edited, shown: toJson(edited), result };
  });
}
