// Requests and results between the ABI's spelling and this package's.
import { ConversionError, isPlainObject, stillEquals, typeName } from "./convert.js";
import { BLOCKED_MESSAGE, Decision, type ReasonCode, RESERVED_PREFIX } from "./generated.js";
import { decode, decodeOrNothing, encode, encodeMembers, JsonText } from "./json.js";
import { addon, canLoad, errorIn, LibraryError, readAnswer, unusableAnswer } from "./native.js";
import type {
  Diagnostic,
  InterventionPointRequest,
  InterventionPointResult,
  JsonObject,
  JsonValue,
  Verdict,
} from "./types.js";

export interface WireResult {
  verdict: Verdict & { evidence?: { verification_pointers?: Record<string, string> } };
  transformed_policy_target?: JsonValue;
  transformed_policy_target_applied?: boolean;
  input_identity?: string | null;
  enforced_identity?: string | null;
  policy_input_frame?: string;
  policy_input?: JsonObject | null;
  diagnostics?: Diagnostic[];
  events?: JsonObject[];
  /** From a server, whose policies can be reloaded before the result is acted on. */
  policy_digest?: string;
}

export function encodeRequest(request: InterventionPointRequest, maxSnapshotBytes?: number): string {
  const mode = request.mode === undefined || request.mode === "enforce" ? "" : `,"mode":${encode(request.mode)}`;
  const telemetry = request.telemetry === true ? ',"telemetry":true' : "";
  const snapshot = encode(request.snapshot, maxSnapshotBytes);
  return `{"intervention_point":${JSON.stringify(request.interventionPoint)}${mode}${telemetry},"snapshot":${snapshot}}`;
}

const DECISIONS: readonly unknown[] = Object.values(Decision);

export function isResult(answer: unknown): answer is WireResult {
  return isPlainObject(answer) && isPlainObject(answer.verdict) && DECISIONS.includes(answer.verdict.decision);
}

/** What the `policy_input` operation calls the text that was judged: a request to `evaluate`, or one to `flow`. */
type RequestKind = "request" | "flow";

/** `request` is the text that was judged, from which the policy input is rebuilt on demand. */
export function readResult(wire: WireResult, request?: string, kind: RequestKind = "request"): InterventionPointResult {
  const { verdict } = wire;
  if (verdict.evidence?.verification_pointers !== undefined) {
    const { verification_pointers: verificationPointers, ...rest } = verdict.evidence;
    verdict.evidence = { ...rest, verificationPointers };
  }
  const applied = wire.transformed_policy_target_applied === true;
  const identity = wire.enforced_identity ?? undefined;
  const result: InterventionPointResult = {
    verdict,
    transformedPolicyTarget: applied ? wire.transformed_policy_target : undefined,
    transformedPolicyTargetApplied: applied,
    inputIdentity: wire.input_identity ?? undefined,
    enforcedIdentity: identity,
    actionIdentity: identity,
    diagnostics: wire.diagnostics ?? [],
  };
  if (request !== undefined) new Judged(result, wire, request, kind);
  return result;
}

/** A verdict as the ABI spells it. */
export function writeVerdict({ evidence, ...rest }: Verdict): Record<string, unknown> {
  if (!evidence) return rest;
  return { ...rest, evidence: { artefact: evidence.artefact, verification_pointers: evidence.verificationPointers } };
}

/** Makes a subclass put its private fields on an existing object. */
const Stamp = function (target: object) {
  return target;
} as unknown as new (target: object) => object;

/** For each policy input that has been handed out, the text of an object that has it as `policy_input`. */
const sourceTexts = new WeakMap<object, string>();

