// The flows: which points surround each kind of action, and what their snapshots hold.
import { blockedBy, writeResolution } from "./enforcement.js";
import { AgentControlBlockedError } from "./errors.js";
import { Flow } from "./flow.js";
import { type Evaluator, Host } from "./host.js";
import { mergeOptions, type RunOptions, type ToolRunOptions } from "./options.js";
import { refusal, type WireResult } from "./results.js";
import {
  type ApprovalResolution,
  type Awaitable,
  type GuardedModelTurnResult,
  InterventionPoint,
  type InterventionPointResult,
  type JsonObject,
  type JsonValue,
  type ModelRunResult,
  type ResumeResult,
  type RunResult,
  type Snapshot,
  type SuspensionRecord,
  type ToolRunResult,
} from "./types.js";

export type Execute<In, Out> = (value: In) => Awaitable<Out>;

export interface GuardedSession<Agent = unknown> {
  /** The agent's description after any transform at `agent_startup`. */
  readonly agent: Agent;
  /** What `agent_shutdown` will judge. */
  summary: unknown;
}

export async function run<In, Out>(
  control: Evaluator,
  input: In,
  execute: Execute<In, Out>,
  options?: RunOptions,
): Promise<RunResult<Out>> {
  const flow = await Flow.open(control, ["input", "output"], options);
  const before = (await flow.pass("input", input, (shown) => ({ input: shown })))();
  const output = await execute(before.value);
  const after = (await flow.pass("output", output, (shown) => ({ input: before.shown, output: shown })))();
  return { value: after.value, inputResult: before.result, outputResult: after.result };
}

export function checkToolCallId(id: unknown): string | undefined {
  if (id === undefined || id === null) return undefined;
  if (typeof id !== "string") throw new TypeError("toolCallId must be a string");
  if (id === "") throw new Error("toolCallId must not be empty");
  return id;
}

export async function runTool<In, Out>(
  control: Evaluator,
  name: string,
  args: In,
  execute: Execute<In, Out>,
  options?: ToolRunOptions,
): Promise<ToolRunResult<Out>> {
  const id = checkToolCallId(options?.toolCallId);
  const call = (shown: unknown) => ({
    tool_call: id === undefined ? { name, args: shown } : { name, args: shown, id },
  });
  const flow = await Flow.open(control, ["pre_tool_call", "post_tool_call"], options);
  const before = (await flow.pass("pre_tool_call", args, call))();
  const output = await execute(before.value);
  const after = (
    await flow.pass("post_tool_call", output, (shown) => ({ ...call(before.shown), tool_result: shown }))
  )();
  return { value: after.value, preToolCallResult: before.result, postToolCallResult: after.result };
}

async function callModel<In, Out>(
  flow: Flow,
  request: In,
  execute: Execute<In, Out>,
  context: Snapshot,
): Promise<ModelRunResult<Out>> {
  if (flow.enforcing && (request as { stream?: unknown } | null | undefined)?.stream === true) {
    flow.refuse(
      "pre_model_call",
      refusal("streaming_unsupported", "the request asks for a stream; use runModelStream"),
    );
  }
  const before = (await flow.pass("pre_model_call", request, (shown) => ({ ...context, model_request: shown })))();
  const response = await execute(before.value);
  const place = (shown: unknown) => ({ ...context, model_request: before.shown, model_response: shown });
  const after = (await flow.pass("post_model_call", response, place))();
  return { value: after.value, preModelCallResult: before.result, postModelCallResult: after.result };
}

/** Calls a model between `pre_model_call` and `post_model_call`. */
export async function runModel<In, Out>(
  control: Evaluator,
  request: In,
  execute: Execute<In, Out>,
  options?: RunOptions,
): Promise<ModelRunResult<Out>> {
  return callModel(await Flow.open(control, ["pre_model_call", "post_model_call"], options), request, execute, {});
}

/** A model call that is also the agent's whole turn: the request is its `input`, and the response its `output`. */
export async function runModelTurn<In, Out>(
  control: Evaluator,
  input: In,
  execute: Execute<In, Out>,
  options?: RunOptions,
): Promise<GuardedModelTurnResult<Out>> {
  const flow = await Flow.open(control, ["input", "pre_model_call", "post_model_call", "output"], options);
  const before = (await flow.pass("input", input, (shown) => ({ input: shown })))();
  const model = await callModel(flow, before.value, execute, { input: before.shown });
  const after = (await flow.pass("output", model.value, (shown) => ({ input: before.shown, output: shown })))();
  return { ...model, value: after.value, inputResult: before.result, outputResult: after.result };
}

