// An agent's tool call, which the middleware hands to a guarded copy of the tool.
import * as langgraph from "@langchain/langgraph";
import * as langchain from "langchain";
import { listOf, member } from "../adapters/guard.js";
import { enforces } from "../adapters/kit/guard.js";
import type { Run } from "../adapters/kit/run.js";
import { guardedCopy } from "../adapters/langchain-tools.js";
import { misuse, pausesFramework } from "../errors.js";
import { SILENT } from "./langchain-model.js";
import type { State } from "./langchain-turn.js";

export interface ToolRequest {
  state: State;
  tool?: object;
  toolCall: { id?: string; name: string };
}

export type Handler<Request> = (request: Request) => Promise<unknown>;

export async function runTool(run: Run, request: Required<ToolRequest>, handler: Handler<ToolRequest>) {
  const isJudged = run.guards.tool.length > 0;
  const calls = request.state.messages.findLast(({ type }) => type === "ai")?.tool_calls;
  const isNested = String(member(langgraph.getConfig(), "configurable", "checkpoint_ns")).includes("|");
  const isAlone = calls?.length === 1 && !isNested;
  const guarded = (
    isJudged ? guardedCopy(request.tool, run.guards.tool, isAlone) : request.tool
  ) as langchain.StructuredTool;
  // No policy on `output` sees the words of a model that the tool calls.
  const tags = run.guards.run.some(enforces) ? SILENT : [];
  const seen = { call: false };
  const invoke = (input: unknown, config?: object) => {
    seen.call = true;
    return guarded.invoke(input, { ...config, tags: [...(listOf(config, "tags") as string[]), ...tags] });
  };
  const output = await handler({ ...request, tool: Object.create(guarded, { invoke: { value: invoke } }) as object });
  if (isJudged && !seen.call && member(output, "status") !== "error") throw outOfReach("tool");
  return output;
}

/**
 * LangChain tells the model of a tool's error, but ends the run with one that has passed middleware, unless that is a
 * `ToolInvocationError`. This one is still of its own class too, for middleware that retries by class.
 */
export function forTheModel(error: unknown, toolCall: ToolRequest["toolCall"]): unknown {
  if (pausesFramework(error) || langgraph.getConfig().signal?.aborted || member(error, "toolError")) return error;
  const marked = new langchain.ToolInvocationError(error, { args: {}, ...toolCall });
  if (!(error instanceof Error)) return Object.assign(marked, { message: String(error) });
  const own = Object.getOwnPropertyDescriptors({ ...(marked as object), name: error.name, message: error.message });
  return Object.create(error, own) as unknown;
}

export function outOfReach(kind: "model" | "tool"): Error {
  return misuse(
    "adapter_unsupported",
    `other middleware answered a ${kind} call in its place; put acsMiddleware last`,
    `pre_${kind}_call`,
  );
}
