// A chat model's call, of which the run's callbacks hear only what was permitted.
// The model gets one callback, the relay, which opens a model run of its own for the others.
import { types } from "node:util";
import { anySignal, copyWith, listOf, member } from "./guard.js";
import { lastChunk, type Message, messageLike, textOf } from "./langchain-messages.js";

/** What is used of LangChain's `CallbackManager`. */
export interface Callbacks {
  handlers: object[];
  copy(more?: unknown[], inherit?: boolean): Callbacks;
  setHandlers(handlers: object[]): void;
  addTags(tags: unknown, inherit: boolean): void;
  addMetadata(metadata: unknown, inherit: boolean): void;
  handleChatModelStart(...details: unknown[]): Promise<ModelRun[]>;
}

interface ModelRun {
  handleLLMNewToken(...details: unknown[]): Promise<void>;
  handleChatModelStreamEvent?(event: object): Promise<void>;
  handleLLMEnd(result: object): Promise<void>;
  handleLLMError(error: unknown): Promise<void>;
}

export interface Model {
  invoke(input: unknown, config: object): Promise<Message>;
}

/** The verdicts on one reply. */
export interface Gate {
  /** Takes more text, and returns what may leave. */
  release(text: string, chunk: Message | undefined): Promise<string>;
  /** Returns the permitted reply, and the text of it that `release` did not let go. */
  judge(reply: () => Promise<Message>): Promise<[Message, string]>;
}

const prefersEvents = (handler: unknown) => member(handler, "lc_prefer_chat_model_stream_events") === true;

/** Whether LangChain would have the model stream. */
export function isStreamed(model: unknown, { handlers }: Callbacks): boolean {
  const prefersTokens = (handler: unknown) => member(handler, "lc_prefer_streaming") === true;
  return (
    handlers.some((each) => prefersTokens(each) || prefersEvents(each)) || member(unbound(model), "streaming") === true
  );
}

/** The model inside any bindings. */
export function unbound(model: unknown): unknown {
  const inner = member(model, "bound");
  return inner === undefined ? model : unbound(inner);
}

/** Returns the model without its own callbacks, and the run's callbacks with them. */
export function withCallbacksMoved(model: Model, callbacks: Callbacks): [Model, Callbacks] {
  const own = member(unbound(model), "callbacks");
  const handlers: unknown[] = Array.isArray(own) ? own : listOf(own, "handlers");
  // A copy of a guarded model would have no guard. That one moves them itself.
  if (handlers.length === 0 || types.isProxy(model)) return [model, callbacks];
  const muted = (each: Model): Model =>
    copyWith(each, "bound" in each ? { bound: muted(each.bound as Model) } : { callbacks: undefined });
  return [muted(model), callbacks.copy(handlers, false)];
}

export async function invokeRelayed(model: Model, input: unknown, config: object, callbacks: Callbacks, gate: Gate) {
  if (callbacks.handlers.length === 0 && !isStreamed(model, callbacks)) {
    return (await gate.judge(() => model.invoke(input, config)))[0];
  }
  const relay = new Relay(callbacks, gate, isStreamed(model, callbacks));
  const inner = callbacks.copy();
  inner.setHandlers([relay.handler]);
  const signal = anySignal(member(config, "signal"), relay.stopped);
  const invoke = async () => {
    try {
      return await model.invoke(input, { ...config, callbacks: inner, signal });
    } finally {
      await relay.settle();
    }
  };
  try {
    const [reply, rest] = await gate.judge(invoke);
    await relay.end(reply, rest);
    return reply;
  } catch (error) {
    await relay.fail(error);
    throw error;
  }
}

class Relay {
  readonly handler: object;
  readonly #callbacks: Callbacks;
  readonly #gate: Gate;
  readonly #sendsEvents: boolean;
  readonly #stopper = new AbortController();
  #outward: ModelRun | undefined;
  #id: string | undefined;
  #firstChunk: Message | undefined;
  #hasReleased = false;
  /** Some models do not wait for their callbacks. */
  #queue: Promise<void> = Promise.resolve();

