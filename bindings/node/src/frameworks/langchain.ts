// Middleware for LangChain's `createAgent`.
import { RemoveMessage, ToolMessage } from "@langchain/core/messages";
import * as langgraph from "@langchain/langgraph";
import * as langchain from "langchain";
import { member } from "../adapters/guard.js";
import type { AgentAdapterOptions } from "../adapters/kit/guard.js";
import { rebuilding } from "../adapters/kit/model-call.js";
import { Adapter, type Run } from "../adapters/kit/run.js";
import { asText } from "../adapters/kit/text.js";
import { requireHooks } from "../adapters/kit/versions.js";
import { PerRun, runContext } from "../adapters/langchain-config.js";
import { changedReply, fieldsOf, type Message, messageLike, textOf } from "../adapters/langchain-messages.js";
import type { AgentControl } from "../control.js";
import { AgentControlInterruptionError } from "../errors.js";
import { type BoundCall, callModel, standIn } from "./langchain-model.js";
import { forTheModel, type Handler, outOfReach, runTool, type ToolRequest } from "./langchain-tool.js";
import { hasSeal, inputSince, isInput, isSealedNow, seal, type State } from "./langchain-turn.js";

const NAME = "AcsMiddleware";

/* eslint-disable @typescript-eslint/no-explicit-any -- LangChain's types for ESM and for CommonJS do not match each other. */
export interface AcsMiddleware {
  name: string;
  beforeAgent: { canJumpTo: "end"[]; hook: (state: any) => Promise<any> };
  wrapModelCall: (request: any, handler: any) => Promise<any>;
  wrapToolCall: (request: any, handler: any) => Promise<any>;
  afterAgent: (state: any) => Promise<any>;
}

/** Guards an agent's input, model calls, tool calls and output. Put it last in `middleware`. */
export function acsMiddleware<Context = any>(
  control: AgentControl,
  options?: AgentAdapterOptions<Context>,
): AcsMiddleware {
  /* eslint-enable @typescript-eslint/no-explicit-any */
  requireHooks("langchain", langchain, "createMiddleware", "MiddlewareError", "ToolInvocationError");
  requireHooks("@langchain/langgraph", langgraph, "getConfig");
  const hooks = new Hooks(new Adapter(control, options));
  return {
    name: NAME,
    beforeAgent: { canJumpTo: ["end"], hook: (state: State) => hooks.judgeInput(state) },
    wrapModelCall: (request: ModelRequest, handler: Handler<ModelRequest>) => hooks.callModel(request, handler),
    wrapToolCall: (request: ToolRequest, handler: Handler<ToolRequest>) => hooks.callTool(request, handler),
    afterAgent: (state: State) => hooks.judgeOtherAnswer(state),
  };
}

interface ModelRequest {
  state: State;
  model: object;
  tools: unknown[];
  responseFormat?: unknown;
}

interface Stop {
  error: AgentControlInterruptionError;
  /** Set once a model call has sent the agent to its end. */
  isLeaving?: boolean;
}

/**
 * Middleware further out would retry a call that throws, or make an answer of its error. So a hook notes what
 * stops the run and steers the agent to its end, and `afterAgent` throws it from there.
 */
class Hooks {
  readonly #adapter: Adapter;
  readonly #stops = new PerRun<Stop>();

  constructor(adapter: Adapter<never>) {
    this.#adapter = adapter;
  }

