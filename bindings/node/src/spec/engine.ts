// One loaded manifest, with the host's callbacks. All of it is synchronous.
import { debuglog } from "node:util";
import { typeName } from "../convert.js";
import { InterventionPoint } from "../generated.js";
import { decode, encode, encodeMembers } from "../json.js";
import { addon, readAnswer, type RuntimeHandle } from "../native.js";
import { type DispatchStep, envAnswer, type IoStep, isPaused, openRuntime } from "../steps.js";
import { shielded } from "../sinks.js";
import type { Diagnostic, JsonObject } from "../types.js";
import { translated } from "./operations.js";
import type { HostOptions, Verdict } from "./types.js";

export const POINTS: readonly string[] = Object.values(InterventionPoint);

const LEVELS = ["off", "external", "full"];
const CALLBACKS = ["annotatorDispatcher", "policyDispatcher", "telemetrySink"] as const;
const OPTIONS: readonly string[] = [...CALLBACKS, "perfTelemetry", "limits", "strictBuiltinErrors"];
const debug = debuglog("libacs");

export class Engine {
  readonly points: readonly string[];
  readonly #handle: RuntimeHandle;
  readonly #host: HostOptions;

  constructor(source: Record<string, string>, bundles: unknown, host: HostOptions) {
    const unknown = Object.keys(host).find((name) => !OPTIONS.includes(name));
    if (unknown !== undefined) throw new TypeError(`there is no option ${unknown}; use ${OPTIONS.join(", ")}`);
    const wrong = CALLBACKS.find((name) => host[name] != null && typeof host[name] !== "function");
    if (wrong !== undefined) throw new TypeError(`${wrong} must be a function`);
    const level = LEVELS.indexOf(host.perfTelemetry ?? "off");
    if (level < 0) throw new TypeError(`perfTelemetry must be one of ${LEVELS.join(", ")}`);
    this.#host = { ...host };
    try {
      this.#handle = openRuntime({
        ...source,
        api_0_4: { bundles, limits: host.limits },
        host_annotators: host.annotatorDispatcher != null,
        host_policies: host.policyDispatcher != null,
        perf_telemetry: level,
        strict_builtin_errors: host.strictBuiltinErrors,
      });
    } catch (error) {
      throw translated(error);
    }
    const { points } = readAnswer(this.#call("describe", "{}")) as { points: object };
    this.points = POINTS.filter((name) => name in points);
  }

  #call(operation: string, text: string): string {
    return addon().call(this.#handle, operation, text);
  }

  evaluate(point: string, context: unknown): Verdict {
    const sink = this.#host.telemetrySink;
    const request = { intervention_point: point, snapshot: context ?? null, telemetry: sink != null };
    let text = this.#call("evaluate", encodeMembers(request));
    while (isPaused(text)) {
      const step = decode(text) as DispatchStep | IoStep;
      text = this.#call("answer", step.need === "io" ? envAnswer(step) : encode({ id: step.id, ...this.#ask(step) }));
    }
    const answer = decode(text) as { verdict: Verdict; diagnostics?: Diagnostic[]; events?: JsonObject[] };
    if (answer.diagnostics) {
      const cause = answer.diagnostics.map((diagnostic) => diagnostic.message).join("; ");
      if (answer.verdict.reason === "runtime_error:request_invalid") {
        throw new TypeError(`the context is not a JSON object: ${cause}`);
      }
      debug("%s: %s", answer.verdict.reason, cause);
    }
    for (const event of answer.events ?? []) shielded(() => sink?.(event));
    return answer.verdict;
  }

  #ask(step: DispatchStep): object {
    const { annotatorDispatcher, policyDispatcher } = this.#host;
    try {
      const output =
        step.need === "policy"
          ? policyDispatcher?.(step.invocation)
          : annotatorDispatcher?.(step.name, step.config, step.input);
      if (typeof (output as { then?: unknown } | null | undefined)?.then !== "function") {
        return { output: encode(output) };
      }
      Promise.resolve(output).catch(() => undefined);
      return { failure: "failed", detail: "it returned a promise, and this API is synchronous" };
    } catch (error) {
      // Its text could quote the context.
      return { failure: "failed", detail: `it threw ${typeName(error)}` };
    }
  }
}
