import { setMaxListeners } from "node:events";
import { fileURLToPath } from "node:url";
import { typeName } from "./convert.js";
import { decode, encode } from "./json.js";
import { type Addon, addon, errorIn, LibraryError, readAnswer, type RuntimeHandle } from "./native.js";
import { LIBRARY_OPTIONS, readArguments, RUNTIME_OPTIONS, type RuntimeOptions } from "./options.js";
import { encodeRequest, readResult, refusalFor, type WireResult } from "./results.js";
import { shielded } from "./sinks.js";
import { type Question, type DispatchStep, envAnswer, type IoStep, isPaused, openRuntime } from "./steps.js";
import type {
  AnnotatorDispatcher,
  InterventionPointRequest,
  InterventionPointResult,
  JsonObject,
  PerfTelemetry,
  PolicyDispatcher,
  PolicyLabels,
  RuntimeClient,
  RuntimeDescription,
} from "./types.js";
import { attempt } from "./waiting.js";

/** YAML or JSON text, its UTF-8 bytes, or the data. */
export type Manifest = string | Uint8Array | object;

type RuntimeArguments =
  | [options: RuntimeOptions]
  | [annotatorDispatcher?: AnnotatorDispatcher, policyDispatcher?: PolicyDispatcher, perfTelemetry?: PerfTelemetry];

/** The key of a method for this package alone. */
export const callRuntime = Symbol("callRuntime");

const PLACES = ["sessionStore", "auditLog", "record"] as const;

const pathOf = (place: unknown): unknown =>
  place instanceof URL && place.protocol === "file:" ? fileURLToPath(place) : place;

/** The members of a configuration that say where the manifest is. */
class Source {
  constructor(readonly members: Record<string, unknown>) {}
}

export function manifestText(manifest: Manifest): string {
  if (typeof manifest === "string") return manifest;
  return manifest instanceof Uint8Array ? new TextDecoder("utf-8", { fatal: true }).decode(manifest) : encode(manifest);
}

/** A runtime in this process. It loads synchronously, and throws if the manifest or a policy is bad. */
export class NativeRuntimeClient implements RuntimeClient {
  readonly #addon: Addon;
  readonly #handle: RuntimeHandle;
  readonly #annotators: AnnotatorDispatcher | undefined;
  readonly #policies: PolicyDispatcher | undefined;
  readonly #auditSink: ((line: JsonObject) => unknown) | undefined;
  #description: RuntimeDescription;
  readonly #maxSnapshotBytes: number | undefined;

