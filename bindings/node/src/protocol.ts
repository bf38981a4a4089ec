// The events and answers of the `flow` operation, which docs/reference/host-operations.md describes.
import { ConversionError, hasToJson, isPlainObject, toJson, typeName } from "./convert.js";
import type { Edit } from "./edits.js";
import { RESERVED_PREFIX } from "./generated.js";
import { decodeOrNothing, JsonText } from "./json.js";
import { errorIn, LibraryError, unusableAnswer } from "./native.js";
import { digestOf, isResult, judgedInput, readResult, type WireResult, withPolicyInput } from "./results.js";
import {
  ApprovalOutcome,
  type EnforcementMode,
  InterventionPoint,
  type InterventionPointResult,
  type JsonObject,
  type JsonValue,
  type SuspensionRecord,
} from "./types.js";

export type Members = Record<string, unknown>;

/** What happened in the host. */
export interface FlowEvent {
  type: "value" | "stream" | "chunks" | "text" | "edited" | "resolution" | "result" | "resume" | "failed" | "note";
  /** The host's own object, for `value` and `edited`. For `failed`, it is a tool's error that is to be judged. */
  value?: unknown;
  /** The host's own result, which no answer repeats. */
  result?: InterventionPointResult;
  /** Gives the event's other members. It throws if they have no JSON form. */
  write?: () => Members;
  /** Gives the members that go with the value, and with each edited form of it. */
  beside?: (value: unknown) => Members;
}

export interface Reading {
  pass_through?: boolean;
  incremental?: boolean;
  step_bytes?: number;
  max_step_bytes?: number;
  max_bytes?: number;
  max_events?: number;
}

export interface StreamBody {
  sse?: string;
  events?: unknown[];
}

export interface Proceed {
  action: "proceed" | "release";
  next_point?: InterventionPoint;
  next_work?: (typeof WORKS)[number];
  skipped?: boolean;
  wants_failure?: boolean;
  other_arguments?: JsonObject;
  labels?: string[];
  reading?: Reading;
  value?: JsonValue;
  stream?: StreamBody;
  assembled?: JsonValue;
  /** What may leave of a stream of plain text. */
  text?: string;
}

export interface Ask {
  action: "ask";
  resolver?: string;
  timeout_ms?: number;
  /** Set if the question is for the host's framework. */
  pause?: boolean;
}

export type Answer = {
  intervention_point: InterventionPoint;
  result?: InterventionPointResult;
  events?: JsonObject[];
  state?: JsonText;
} & (
  | Proceed
  | Ask
  | { action: "edit"; edits: Edit[] }
  | { action: "evaluate"; snapshot: JsonObject; mode: EnforcementMode }
  | { action: "suspend"; record: SuspensionRecord; stream?: StreamBody }
  | { action: "block"; stream?: StreamBody }
);

const WORKS = [undefined, "act", "build_request", "select_output"] as const;
const POINTS = Object.values(InterventionPoint);
const ACTIONS = ["proceed", "release", "ask", "edit", "evaluate", "suspend", "block"];

const isOneOf = <T>(known: readonly T[], given: unknown): given is T => known.includes(given as T);
export const isPoint = (given: unknown) => isOneOf(POINTS, given);

/** Reads the three lines of an answer to `request`, and leaves the state as text. It throws if they are malformed. */
export function readFlowAnswer(text: string, request: string): Answer {
  const [head = "", resultLine = "", stateLine = ""] = text.split("\n", 3);
  if (!resultLine.startsWith('"result":') || !stateLine.startsWith('"state":')) {
    throw errorIn(text) ?? denialIn(text) ?? unusableAnswer("flow");
  }
  const resultText = resultLine.slice('"result":'.length, -1);
  const answer = decodeOrNothing(`${head}"result":${resultText}}`);
  if (!isWellFormed(answer)) throw unusableAnswer("flow");
  const wire = answer.result as WireResult | null;
  answer.result = wire ? withPolicyInput(readResult(wire, request, "flow"), wire.policy_input, resultText) : undefined;
  answer.state = new JsonText(stateLine.slice('"state":'.length, -1));
  return answer as unknown as Answer;
}