  #throwIfStopped(): void {
    const [stops, key] = this.#place();
    const stop = stops.get(key);
    if (stop) throw stop.error;
  }

  async judgeInput({ messages }: State): Promise<object | undefined> {
    const [stops, key] = this.#place();
    stops.delete(key);
    let current: Message | undefined;
    const changed = [];
    try {
      const run = await this.#start(messages);
      for (const message of inputSince(messages, hasSeal)) {
        current = message;
        const content = await run.judgeInput(message.content);
        if (content !== message.content) changed.push(withContent("input", message, content));
      }
    } catch (error) {
      this.#note(error);
      // A checkpoint has them already, and a hook that throws cannot take them out.
      const removed = new Set([current ?? [], inputSince(messages, ({ type }) => type === "ai")].flat());
      return { messages: [...removed].map(({ id }) => new RemoveMessage({ id: id as string })), jumpTo: "end" };
    }
    return changed.length > 0 ? { messages: changed } : undefined;
  }

  /** Other middleware can answer in the model's place, as a cache does. */
  async judgeOtherAnswer({ messages, structuredResponse }: State): Promise<object | undefined> {
    this.#throwIfStopped();
    const [last, reply] = [messages.at(-1), messages.at(-3)];
    if (last?.type !== "ai" || isSealedNow(messages, last)) return undefined;
    // The agent repeats an answer that came as a tool call, after that call's result.
    if (structuredResponse !== undefined && reply?.tool_calls?.length && isSealedNow(messages, reply)) return undefined;
    const text = await (await this.#start(messages)).judgeOutput(textOf(last));
    const judged = text === textOf(last) ? last : changedReply(last, { ...fieldsOf(last), content: asText(text) });
    return { messages: [seal(messages, judged)] };
  }

  async callModel(request: ModelRequest, handler: Handler<ModelRequest>): Promise<unknown> {
    const seen = { reply: false };
    let response: unknown;
    try {
      const run = await this.#start(request.state.messages);
      response = await new Promise((resolve, reject) => {
        const handle = async (call: BoundCall) => {
          try {
            const reply = await callModel(run, call, request.tools, request.responseFormat !== undefined);
            seen.reply = true;
            return seal(request.state.messages, reply);
          } catch (error) {
            if (!(error instanceof AgentControlInterruptionError)) throw error;
            reject(error);
            // Middleware further in never hears of a block, so none of it can call another model.
            return new Promise<never>(() => undefined);
          }
        };
        handler({ ...request, model: standIn(request.model, handle) }).then(resolve, reject);
      });
    } catch (error) {
      const stop = this.#note(error);
      if (stop.isLeaving) throw stop.error;
      stop.isLeaving = true;
      return new langgraph.Command({ goto: `${NAME}.after_agent` });
    }
    if (seen.reply) return response;
    // With a command, the agent would keep the reply that nobody judged.
    const stop = this.#note(outOfReach("model"));
    stop.isLeaving = true;
    throw stop.error;
  }

  async callTool(request: ToolRequest, handler: Handler<ToolRequest>): Promise<unknown> {
    const { tool, toolCall } = request;
    const failed = (content: string) =>
      new ToolMessage({ content, tool_call_id: toolCall.id ?? "", name: toolCall.name, status: "error" });
    if (tool === undefined) return failed(`Error: ${toolCall.name} is not a valid tool.`);
    let run: Run | undefined;
    try {
      run = await this.#start(request.state.messages);
      const output = await runTool(run, { ...request, tool }, handler);
      run.throwIfStopped();
      if (member(tool, "returnDirect") !== true || !ToolMessage.isInstance(output) || output.status === "error")
        return output;
      const content = await run.judgeOutput(output.content);
      return content === output.content ? output : withContent("output", output, content);
    } catch (thrown) {
      const error: unknown = run?.guard.latch.signal.reason ?? thrown;
      if (!(error instanceof AgentControlInterruptionError)) throw forTheModel(error, toolCall);
      // Each call needs a result, or a provider would refuse the thread's next turn.
      return failed(this.#note(error).error.message);
    }
  }

  /** No object lasts for a run, so each hook takes it up from the messages. */
  async #start(messages: Message[]): Promise<Run> {
    this.#throwIfStopped();
    const config = langgraph.getConfig();
    const run = await this.#adapter.start(...runContext(config), config.signal);
    const turn = messages.findLastIndex(isInput);
    run.input = messages[turn]?.content;
    run.said = messages
      .slice(turn + 1)
      .filter(({ type }) => type === "ai")
      .map(textOf)
      .filter(Boolean)
      .join("\n");
    return run;
  }

  /** Throws any error that is not a policy's. */
  #note(error: unknown): Stop {
    if (!(error instanceof AgentControlInterruptionError)) throw error;
    const [stops, key] = this.#place();
    const stop = stops.get(key) ?? { error };
    stops.set(key, stop);
    return stop;
  }

  /** Several agents can be part of one run, each in a namespace of its own. */
  #place(): [Map<string, Stop>, string] {
    const config = langgraph.getConfig();
    requireHooks("@langchain/langgraph", config, "writer", "interrupt");
    return [this.#stops.of(config), String(member(config, "configurable", "checkpoint_ns")).replace(/[^|]*$/, "")];
  }
}

function withContent(point: "input" | "output", message: Message, content: unknown): Message {
  return rebuilding(point, () => {
    if (typeof content !== "string" && !Array.isArray(content)) throw new TypeError("no content of a message");
    return messageLike(message, { ...fieldsOf(message), artifact: member(message, "artifact"), content });
  });
}