  constructor(manifest: Manifest, ...given: RuntimeArguments) {
    const positions = ["annotatorDispatcher", "policyDispatcher", "perfTelemetry"];
    const options: RuntimeOptions = readArguments(given, positions, RUNTIME_OPTIONS);
    this.#annotators = withMethod(options.annotatorDispatcher, "annotatorDispatcher", "dispatch");
    this.#policies = withMethod(options.policyDispatcher, "policyDispatcher", "evaluate");
    this.#auditSink = typeof options.auditLog === "function" ? options.auditLog : undefined;
    this.#addon = addon();
    this.#handle = openRuntime({
      ...(manifest instanceof Source ? manifest.members : { manifest: manifestText(manifest) }),
      ...Object.fromEntries(LIBRARY_OPTIONS.map((name) => [snakeCase(name), options[name]])),
      ...Object.fromEntries(PLACES.map((name) => [snakeCase(name), pathOf(options[name])])),
      ...(this.#auditSink && { audit_log: undefined, host_audit: true }),
      host_annotators: this.#annotators !== undefined,
      host_policies: this.#policies !== undefined,
    });
    this.#description = deepFreeze(readAnswer(this.#call("describe", "{}"))) as RuntimeDescription;
    this.#maxSnapshotBytes = this.#description.limits.max_snapshot_bytes;
  }

  static fromPath(path: string | URL, ...given: RuntimeArguments): NativeRuntimeClient {
    return new this(new Source({ manifest_path: path instanceof URL ? fileURLToPath(path) : path }), ...given);
  }

  static fromUrl(url: string | URL, sha256?: string, ...given: RuntimeArguments): NativeRuntimeClient {
    return new this(new Source({ manifest_url: url, manifest_sha256: sha256 ?? undefined }), ...given);
  }

  static fromManifestChain(manifests: readonly Manifest[], ...given: RuntimeArguments): NativeRuntimeClient {
    return new this(new Source({ manifest_chain: manifests.map(manifestText) }), ...given);
  }

  /** Any failure is a result that denies. It rejects only if the request's signal aborts. */
  async evaluateInterventionPoint(request: InterventionPointRequest): Promise<InterventionPointResult> {
    const { signal } = request;
    signal?.throwIfAborted();
    try {
      const text = encodeRequest(request, this.#maxSnapshotBytes);
      let answer = this.#call("evaluate", text);
      if (isPaused(answer)) answer = await this.#finish(answer, signal);
      this.#forwardAudit();
      return readResult(readAnswer(answer) as WireResult, text);
    } catch (error) {
      signal?.throwIfAborted();
      return refusalFor(error);
    }
  }

  /** Runs an operation on this runtime, and sees any evaluation in it to its end. */
  async [callRuntime](operation: string, text: string, signal: AbortSignal | undefined, isLong: boolean) {
    let answer = isLong ? await this.#callInBackground(operation, text, signal) : this.#call(operation, text);
    if (isPaused(answer)) answer = await this.#finish(answer, signal);
    this.#forwardAudit();
    return answer;
  }

  /** Reads the manifest and its policies again. If they are bad, it throws and keeps the old ones. */
  reload(): void {
    this.#description = deepFreeze(readAnswer(this.#call("reload", "{}"))) as RuntimeDescription;
  }

  describe(): RuntimeDescription {
    return this.#description;
  }

  policyLabels(): PolicyLabels {
    return this.#description.points;
  }

  /** Frees the runtime without waiting for the garbage collector. Later evaluations deny. */
  close(): void {
    this.#addon.close(this.#handle);
  }

  #call(operation: string, text: string): string {
    return this.#addon.call(this.#handle, operation, text);
  }

  #forwardAudit(): void {
    const sink = this.#auditSink;
    if (sink === undefined) return;
    const { lines = [] } = decode(this.#call("audit_lines", "{}")) as { lines?: string[] };
    for (const line of lines) shielded(() => sink(decode(line) as JsonObject));
  }

  async #callInBackground(operation: string, text: string, signal: AbortSignal | undefined): Promise<string> {
    const outcome = await attempt(() => this.#addon.callInBackground(this.#handle, operation, text), undefined, signal);
    if (outcome.status === "done") return outcome.value;
    const message = "the answer could not be read from the library";
    throw new LibraryError({ reason: "runtime_error:resource_limit_exceeded", message });
  }

  async #finish(paused: string, signal: AbortSignal | undefined): Promise<string> {
    const ahead: Ahead = { answers: new Map(), stop: new AbortController() };
    const stop = () => {
      if (ahead.answers.size > 0) ahead.stop.abort();
    };
    signal?.addEventListener("abort", stop);
    try {
      let answer = paused;
      while (isPaused(answer)) answer = await this.#advance(answer, ahead, signal);
      return answer;
    } finally {
      signal?.removeEventListener("abort", stop);
      stop();
    }
  }

  /** Gives a paused evaluation what it needs. */
  async #advance(paused: string, ahead: Ahead, signal: AbortSignal | undefined): Promise<string> {
    const step = decode(paused) as DispatchStep | IoStep;
    try {
      const answer =
        step.need === "io"
          ? await this.#callInBackground("answer", envAnswer(step), signal)
          : await this.#dispatch(step, ahead, signal);
      const error = errorIn(answer);
      if (error) throw error;
      return answer;
    } catch (error) {
      this.#call("cancel", `{"id":${step.id}}`);
      throw error;
    }
  }

  async #dispatch(step: DispatchStep, ahead: Ahead, signal: AbortSignal | undefined): Promise<string> {
    const answer = (step.was_ahead && ahead.answers.get(step.name)) ?? this.#ask(step, signal);
    if (step.ahead) setMaxListeners(0, ahead.stop.signal);
    for (const later of step.ahead ?? []) {
      const asked = this.#ask(later, ahead.stop.signal);
      // After a failure or an abort, nothing awaits it.
      asked.catch(() => undefined);
      ahead.answers.set(later.name, asked);
    }
    return this.#call("answer", JSON.stringify({ id: step.id, ...(await answer) }));
  }

  async #ask(step: Question, signal: AbortSignal | undefined): Promise<object> {
    const dispatch = () =>
      step.need === "policy"
        ? this.#policies?.evaluate(step.invocation)
        : this.#annotators?.dispatch(step.name, step.config, step.input);
    const outcome = await attempt(dispatch, step.timeout_ms, signal);
    let answer: object = { failure: "timed_out" };
    try {
      if (outcome.status === "failed") throw outcome.error;
      if (outcome.status === "done") answer = { output: encode(outcome.value) };
    } catch (error) {
      if (!reportsTimeout(error)) answer = { failure: "failed", detail: `the host threw ${typeName(error)}` };
    }
    return answer;
  }
}

/** The annotators that were started ahead of their turn. Their timers would keep the process alive unless stopped. */
interface Ahead {
  answers: Map<string | undefined, Promise<object>>;
  stop: AbortController;
}

function reportsTimeout(error: unknown): boolean {
  const text = typeof error === "string" ? error : (error as { message?: unknown } | null | undefined)?.message;
  return typeof text === "string" && text.includes("runtime_error:annotation_timeout");
}

function withMethod<T extends object>(
  value: T | undefined | null,
  name: string,
  method: keyof T & string,
): T | undefined {
  if (value === undefined || value === null) return undefined;
  if (typeof value[method] !== "function") throw new TypeError(`${name} must be an object with a ${method} method`);
  return value;
}

function snakeCase(name: string): string {
  return name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
}

function deepFreeze(value: unknown): unknown {
  if (typeof value === "object" && value !== null) Object.values(value).forEach(deepFreeze);
  return Object.freeze(value);
}