/** Enforces one point by itself. `key` is the snapshot member that holds the value. */
export async function passAlone<T>(
  control: Evaluator,
  point: InterventionPoint,
  key: string,
  value: T,
  options?: RunOptions,
): Promise<{ value: T; result: InterventionPointResult }> {
  const flow = await Flow.open(control, [point], options);
  const released = (await flow.pass(point, value, (shown) => ({ [key]: shown })))();
  return { value: released.value, result: released.result };
}

export async function withSession<Agent, Out>(
  control: Evaluator,
  agent: Agent,
  body: Execute<GuardedSession<Agent>, Out>,
  options?: RunOptions,
): Promise<Out> {
  const flow = await Flow.open(control, ["agent_startup", "agent_shutdown"], options);
  const started = (await flow.pass("agent_startup", agent, (shown) => ({ agent: shown })))();
  const session: GuardedSession<Agent> = { agent: started.value, summary: {} };
  const value = await body(session);
  session.summary = (await flow.pass("agent_shutdown", session.summary ?? {}, (shown) => ({ summary: shown })))().value;
  return value;
}

/** The point that judges what an approved action returns, and the snapshot member that holds it. */
const OUTCOME_POINTS: Partial<Record<InterventionPoint, [InterventionPoint, string]>> = {
  input: ["output", "output"],
  pre_model_call: ["post_model_call", "model_response"],
  pre_tool_call: ["post_tool_call", "tool_result"],
};

type Resumption =
  | { action: "proceed"; intervention_point: InterventionPoint; snapshot: JsonObject; subject: JsonValue }
  | { action: "block"; intervention_point: InterventionPoint; result: WireResult };

export async function resume<Out>(
  control: Evaluator,
  record: SuspensionRecord,
  resolution: ApprovalResolution,
  execute: Execute<JsonValue, Out> | undefined,
  options: RunOptions = {},
): Promise<ResumeResult<Out>> {
  const stated = (record as SuspensionRecord | undefined)?.intervention_point;
  const claimed = Object.values(InterventionPoint).find((point) => point === stated) ?? "input";
  const host = Host.of(control);
  const description = await host.describe(claimed, options.signal);
  const members = { record, resolution: writeResolution(resolution), policy_digest: description?.policy_digest };
  const answer = (await host.operateOrBlock(claimed, "approval_resume", members, options.signal)) as Resumption;
  const point = answer.intervention_point;
  if (answer.action !== "proceed") throw blockedBy(point, answer.result);

  const next = OUTCOME_POINTS[point];
  if (next === undefined) {
    await recoverLabels(control, point, answer.snapshot, options);
    return { value: answer.subject as Out, interventionPoint: point };
  }
  if (execute === undefined) throw new TypeError(`resuming at ${point} needs the action to execute`);
  const [outcomePoint, key] = next;
  const approved = mergeOptions<RunOptions>(options, { snapshot: answer.snapshot, mode: "enforce" });
  const flow = await Flow.open(control, [point, outcomePoint], approved);
  flow.requireLaterPoints();
  await recoverLabels(control, point, answer.snapshot, options);
  options.signal?.throwIfAborted();
  const output = await execute(answer.subject);
  const after = (await flow.pass(outcomePoint, output, (shown) => ({ [key]: shown })))();
  return { value: after.value, interventionPoint: point, postResult: after.result };
}

/** Asks the policy again, because a verdict's labels are outside the hashed input and so not in a record. */
async function recoverLabels(
  control: Evaluator,
  point: InterventionPoint,
  snapshot: Snapshot,
  options: RunOptions,
): Promise<void> {
  const tracker = options.labelTracker ?? Host.of(control).options.labelTracker;
  if (tracker === undefined) return;
  const result = await control.evaluateInterventionPoint(point, snapshot, "evaluate_only", options);
  if (result.verdict.reason?.startsWith("runtime_error:")) throw new AgentControlBlockedError(point, result);
  tracker.record(result);
}
