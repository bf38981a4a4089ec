// A model of `@openai/agents`. A policy sees the framework's own items, whichever API is behind them.
import { isPlainObject } from "../convert.js";
import { applyEdits } from "../edits.js";
import { misuse } from "../errors.js";
import { listOf, member } from "./guard.js";
import { ModelCall, rebuilding, type ResponseShape } from "./kit/model-call.js";
import { currentScope, guardsFor } from "./kit/scope.js";
import { TEXT } from "./kit/text.js";
import { noteCalls, refuseUnguardableTools } from "./openai-agents-tool.js";
import { mustGuard } from "./tools.js";

interface Item {
  type?: string;
  name?: string;
  content?: unknown;
}

interface Request {
  systemInstructions?: string;
  input: unknown;
  prompt?: unknown;
  tools: { name: string }[];
  handoffs: { toolName: string }[];
  outputType: unknown;
}

interface Response {
  output: Item[];
  providerData?: unknown;
  usage?: { inputTokens?: number; outputTokens?: number; totalTokens?: number };
}

interface StreamEvent {
  type: string;
  delta?: string;
  itemId?: string;
  response?: Response;
}

interface Model {
  getResponse(request: Request): Promise<Response>;
  getStreamedResponse(request: Request): AsyncIterable<StreamEvent>;
}

export const MODEL_WAS_REACHED = Symbol("model was reached");
export const TOOLS_WERE_LISTED = Symbol("tools were listed");

const DELTA = "output_text_delta";
const STARTED = "response_started";
const FRAME = { output: [{ type: "message", role: "assistant", content: [{ type: "output_text", text: TEXT }] }] };
const CLIENT_CALLS = ["function_call", "computer_call", "apply_patch_call"];
const standIns = new WeakSet<object>();

const partsOf = (item: Item) => (item.type === "message" ? listOf(item, "content") : []);

const SHAPE: ResponseShape<Response> = {
  texts: ({ output }) =>
    output.flatMap((item, index) =>
      partsOf(item).flatMap((part, at) =>
        member(part, "type") === "output_text" ? [["output", index, "content", at, "text"]] : [],
      ),
    ),
  // After any of these, the runner asks the model again.
  callsTools: ({ output }) =>
    output.every(({ type }) => type !== "message") ||
    output.some(({ type = "", name }) => CLIENT_CALLS.includes(type) || name === "mcp_approval_request"),
};

export function isInGuardedRun(): boolean {
  const { guards, speaker } = currentScope();
  return guards.model.length + guards.tool.length > 0 || speaker !== undefined;
}

/** A model's name is left for its provider. */
export function guardedModel(given: unknown, name?: unknown): unknown {
  if (!isInGuardedRun() || Object(given) !== given || standIns.has(given as object)) return given;
  const model = given as Model;
  const label = typeof name === "string" && name !== "" ? name : model.constructor.name;
  return standInFor(model, {
    getResponse: (request: Request) => respond(model, label, request),
    getStreamedResponse: (request: Request) => stream(model, label, request),
  });
}

export function guardedProvider(given: unknown): unknown {
  if (!isInGuardedRun() || standIns.has(given as object)) return given;
  const provider = given as { getModel(name?: string): unknown };
  return standInFor(provider, { getModel: async (name?: string) => guardedModel(await provider.getModel(name), name) });
}

function standInFor(target: object, methods: object): object {
  const get = (_: object, key: string | symbol): unknown => {
    const found: unknown = Reflect.get(Object.hasOwn(methods, key) ? methods : target, key);
    return typeof found === "function" && key !== "constructor" ? found.bind(target) : found;
  };
  const standIn = new Proxy(Object.create(Object.getPrototypeOf(target) as object | null) as object, { get });
  standIns.add(standIn);
  return standIn;
}

