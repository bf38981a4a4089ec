// An agent's model call. It is judged inside the model's place, so that the agent never has the reply as it came,
// and parses a structured answer only after the verdict.
import { CallbackManager } from "@langchain/core/callbacks/manager";
import { type BaseMessageLike, coerceMessageLikeToMessage } from "@langchain/core/messages";
import { Runnable, type RunnableConfig } from "@langchain/core/runnables";
import { member, methodOf } from "../adapters/guard.js";
import { type ModelCall, rebuilding, type ResponseShape } from "../adapters/kit/model-call.js";
import type { Run } from "../adapters/kit/run.js";
import { changedReply, type Fields, fieldsOf, frameContent, type Message } from "../adapters/langchain-messages.js";
import { messageLike, textPaths } from "../adapters/langchain-messages.js";
import { invokeRelayed, isStreamed, type Model, unbound } from "../adapters/langchain-relay.js";
import { withCallbacksMoved } from "../adapters/langchain-relay.js";
import { misuse } from "../errors.js";
import { mustGuard } from "../adapters/tools.js";

interface Response {
  choices: [{ message: Fields }];
}

const SHAPE: ResponseShape<Response> = {
  texts: ({ choices: [{ message }] }) => textPaths(message).map((path) => ["choices", 0, "message", ...path]),
  callsTools: ({ choices: [{ message }] }) => Boolean(message.tool_calls?.length),
};

/** Keeps the tokens of the models inside a tool out of a graph's stream, unless they have a guard of their own. */
export const SILENT = ["agent_control:in_tool", "nostream"] as const;

export interface BoundCall {
  model: Model;
  /** Those of the request, and any that stand for a structured answer. */
  tools: unknown[];
  messages: Message[];
  config: RunnableConfig;
}

class Call extends Runnable<Message[], Message> {
  lc_namespace = ["libacs"];

  constructor(readonly invoke: (messages: Message[], config?: RunnableConfig) => Promise<Message>) {
    super();
  }
}

/** Returns a view of a chat model, or of a binding or sequence that has one, whose calls go to `handle`. */
export function standIn<T extends object>(model: T, handle: (call: BoundCall) => Promise<Message>): T {
  const bindTools = (tools: unknown[], options: unknown) => {
    const bound = methodOf(model, "bindTools")?.call(model, tools, options) as Model;
    return new Call((messages, config = {}) => handle({ model: bound, tools, messages, config }));
  };
  return new Proxy(model, {
    get(target, key) {
      const value: unknown = Reflect.get(target, key);
      if (typeof value === "function" && key !== "constructor")
        return key === "bindTools" ? bindTools : (value.bind(target) as unknown);
      if (key === "bound" && value) return standIn(value, handle);
      if (key !== "steps" || !Array.isArray(value)) return value;
      return value.map((step: object) => (methodOf(unbound(step), "bindTools") ? standIn(step, handle) : step));
    },
  });
}

/** `offered` are the tools of the request. The arguments of any other are the structured answer. */
export async function callModel(run: Run, bound: BoundCall, offered: readonly unknown[], structured: boolean) {
  const { tools } = bound;
  refuseHostedTools(run, offered);
  const listening = CallbackManager.configure(bound.config.callbacks) ?? new CallbackManager();
  const lifted: string[] = listening.tags.includes(SILENT[0]) ? [...SILENT] : [];
  listening.removeTags(lifted);
  const config = { ...bound.config, tags: bound.config.tags?.filter((tag) => !lifted.includes(tag)) ?? [] };
  const [model, callbacks] = withCallbacksMoved(bound.model, listening);
  const streamed = isStreamed(model, callbacks);
  const call = run.modelCall(SHAPE, { streamed, structured });
  const messages = await judgeMessages(call, bound);
  const answerTools = tools.filter((tool) => !offered.includes(tool)).map((tool) => member(tool, "function", "name"));

  const judge = async (invoke: () => Promise<Message>): Promise<[Message, string]> => {
    const reply = await call.acting(invoke);
    const given = fieldsOf(reply);
    const { choices } = await call.judgeResponse<Response>({ choices: [{ message: given }] });
    let judged = rebuilding("post_model_call", () => choices[0].message);
    for (const [index, { name, args }] of rebuilding("post_model_call", () => [
      ...(judged.tool_calls ?? []).entries(),
    ])) {
      const answer = answerTools.includes(name) ? await run.judgeOutput(args) : args;
      const tool_calls = judged.tool_calls?.map((each, at) => (at === index ? { ...each, args: answer } : each));
      if (answer !== args) judged = { ...judged, tool_calls };
    }
    return [judged === given ? reply : rebuilding("post_model_call", () => changedReply(reply, judged)), call.rest];
  };
  if (streamed && !call.holds) return (await judge(() => bound.model.invoke(messages, config)))[0];
  const release = (text: string, chunk?: Message) =>
    call.release(text, { choices: [{ message: { type: "ai", content: frameContent(chunk) } }] });
  return invokeRelayed(model, messages, config, callbacks, { release, judge });
}

async function judgeMessages(call: ModelCall, { model, tools, messages }: BoundCall): Promise<Message[]> {
  const names = [["model"], ["modelName"], ["_defaultConfig", "model"]].map((path) => member(unbound(model), ...path));
  const fixed = {
    model: names.find((name) => typeof name === "string") ?? null,
    tools: tools.map((tool) => (Runnable.isRunnable(tool) ? { name: tool.name } : tool)),
  };
  const shown = messages.map(fieldsOf);
  const judged = (await call.judgeRequest({ messages: shown }, fixed)).messages;
  if (judged === shown) return messages;
  const rebuild = (fields: Fields, index: number): Message => {
    const original = messages[index];
    if (original && fields === shown[index]) return original;
    if (original?.type !== fields.type) return coerceMessageLikeToMessage({ ...fields } as BaseMessageLike);
    return fields.type === "ai" ? changedReply(original, fields) : messageLike(original, fields);
  };
  return rebuilding("pre_model_call", () => judged.map(rebuild));
}

/** The provider runs these itself, so no hook sees their calls. */
function refuseHostedTools(run: Run, tools: readonly unknown[]): void {
  for (const tool of tools) {
    const type = member(tool, "type");
    if (Runnable.isRunnable(tool) || type === "function" || member(tool, "input_schema") || member(tool, "schema"))
      continue;
    const name = [member(tool, "name"), type, Object.keys(tool as object)[0]].find((each) => typeof each === "string");
    if (mustGuard(String(name), run.guards.tool)) {
      const detail = `the provider runs ${String(name)}, so no policy would see its calls; name it in unguardedTools to allow it`;
      throw misuse("adapter_unsupported", detail, "pre_tool_call");
    }
  }
}