/** What a result keeps out of sight. Private fields leave it a plain object, and cost less than a WeakMap. */
class Judged extends Stamp {
  static readonly #accessor: PropertyDescriptor & ThisType<Judged> = {
    enumerable: true,
    configurable: true,
    get() {
      return this.#frame === undefined ? this.#input : (this.#input ??= this.#rebuild());
    },
    set(value: JsonValue) {
      this.#input = value;
      this.#frame = undefined;
    },
  };

  readonly #request: string;
  readonly #kind: RequestKind;
  readonly #wire: WireResult;
  #frame: string | undefined;
  #input: JsonValue | undefined;

  constructor(result: InterventionPointResult, wire: WireResult, request: string, kind: RequestKind) {
    super(result);
    this.#request = request;
    this.#kind = kind;
    this.#wire = wire;
    this.#frame = wire.policy_input_frame;
    Object.defineProperty(result, "policyInput", Judged.#accessor);
  }

  #reference(): string {
    return encodeMembers({ frame: this.#frame, [this.#kind]: new JsonText(this.#request) });
  }

  #rebuild(): JsonObject | undefined {
    return canLoad() ? readPolicyInput(addon().call(undefined, "policy_input", this.#reference())) : undefined;
  }

  static wire(result: object): WireResult | undefined {
    return #wire in result ? result.#wire : undefined;
  }

  static input(result: InterventionPointResult): JsonText | undefined {
    if (#frame in result && result.#frame !== undefined && result.#input === undefined) {
      return new JsonText(result.#reference());
    }
    const input = result.policyInput ?? undefined;
    return input === undefined ? undefined : new JsonText(sourceOf(input) ?? encodeMembers({ policy_input: input }));
  }
}

/** Reads the answer of the `policy_input` operation. */
export function readPolicyInput(answer: string): JsonObject {
  const { policy_input: input } = Object(decodeOrNothing(answer)) as WireResult;
  if (!isPlainObject(input)) throw errorIn(answer) ?? unusableAnswer("policy_input");
  sourceTexts.set(input, answer);
  return input;
}

/** Gives a result the policy input that came in its own text, if any did. */
export function withPolicyInput(
  result: InterventionPointResult,
  input: unknown,
  text: string,
): InterventionPointResult {
  if (!isPlainObject(input)) return result;
  sourceTexts.set(input, text);
  result.policyInput = input as JsonObject;
  return result;
}

/** The telemetry events that came with a result. */
export function eventsOf(result: InterventionPointResult): JsonObject[] | undefined {
  return Judged.wire(result)?.events;
}

/** The digest of the policies that gave a result, if it came with one. */
export function digestOf(result: InterventionPointResult): string | undefined {
  return Judged.wire(result)?.policy_digest;
}

/** A result's policy input as it is now, as the `judged` argument of an operation. */
export function judgedInput(result: InterventionPointResult): JsonText | undefined {
  return Judged.input(result);
}

/** JavaScript cannot tell `1.0` from `1`, so an input that is unchanged keeps the library's text. */
function sourceOf(input: unknown): string | undefined {
  const source = sourceTexts.get(Object(input) as object);
  return source !== undefined && stillEquals(input, (decode(source) as JsonObject).policy_input ?? null)
    ? source
    : undefined;
}

/** Returns `sha256:` and the digest of a policy input's canonical JSON. */
export function actionIdentity(policyInput: unknown): string {
  const source = sourceOf(policyInput);
  const text =
    source === undefined
      ? encode(policyInput)
      : addon().call(undefined, "policy_input", source).slice('{"policy_input":'.length, -1);
  return (readAnswer(addon().call(undefined, "identity", text)) as { identity: string }).identity;
}

/** A deny for a failure found here. It does without the library, which may be what failed. */
export function refusal(code: ReasonCode, detail: string): InterventionPointResult {
  return denial(RESERVED_PREFIX + code, [{ message: detail }]);
}

function denial(reason: string, diagnostics: Diagnostic[]): InterventionPointResult {
  const result = readResult({ verdict: { decision: "deny", reason, message: BLOCKED_MESSAGE }, diagnostics });
  ownRefusals.add(result);
  return result;
}

const ownRefusals = new WeakSet<InterventionPointResult>();

/** Whether a result was made here, and so holds nothing that a policy wrote. */
export function isOwnRefusal(result: InterventionPointResult): boolean {
  return ownRefusals.has(result);
}

/** The deny for an error on the way into the library. Other errors' texts could quote the snapshot. */
export function refusalFor(error: unknown): InterventionPointResult {
  if (error instanceof LibraryError) {
    return denial(error.reason, error.diagnostics.length > 0 ? error.diagnostics : [{ message: error.message }]);
  }
  if (error instanceof ConversionError) {
    const code = error.overLimit ? "resource_limit_exceeded" : "request_invalid";
    return refusal(code, `the value cannot be judged: ${error.message}`);
  }
  return refusal("request_invalid", `reading the value threw ${typeName(error)}`);
}