async function open(model: string, request: Request, streamed: boolean): Promise<[ModelCall, Request]> {
  const { notes, speaker } = currentScope();
  notes.set(MODEL_WAS_REACHED, true);
  // A tool search can add tools that no agent lists.
  refuseUnguardableTools(request.tools);
  if (!notes.has(TOOLS_WERE_LISTED) && request.tools.some(({ name }) => mustGuard(name))) {
    throw misuse("adapter_unsupported", "an agent that the adapter was not shown has tools", "pre_tool_call");
  }
  const call = new ModelCall(guardsFor("model"), SHAPE, speaker, {
    streamed,
    structured: request.outputType !== "text",
  });
  const { systemInstructions: instructions = null, input, prompt } = request;
  const names = [...request.tools.map(({ name }) => name), ...request.handoffs.map(({ toolName }) => toolName)];
  const shown = { instructions, input, ...(prompt !== undefined && { prompt }) };
  const judged = await call.judgeRequest(shown, { model, tools: names.map((name) => ({ name })) });
  const systemInstructions = judged.instructions ?? undefined;
  return [call, { ...request, systemInstructions, input: judged.input, prompt: judged.prompt }];
}

async function respond(model: Model, name: string, given: Request): Promise<Response> {
  const [call, request] = await open(name, given, false);
  return judged(call, await call.acting(() => model.getResponse(request)));
}

async function judged(call: ModelCall, response: Response): Promise<Response> {
  const { inputTokens, outputTokens, totalTokens } = response.usage ?? {};
  // The framework gives zeros where the provider gave no counts, and those would pass any budget.
  const usage = totalTokens
    ? { input_tokens: inputTokens, output_tokens: outputTokens, total_tokens: totalTokens }
    : null;
  const { output } = await call.judgeResponse({ output: response.output }, { usage });
  // The provider's own response repeats the text.
  const rebuild = () => withTextLast({ ...response, providerData: undefined, output: output.map(withoutLogprobs) });
  const permitted = call.changed ? rebuilding("post_model_call", rebuild) : response;
  noteCalls(permitted.output);
  return permitted;
}

/** A transform of `output` leaves all the text in its first place, and the runner's answer is the last message. */
function withTextLast(response: Response): Response {
  const [first, ...later] = SHAPE.texts(response);
  const last = later.at(-1);
  const textAt = (path: (string | number)[]) => member(response, ...path.map(String));
  if (first === undefined || last === undefined || later.some(textAt)) return response;
  const edits = [
    { path: first, value: "" },
    { path: last, value: textAt(first) as string },
  ];
  return applyEdits(response, edits) as Response;
}

/** Their tokens spell the text as it was. */
function withoutLogprobs(item: Item): Item {
  const cleared = (holder: unknown): unknown => {
    if (!isPlainObject(holder)) return holder;
    const { logprobs, providerData } = holder;
    return {
      ...holder,
      ...(!!logprobs && { logprobs: [] }),
      ...(!!providerData && { providerData: cleared(providerData) }),
    };
  };
  return item.type === "message" ? { ...item, content: partsOf(item).map(cleared) } : item;
}

/** Lets text go as it is permitted. Every other event, and the `providerData` of each, can repeat it, and waits. */
async function* stream(model: Model, name: string, given: Request): AsyncGenerator<StreamEvent> {
  const [call, request] = await open(name, given, true);
  const held: StreamEvent[] = [];
  const sent: StreamEvent[] = [];
  const saying = (delta: string, like?: StreamEvent) => {
    const events: StreamEvent[] = delta === "" ? [] : [{ type: DELTA, delta, itemId: like?.itemId }];
    if (sent.length === 0 && events.length > 0) events.unshift({ type: STARTED });
    sent.push(...events);
    return events;
  };
  let done: StreamEvent | undefined;
  try {
    for await (const event of model.getStreamedResponse(request)) {
      if (event.type === "response_done") done = event;
      if (call.holds || done) held.push(event);
      else yield event;
      if (call.holds && event.type === DELTA) yield* saying(await call.release(event.delta ?? "", FRAME), event);
    }
    // The runner fails a stream that has no end.
    if (done?.response === undefined) return;
    const response = await judged(call, done.response);
    if (!call.changed && sent.length === 0) return yield* held;
    yield* saying(
      call.rest,
      held.findLast(({ type }) => type === DELTA),
    );
    if (!call.changed) return yield* held.filter(({ type }) => type !== DELTA && type !== STARTED);
    if (call.holds && sent.length === 0) yield { type: STARTED };
    yield { type: done.type, response };
  } finally {
    await call.reportFailure();
  }
}
