import type { JsonObject, JsonValue } from "../types.js";
import type { DEFAULT_LIMITS } from "./generated.js";

/** A verdict in the form of agent-hooks. A warning is an allow, and an escalation a deny with `approval`. */
export interface Verdict {
  decision: "allow" | "deny" | "transform";
  reason?: string;
  message?: string;
  warnings?: { reason?: string; message?: string }[];
  approval?: JsonObject;
  transform?: { path: string; value: JsonValue };
  evidence?: { artefact?: string; verification_pointers?: Record<string, string> };
  result_labels?: string[];
}

export type Limits = Partial<Record<keyof typeof DEFAULT_LIMITS, number>>;

/** Each callback is synchronous. A dispatcher that throws, or returns a promise, denies. */
export interface HostOptions {
  annotatorDispatcher?: (name: string, annotator: JsonObject, policyInput: JsonObject) => unknown;
  policyDispatcher?: (invocation: JsonObject) => unknown;
  telemetrySink?: (event: JsonObject) => unknown;
  perfTelemetry?: "off" | "external" | "full";
  limits?: Limits;
  /** `false` makes a Rego built-in that fails undefined, as in Microsoft's SDK. */
  strictBuiltinErrors?: boolean;
}

export interface RegoBundle {
  modules?: Record<string, string>;
  data?: { mount?: string[]; document: JsonValue }[];
}

export interface ValidationDiagnostic {
  code: string;
  message: string;
  severity: "error";
  field: string | null;
}

export type StreamTrack = "request" | "response";
export type StreamSourceType = "user_request" | "model_generated";
export type SegmentOutcome = "cleared" | "transformed" | "denied";

export interface StreamConfig {
  safetyLevel: "blocking" | "complete" | "deferred";
  requestTasks?: string[];
  responseTasks?: string[];
  requestStartRuneOffset?: number;
  responseStartRuneOffset?: number;
}

export type StreamEndReason =
  | { kind: "complete" }
  | { kind: "denied" | "rewritten"; track: StreamTrack; task: string; start: number; end: number }
  | { kind: "failed"; reason: string; message: string };

export interface StreamWatermark {
  track: StreamTrack;
  confirmed: number;
  received: number;
  pending: number;
  tasks: string[];
}