  constructor(callbacks: Callbacks, gate: Gate, streamed: boolean) {
    [this.#callbacks, this.#gate] = [callbacks, gate];
    this.#sendsEvents = callbacks.handlers.some(prefersEvents);
    // LangChain would log an error of a callback's, so the relay ends the call through its signal.
    const inTurn = (step: () => Promise<void>) =>
      (this.#queue = this.#queue
        .then(() => (this.stopped.aborted ? undefined : step()))
        .catch((error: unknown) => {
          this.#stopper.abort(error);
        }));
    this.handler = {
      name: "libacs_relay",
      awaitHandlers: true,
      lc_prefer_streaming: streamed,
      handleChatModelStart: (...details: unknown[]) => inTurn(() => this.#open(details)),
      handleLLMNewToken: (token: string, ...details: unknown[]) => {
        const chunk = member(details[4], "chunk", "message") as Message | undefined;
        return streamed ? inTurn(() => this.#hear(token, chunk, details[1] as string)) : undefined;
      },
    };
  }

  get stopped(): AbortSignal {
    return this.#stopper.signal;
  }

  async settle(): Promise<void> {
    await this.#queue;
    this.stopped.throwIfAborted();
  }

  async end(reply: Message, rest: string): Promise<void> {
    const like = this.#firstChunk;
    if (this.#id !== undefined) {
      const text = this.#hasReleased ? rest : textOf(reply);
      await this.#tell(text, like && lastChunk(like, reply, this.#hasReleased ? rest : undefined));
      await this.#sendEvents(() => closingEvents(reply));
    }
    const usage = (name: string) => member(reply, "usage_metadata", `${name}_tokens`);
    const tokenUsage = { promptTokens: usage("input"), completionTokens: usage("output"), totalTokens: usage("total") };
    await this.#outward?.handleLLMEnd({
      generations: [[{ text: textOf(reply), message: reply }]],
      llmOutput: { tokenUsage },
    });
  }

  async fail(error: unknown): Promise<void> {
    await this.#outward?.handleLLMError(error);
  }

  async #open([model, messages, , , extra, tags, metadata, name]: unknown[]): Promise<void> {
    const callbacks = this.#callbacks.copy();
    callbacks.addTags(tags ?? [], false);
    callbacks.addMetadata(metadata ?? {}, false);
    const none = undefined;
    this.#outward ??= (await callbacks.handleChatModelStart(model, messages, none, none, extra, none, none, name))[0];
  }

  async #hear(token: string, chunk: Message | undefined, runId: string): Promise<void> {
    // The finished reply gets this id, and a graph would stream it again under another.
    const id = (this.#id ??= chunk?.id ?? `run-${runId}`);
    this.#firstChunk ??= chunk;
    const text = await this.#gate.release(chunk ? textOf(chunk) : token, chunk);
    if (text !== "") await this.#tell(text, chunk && messageLike(chunk, { id, content: text }));
  }

  async #tell(text: string, message: Message | undefined): Promise<void> {
    const opens = !this.#hasReleased;
    this.#hasReleased = true;
    const none = undefined;
    await this.#outward?.handleLLMNewToken(text, none, none, none, none, message && { chunk: { text, message } });
    await this.#sendEvents(() => [
      ...(opens ? openingEvents(this.#id) : []),
      { event: "content-block-delta", index: 0, delta: { type: "text-delta", text } },
    ]);
  }

  /** Version 3 of `streamEvents` listens to these in place of tokens. */
  async #sendEvents(events: () => object[]): Promise<void> {
    for (const event of this.#sendsEvents ? events() : []) await this.#outward?.handleChatModelStreamEvent?.(event);
  }
}

function openingEvents(id: string | undefined): object[] {
  return [
    { event: "message-start", id },
    { event: "content-block-start", index: 0, content: { type: "text", text: "" } },
  ];
}

function closingEvents(reply: Message): object[] {
  const others = listOf(reply, "contentBlocks").filter((block) => member(block, "type") !== "text");
  return [
    { event: "content-block-finish", index: 0, content: { type: "text", text: textOf(reply) } },
    ...others.flatMap((content, at) => [
      { event: "content-block-start", index: at + 1, content },
      { event: "content-block-finish", index: at + 1, content },
    ]),
    {
      event: "message-finish",
      reason: reply.tool_calls?.length ? "tool_use" : "stop",
      usage: member(reply, "usage_metadata"),
    },
  ];
}
