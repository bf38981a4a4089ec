import { isPlainObject } from "./convert.js";
import type { TelemetryEventType } from "./generated.js";
import { operate } from "./native.js";
import { writeVerdict } from "./results.js";
import {
  type Decision,
  EnforcementMode,
  InterventionPoint,
  type InterventionPointResult,
  type JsonObject,
} from "./types.js";

export type TelemetryEventFields = Omit<TelemetryEvent, "toJSON" | "toObject">;
export type TelemetryEventInit = Pick<TelemetryEventFields, "eventType" | "interventionPoint"> &
  Partial<TelemetryEventFields>;

const JSON_NAMES: Readonly<Record<keyof TelemetryEventFields, string>> = {
  eventType: "event_type",
  interventionPoint: "intervention_point",
  decision: "decision",
  reasonCode: "reason_code",
  errorClass: "error_class",
  policyId: "policy_id",
  annotators: "annotators",
  enforcementMode: "enforcement_mode",
  durationMs: "duration_ms",
  evidenceArtefact: "evidence_artefact",
  evidenceVerificationPointerKeys: "evidence_verification_pointer_keys",
  actionIdentity: "action_identity",
  metadata: "metadata",
};
const FIELDS = Object.keys(JSON_NAMES) as (keyof TelemetryEventFields)[];

/** Names, codes, digests and times about an evaluation, and nothing from its snapshot. */
export class TelemetryEvent {
  readonly eventType: TelemetryEventType;
  /** `unknown` for a request that names no valid point. */
  readonly interventionPoint: InterventionPoint | "unknown";
  readonly decision: Decision | null;
  readonly reasonCode: string | null;
  readonly errorClass: string | null;
  readonly policyId: string | null;
  readonly annotators: readonly string[];
  readonly enforcementMode: EnforcementMode | null;
  readonly durationMs: number | null;
  readonly evidenceArtefact: string | null;
  readonly evidenceVerificationPointerKeys: readonly string[];
  readonly actionIdentity: string | null;
  /** `policy_digest` tells which version of the manifest and policies decided. */
  readonly metadata: Readonly<Record<string, string>>;

  constructor(fields: TelemetryEventInit) {
    this.eventType = fields.eventType;
    this.interventionPoint = fields.interventionPoint;
    this.decision = fields.decision ?? null;
    this.reasonCode = fields.reasonCode ?? null;
    this.errorClass = fields.errorClass ?? null;
    this.policyId = fields.policyId ?? null;
    this.annotators = fields.annotators ?? [];
    this.enforcementMode = fields.enforcementMode ?? null;
    this.durationMs = fields.durationMs ?? null;
    this.evidenceArtefact = fields.evidenceArtefact ?? null;
    this.evidenceVerificationPointerKeys = fields.evidenceVerificationPointerKeys ?? [];
    this.actionIdentity = fields.actionIdentity ?? null;
    this.metadata = fields.metadata ?? {};
  }

  static fromResult(
    interventionPoint: InterventionPoint,
    mode: EnforcementMode,
    result: InterventionPointResult,
    durationMs: number,
    policyId?: string,
    annotators?: readonly string[],
    policyDigest?: string,
  ): TelemetryEvent {
    const { decision, reason, evidence } = result.verdict;
    const event = operate("telemetry_event", {
      intervention_point: interventionPoint,
      mode,
      verdict: writeVerdict({ decision, reason, evidence }),
      action_identity: result.actionIdentity,
      duration_ms: durationMs,
      policy_id: policyId,
      annotators: annotators ?? annotationNames(result),
      policy_digest: policyDigest,
    });
    return eventFromWire(event as JsonObject);
  }

  /** The form that every SDK writes. */
  toJSON(): Record<string, unknown> {
    return Object.fromEntries(FIELDS.map((field) => [JSON_NAMES[field], this[field]]));
  }

  toObject(): TelemetryEventFields {
    return Object.fromEntries(FIELDS.map((field) => [field, this[field]])) as TelemetryEventFields;
  }
}

export function eventFromWire(wire: JsonObject): TelemetryEvent {
  const fields: object = Object.fromEntries(FIELDS.map((field) => [field, wire[JSON_NAMES[field]]]));
  return new TelemetryEvent(fields as TelemetryEventInit);
}

/** The event for a refusal made in this package. It asks neither the library nor a server, which may be what failed. */
export function refusalEvent(
  ...[point, mode, result, durationMs, policyId, annotators, digest]: Parameters<typeof TelemetryEvent.fromResult>
): TelemetryEvent {
  return new TelemetryEvent({
    eventType: "decision",
    interventionPoint: Object.values(InterventionPoint).find((known) => known === point) ?? "unknown",
    enforcementMode: Object.values(EnforcementMode).find((known) => known === mode),
    decision: "deny",
    reasonCode: result.verdict.reason,
    errorClass: "runtime_error",
    policyId,
    annotators,
    durationMs,
    metadata: digest === undefined ? {} : { policy_digest: digest },
  });
}

function annotationNames({ policyInput }: InterventionPointResult): string[] {
  return isPlainObject(policyInput) && isPlainObject(policyInput.annotations)
    ? Object.keys(policyInput.annotations)
    : [];
}

function classify(reason: string | null | undefined): { reason_code: string | null; error_class: string | null } {
  return operate("telemetry_reason", { reason: reason ?? null }) as ReturnType<typeof classify>;
}

/** The reason if it looks like a code, else `policy_reason`: prose can quote the snapshot. */
export function safeReasonCode(reason: string | null | undefined): string | null {
  return classify(reason).reason_code;
}

export function errorClassFor(reason: string | null | undefined): string | null {
  return classify(reason).error_class;
}