/** A paused evaluation that cannot go on, as after `close`, ends in a bare deny that the machine never saw. */
function denialIn(text: string): LibraryError | undefined {
  const result = decodeOrNothing(text);
  if (!isResult(result) || !result.verdict.reason?.startsWith(RESERVED_PREFIX)) return undefined;
  return new LibraryError({ ...result, reason: result.verdict.reason, message: result.verdict.reason });
}

/** Whatever stands in for a server can answer 200, and a flow would read a missing member as nothing to do. */
function isWellFormed(answer: unknown): answer is Members {
  return (
    isPlainObject(answer) &&
    isOneOf(ACTIONS, answer.action) &&
    isPoint(answer.intervention_point) &&
    isOneOf(WORKS, answer.next_work) &&
    (answer.next_work === undefined ? answer.next_point === undefined : isPoint(answer.next_point)) &&
    (answer.result === null || isResult(answer.result))
  );
}

export function valueEvent(value: unknown): FlowEvent {
  return { type: "value", value };
}

/** The event for a result that the machine did not evaluate itself. */
export function resultEvent(result: InterventionPointResult): FlowEvent {
  const { decision, reason, message, result_labels, transform } = result.verdict;
  const write = () => ({
    result: {
      verdict: { decision, reason, message, result_labels },
      transformed_policy_target: result.transformedPolicyTarget,
      // A client of the host's own may write null for "no target", and may not know of the flag.
      transformed_policy_target_applied:
        result.transformedPolicyTarget === null && (result.transformedPolicyTargetApplied ?? transform?.value === null),
      action_identity: result.actionIdentity,
      policy_digest: digestOf(result),
    },
    // The policy input is as large as the snapshot, and only these two decisions read it.
    judged: decision === "transform" || decision === "escalate" ? judgedInput(result) : undefined,
  });
  return { type: "result", result, write };
}

/** A resolver's answer as the ABI spells it. Anything that is not one is a failure. */
export function writeResolution(resolution: unknown): Members {
  const { outcome, actionIdentity, approver } = (resolution ?? {}) as Members;
  if (!isOneOf(Object.values(ApprovalOutcome), outcome)) return { outcome: "failed" };
  return {
    outcome,
    action_identity: typeof actionIdentity === "string" ? actionIdentity : undefined,
    approver: typeof approver === "string" ? approver : undefined,
  };
}

/** A guarded function's arguments after the first, by position. */
export function writeOtherArguments(others: readonly unknown[], maxSnapshotBytes?: number): JsonObject | undefined {
  const convert = (value: unknown): JsonValue | undefined => {
    try {
      return toJson(value, maxSnapshotBytes);
    } catch (error) {
      // Otherwise padding an argument would hide it from the policy.
      if (error instanceof ConversionError && error.overLimit) throw error;
      return undefined;
    }
  };
  // Plain data loses only the parts that have no JSON form, so that a NaN cannot hide what is beside it.
  const shown = new Map<unknown, JsonValue>();
  const show = (value: unknown): JsonValue => {
    const known = shown.get(value);
    if (known !== undefined) return known;
    let result: JsonValue = { $unreadable: typeName(value) };
    shown.set(value, result);
    if (Array.isArray(value)) result = Array.from(value, show);
    else if (isPlainObject(value) && !hasToJson(value)) {
      const present = Object.entries(value).filter(([, member]) => member !== undefined);
      result = Object.fromEntries(present.map(([name, member]) => [name, show(member)]));
    } else result = value === undefined || value === null ? null : (convert(value) ?? result);
    shown.set(value, result);
    return result;
  };
  if (others.length === 0) return undefined;
  return Object.fromEntries(others.map((argument, index) => [index + 1, convert(argument) ?? show(argument)]));
}

/** The inverse, for the arguments that a record approved. One that the policy could not read is undefined. */
export function readOtherArguments(approved: JsonObject = {}): unknown[] {
  const positions = Object.keys(approved).filter((key) => /^\d{1,3}$/.test(key));
  return Array.from({ length: Math.max(0, ...positions.map(Number)) }, (_, index) => approved[index + 1]);
}
