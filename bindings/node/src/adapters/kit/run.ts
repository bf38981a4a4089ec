// An adapter, and one run of an agent under its settings.
import type { AgentControl } from "../../control.js";
import { stillEquals, toJson } from "../../convert.js";
import { misuse } from "../../errors.js";
import { FLOWS } from "../../generated.js";
import { refuseUnknown } from "../../options.js";
import type { InterventionPoint, JsonValue } from "../../types.js";
import { type AgentAdapterOptions, anySignal, boundPoints, checkedGuard, forRun, type Guard } from "./guard.js";
import { inContext, withSnapshot } from "./guard.js";
import { ModelCall, type ModelCallOptions, type ResponseShape } from "./model-call.js";
import { openFlow, Passage } from "./passage.js";
import { TextFlow } from "./text.js";
import { type Approving, ToolCall } from "./tool-call.js";

const OPTIONS = [
  ...["session", "snapshot", "mode", "approvalResolver", "onBlockedTool", "pauseForApproval", "unguardedTools"],
  ...["streamRelease", "streamHoldback", "streamAnnotatorStep", "labelTracker", "signal"],
];

/** What an adapter keeps between runs. Any number of them may share it. */
export class Adapter<Context = unknown> {
  /** @internal */
  readonly guard: Guard;

  constructor(control: AgentControl, options: AgentAdapterOptions<Context> = {}) {
    refuseUnknown(options, OPTIONS);
    this.guard = checkedGuard(control, { ...options, pauseForApproval: options.pauseForApproval ?? true });
  }

  /** `context` is the application's own, `conversationId` is the framework's, and `signal` cancels the run. */
  async start(context?: Context, conversationId?: unknown, signal?: AbortSignal): Promise<Run> {
    const options = { ...this.guard.options, signal: anySignal(this.guard.options.signal, signal) };
    const guard = inContext({ ...this.guard, options }, context, conversationId);
    const run = new Run(guard, await boundPoints(guard, "input"));
    if (Object.values(run.guards).flat().length > 0) return run;
    throw misuse("adapter_unsupported", "the manifest binds no point that an agent's run passes");
  }
}

/** @internal A wrapper's run passes `input` and `output` whatever the manifest binds, unless its flow is "model". */
export async function startWrapped(guard: Guard): Promise<Run> {
  const isBound = await boundPoints(guard, "input");
  const judgesRun = guard.options.flow !== "model";
  return new Run(guard, (point) => (point === "input" || point === "output" ? judgesRun : isBound(point)));
}

/** A pair of points applies if the manifest binds either of them. */
export class Run {
  /** What passed `input`. An adapter sets it for a run that it takes up in the middle. */
  input: unknown;
  /** The text that the run has handed to its caller, likewise, with a newline between responses. */
  said = "";
  /** @internal Aborts when the run is cancelled, or when a block ends it. The reason is then that block. */
  readonly signal: AbortSignal;
  /** @internal */
  readonly guard: Guard & { latch: AbortController };
  /** @internal Each list has the run's guard, or is empty if those points do not apply. */
  readonly guards: Readonly<Record<"run" | "model" | "tool", readonly Guard[]>>;
  #answer: JsonValue | undefined;

  /** @internal */
  constructor(given: Guard, isBound: (point: InterventionPoint) => boolean) {
    const guard = (this.guard = forRun(given));
    const of = (kind: keyof typeof FLOWS) => (FLOWS[kind].some(({ point }) => isBound(point)) ? [guard] : []);
    this.guards = { run: of("run"), model: of("model"), tool: of("tool") };
    this.signal = guard.options.signal ?? guard.latch.signal;
  }

  async judgeInput<T>(value: T): Promise<T> {
    return (this.input = await new Passage(this.guards.run, (guard) => openFlow(guard, { kind: "run" })).enter(value));
  }

  /** Judges an answer, unless it has passed already as the text of a model's response. */
  async judgeOutput<T>(value: T): Promise<T> {
    this.throwIfStopped();
    if (this.guards.run.length === 0 || (this.#answer !== undefined && stillEquals(value, this.#answer))) return value;
    const output = this.openOutput();
    const judged = await new Passage(this.guards.run, () => output).judging(() => output.end(value));
    this.noteSaid("", { value: judged });
    return judged;
  }

  toolCall(name: string, id?: string, { approval, confirmed }: Approving = {}): ToolCall {
    return new ToolCall(this.guards.tool, name, id === "" ? undefined : id, { approval, confirmed });
  }

  /** The text of a `nested` agent is a tool's result, and not the run's output. */
  modelCall(shape: ResponseShape, options: ModelCallOptions & { nested?: boolean } = {}): ModelCall {
    return new ModelCall(this.guards.model, shape, options.nested ? undefined : this, options);
  }

  /** @internal Throws the block that ended the run, if one did. A framework may have swallowed it or put it inside another error. */
  throwIfStopped(): void {
    this.guard.latch.signal.throwIfAborted();
  }

  /** @internal Ends the run for a cause that the adapter found, and throws. Nothing is permitted in it afterwards. */
  stop(cause: unknown): never {
    this.guard.latch.abort(cause);
    throw this.guard.latch.signal.reason;
  }

  /** @internal */
  openOutput(earlier = ""): TextFlow {
    const guard = this.input === undefined ? this.guard : withSnapshot(this.guard, { input: this.input });
    return new TextFlow(guard, "output", undefined, earlier);
  }

  /** @internal */
  noteSaid(text: string, answer: { value: unknown } | undefined): void {
    this.said = [this.said, text].filter(Boolean).join("\n");
    try {
      this.#answer = answer && toJson(answer.value);
    } catch {
      // Only a run that enforces nothing lets such a value through.
      this.#answer = undefined;
    }
  }
}
