// The tools of one generation. Only `toolApproval` can pause a call, and only `execute` can change one,
// so the first judges the arguments and hands the call on to the second.
import { copyWith } from "../adapters/guard.js";
import { enforces } from "../adapters/kit/guard.js";
import type { Run } from "../adapters/kit/run.js";
import { coerceArguments, type ToolCall, ToolPaused } from "../adapters/kit/tool-call.js";
import { mustGuard } from "../adapters/tools.js";
import { stillEquals, toJson } from "../convert.js";
import { AgentControlInterruptionError, misuse } from "../errors.js";
import type { JsonValue } from "../types.js";
import type { ApprovalStatus, Sdk, Settings, Tool, ToolApproval, ToolOptions } from "./ai-types.js";

interface Permit {
  name: string;
  id: string;
  call: ToolCall;
  /** What the SDK gave, and what the tool is to get. */
  input: unknown;
  args: unknown;
  /** The latter as it was judged. Callbacks can reach it before the tool does. */
  judged?: JsonValue;
}

/** The arguments that the schema does not fit. The model is told, as it is by the SDK's own check. */
class Misfit extends Error {}

/** The SDK puts its own `execute` on a tool search and on a tool that calls others. */
function isGuardable(tool: Tool | undefined): tool is Tool & Required<Pick<Tool, "execute">> {
  const isReplaced = Symbol.for("vercel.ai.toolSearch") in Object(tool) || "experimental_toolCaller" in Object(tool);
  return typeof tool?.execute === "function" && !isReplaced && Reflect.get(tool, "isProviderExecuted") !== true;
}

export class Tools {
  /** Before the first step, the SDK asks only about calls that a person has approved. */
  isResuming = true;
  readonly settings: Pick<Settings, "tools" | "toolApproval">;
  readonly #sdk: Sdk;
  readonly #given: Map<string, Tool | undefined>;
  readonly #started: () => Promise<Run>;
  readonly #permits = new Set<Permit>();
  #isJudged = true;

  constructor(sdk: Sdk, { tools, toolApproval }: Settings, started: () => Promise<Run>) {
    [this.#sdk, this.#given, this.#started] = [sdk, new Map(Object.entries(tools ?? {})), started];
    const guarded = [...this.#given].map(([name, tool]) => [name, this.#guarded(name, tool)] as const);
    this.settings = tools ? { tools: Object.fromEntries(guarded), toolApproval: this.#approval(toolApproval) } : {};
  }

  requireGuardable(run: Run): void {
    this.#isJudged = run.guards.tool.length > 0;
    for (const [name, tool] of this.#given) {
      if (tool === undefined || isGuardable(tool) || !mustGuard(name, run.guards.tool)) continue;
      const problem = `the tool ${JSON.stringify(name)} does not run through an execute function of its own`;
      run.stop(misuse("adapter_unsupported", `${problem}; to use it, list it in unguardedTools`, "pre_tool_call"));
    }
  }

  /** It keeps the form of the application's own setting, so that the SDK gives that what it would have. */
  #approval(own: ToolApproval = {}): ToolApproval {
    if (typeof own === "function") {
      return async (given) => {
        const { toolName, toolCallId, input } = given.toolCall;
        return this.#approve(toolName, toolCallId, input, await own(given));
      };
    }
    const approve = (name: string, tool: Tool | undefined) => async (input: unknown, options: ToolOptions) => {
      const status = await ownStatus(Object.hasOwn(own, name) ? own[name] : undefined, tool, input, options);
      return this.#approve(name, options.toolCallId, input, status);
    };
    return Object.fromEntries([...this.#given].map(([name, tool]) => [name, approve(name, tool)]));
  }

  async #approve(name: string, id: string, input: unknown, own: ApprovalStatus): Promise<ApprovalStatus> {
    const run = await this.#started();
    const type = typeof own === "string" ? own : own?.type;
    // The policy judges a call when nothing else stands in its way.
    const waits = type === "denied" || (type === "user-approval" && !this.isResuming);
    if (waits || !this.#isJudged || !isGuardable(this.#given.get(name))) return own;
    const answer = this.isResuming || undefined;
    const call = run.toolCall(name, id, { approval: () => answer, confirmed: type === "user-approval" });
    try {
      const args = await call.judgeArguments(await this.#coerced(run, name, input));
      this.#permits.add({ name, id, call, input, args, judged: enforces(run.guard) ? toJson(args) : undefined });
      return own;
    } catch (error) {
      if (error instanceof ToolPaused) {
        return { type: "user-approval", reason: error.question.message ?? error.question.reason ?? undefined };
      }
      if (call.reports(error)) return { type: "denied", reason: call.report(error) };
      if (error instanceof Misfit || error instanceof AgentControlInterruptionError) {
        return { type: "denied", reason: error.message };
      }
      throw error;
    }
  }

  #guarded(name: string, tool: Tool | undefined): Tool | undefined {
    if (!isGuardable(tool)) return tool;
    const execute = (input: unknown, options: ToolOptions) =>
      this.#isJudged
        ? this.#execute(name, options.toolCallId, input, (args) => lastOutput(tool.execute(args, options)))
        : tool.execute(input, options);
    // The SDK copies tools by spreading them.
    return Object.defineProperty(copyWith(tool, { execute }), "execute", { enumerable: true });
  }

  /** A call that has no permit, as one from another tool, is judged here and cannot pause. */
  async #execute(name: string, id: string, input: unknown, execute: (args: unknown) => unknown): Promise<unknown> {
    const run = await this.#started();
    let permit = [...this.#permits].find((each) => each.name === name && each.id === id && each.input === input);
    if (permit) this.#permits.delete(permit);
    if (permit && (run.signal.aborted || (permit.judged !== undefined && !stillEquals(permit.args, permit.judged)))) {
      await permit.call.reportFailure();
      permit = undefined;
    }
    const call = permit?.call ?? run.toolCall(name, id);
    try {
      return await (permit
        ? call.finish(permit.args, execute)
        : call.run(await this.#coerced(run, name, input), execute));
    } catch (error) {
      throw call.reports(error) ? new Error(call.report(error)) : error;
    }
  }

  /** A bare JSON Schema, such as an MCP tool's, is applied only by whatever is behind the tool. */
  async #coerced(run: Run, name: string, input: unknown): Promise<unknown> {
    const schema = this.#sdk.asSchema(this.#given.get(name)?.inputSchema);
    if (schema.validate !== undefined || !enforces(run.guard)) return input;
    const jsonSchema = await schema.jsonSchema;
    try {
      return coerceArguments(jsonSchema, input);
    } catch (error) {
      throw new Misfit((error as Error).message);
    }
  }
}

/** What the SDK would decide without the policy. */
async function ownStatus(
  setting: Exclude<ToolApproval, (...args: never[]) => unknown>[string] | null,
  tool: Tool | undefined,
  input: unknown,
  options: ToolOptions,
): Promise<ApprovalStatus> {
  if (setting !== undefined && setting !== null)
    return typeof setting === "function" ? setting(input, options) : setting;
  const { toolCallId, messages, toolContext: context } = options;
  const needs = tool?.needsApproval;
  const isNeeded =
    typeof needs === "function" ? await needs.call(tool, input, { toolCallId, messages, context }) : needs;
  return isNeeded ? "user-approval" : undefined;
}

/** A tool that yields has preliminary results, which would reach the caller before any verdict. */
async function lastOutput(result: unknown): Promise<unknown> {
  if (!(Symbol.asyncIterator in Object(result))) return result;
  let last: unknown;
  for await (const output of result as AsyncIterable<unknown>) last = output;
  return last;
}
