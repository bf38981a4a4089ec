// A scripted model that speaks chat completions, Responses and Messages, and what the adapters' tests share.
import assert from "node:assert/strict";
import { json } from "node:stream/consumers";
import { AgentControlBlockedError } from "libacs";
import { ALLOW, DENY, serve, transform } from "./support.mjs";

// Frameworks would otherwise send traces to their makers, if the environment has keys.
process.env.OPENAI_AGENTS_DISABLE_TRACING = "1";
for (const name of Object.keys(process.env)) if (/^LANG(CHAIN|SMITH)_/.test(name)) delete process.env[name];

const halves = (text) => [text.slice(0, text.length >> 1), text.slice(text.length >> 1)];
const named = (events) => events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join("");

function chat({ text = null, calls = [], pieces }, streams) {
  // LangGraph replaces a message with a later one of the same id.
  const head = { id: `chat${calls.length}`, created: 1, model: "m" };
  const usage = { prompt_tokens: 1, completion_tokens: 2, total_tokens: 3 };
  const finish_reason = calls.length ? "tool_calls" : "stop";
  const tool_calls = calls.map(({ id, name, args }) => ({
    id,
    type: "function",
    function: { name, arguments: JSON.stringify(args) },
  }));
  if (!streams) {
    const message = { role: "assistant", content: text, ...(calls.length && { tool_calls }) };
    return { ...head, object: "chat.completion", choices: [{ index: 0, message, finish_reason }], usage };
  }
  const deltas = [
    { role: "assistant" },
    ...(pieces ?? (text ? halves(text) : [])).map((content) => ({ content })),
    ...tool_calls.map((call, index) => ({ tool_calls: [{ index, ...call }] })),
  ];
  const chunks = [
    ...deltas.map((delta) => ({ choices: [{ index: 0, delta, finish_reason: null }] })),
    { choices: [{ index: 0, delta: {}, finish_reason }] },
    { choices: [], usage },
  ];
  const lines = chunks.map((chunk) => JSON.stringify({ ...head, object: "chat.completion.chunk", ...chunk }));
  return [...lines, "[DONE]"].map((line) => `data: ${line}\n\n`).join("");
}

function responses({ text, calls = [], items }, streams) {
  const part = { type: "output_text", text, annotations: [] };
  const message = { id: "msg1", type: "message", role: "assistant", status: "completed", content: [part] };
  const callItems = calls.map(({ id, name, namespace, args }) => ({
    namespace,
    id: `fc_${id}`,
    type: "function_call",
    status: "completed",
    call_id: id,
    name,
    arguments: JSON.stringify(args),
  }));
  const output = items ?? (text ? [message] : callItems);
  const usage = { input_tokens: 1, output_tokens: 2, total_tokens: 3 };
  const response = { id: "resp1", object: "response", created_at: 1, model: "m", status: "completed", output, usage };
  if (!streams) return response;
  const place = { item_id: "msg1", output_index: 0, content_index: 0 };
  const textEvents = () => [
    { type: "response.output_item.added", output_index: 0, item: { ...message, status: "in_progress", content: [] } },
    { type: "response.content_part.added", ...place, part: { ...part, text: "" } },
    ...halves(text).map((delta) => ({ type: "response.output_text.delta", ...place, delta })),
    { type: "response.output_text.done", ...place, text },
    { type: "response.content_part.done", ...place, part },
  ];
  const events = [
    { type: "response.created", response: { ...response, status: "in_progress", output: [], usage: null } },
    ...(text
      ? textEvents()
      : output.map((item, output_index) => ({ type: "response.output_item.added", output_index, item }))),
    ...output.map((item, output_index) => ({ type: "response.output_item.done", output_index, item })),
    { type: "response.completed", response },
  ];
  return named(events.map((event, sequence_number) => ({ ...event, sequence_number })));
}

function messages({ text, calls = [] }, streams) {
  const content = text
    ? [{ type: "text", text }]
    : calls.map(({ id, name, args }) => ({ type: "tool_use", id, name, input: args }));
  const stop = { stop_reason: text ? "end_turn" : "tool_use", stop_sequence: null };
  const usage = { input_tokens: 1, output_tokens: 2 };
  const message = { id: "msg1", type: "message", role: "assistant", model: "m", content, ...stop, usage };
  if (!streams) return message;
  const blockEvents = (block, index) => [
    { type: "content_block_start", index, content_block: { ...block, ...(text ? { text: "" } : { input: {} }) } },
    ...halves(text ?? JSON.stringify(block.input)).map((piece) => ({
      type: "content_block_delta",
      index,
      delta: text ? { type: "text_delta", text: piece } : { type: "input_json_delta", partial_json: piece },
    })),
    { type: "content_block_stop", index },
  ];
  return named([
    { type: "message_start", message: { ...message, content: [], stop_reason: null } },
    ...content.flatMap(blockEvents),
    { type: "message_delta", delta: stop, usage: { output_tokens: 2 } },
    { type: "message_stop" },
  ]);
}

const APIS = { completions: chat, responses, messages };

/** Answers each request with the next turn: `{text}`, `{calls}`, `{items}`, `{status}`, `{sse}` or `{hang}`. */
export async function scriptedModel(...turns) {
  const requests = [];
  const { url } = await serve(async (request, response) => {
    const body = await json(request).catch(() => null);
    requests.push(body);
    const turn = turns.shift() ?? { status: 400 };
    const api = APIS[request.url.replace(/\?.*/, "").split("/").at(-1)];
    const status = turn.status ?? (api ? 200 : 404);
    const answer = status === 200 ? (turn.sse ?? api(turn, body.stream)) : { error: { message: "scripted" } };
    const streams = typeof answer === "string";
    const type = streams ? "text/event-stream" : "application/json";
    response.writeHead(status, { "content-type": type, "x-request-id": "r1", "request-id": "r1", "retry-after-ms": 1 });
    if (turn.hang) response.write(answer.slice(0, 20), turn.hang);
    else response.end(streams ? answer : JSON.stringify(answer));
  });
  return { requests, url, options: { apiKey: "test", baseURL: url, maxRetries: 0 } };
}

const RECIPIENTS = ["kim", "stranger", "lee"];
export const THREE_SENDS = {
  calls: RECIPIENTS.map((to) => ({ id: `to_${to}`, name: "send", args: { to, body: "pin 1234" } })),
};
export const SEND_SCHEMA = {
  type: "object",
  properties: { to: { type: "string" }, body: { type: "string" } },
  required: ["to", "body"],
  additionalProperties: false,
};

/** Allows the first of THREE_SENDS and redacts its result, denies the second, and redacts the third's body. */
export const SEND_POLICY = {
  pre_tool_call: ({ policy_target: { value } }) =>
    ({ stranger: { ...DENY, message: "Unknown recipient." }, lee: transform(".body", "pin ****") })[value.to] ?? ALLOW,
  post_tool_call: ({ snapshot }) => (snapshot.tool_call.args.to === "kim" ? transform("", "receipt hidden") : ALLOW),
};
export const DENIAL = "Blocked by policy at pre_tool_call: no\nUnknown recipient.";
export const SEND_RESULTS = ["receipt hidden", DENIAL, "sent to lee"];

export function outbox() {
  const sent = {};
  const send = ({ to, body }) => {
    sent[to] = body;
    return `sent to ${to}`;
  };
  return { sent, send, assertGoverned: () => assert.deepEqual(sent, { kim: "pin 1234", lee: "pin ****" }) };
}

export const at = (seen, point) => seen.filter((input) => input.intervention_point === point);
export const pointsOf = (seen) => seen.map((input) => input.intervention_point);

export async function collect(stream) {
  const items = [];
  for await (const item of stream) items.push(item);
  return items;
}

/** Every method that can be reached from `root`, as `[path, call]`. `descend` says which members to enter. */
export function* methodsOf(root, descend = () => false, prefix = "") {
  const names = new Set();
  for (let owner = root; owner !== Object.prototype && owner; owner = Object.getPrototypeOf(owner)) {
    for (const name of Object.getOwnPropertyNames(owner)) names.add(name);
  }
  for (const name of names) {
    if (name === "constructor" || name.startsWith("_")) continue;
    const value = root[name];
    if (typeof value === "function") yield [prefix + name, (...args) => root[name](...args)];
    else if (value && descend(value, name)) yield* methodsOf(value, descend, `${prefix}${name}.`);
  }
}

/** Calls each method, and returns the paths of those that were not refused. */
export async function unrefused(methods, ...args) {
  const paths = [];
  for (const [path, call] of methods) {
    try {
      const result = call(...args);
      result?.on?.("error", () => {});
      await result;
      paths.push(path);
    } catch (error) {
      const reason = error instanceof AgentControlBlockedError && error.result.verdict.reason;
      if (reason !== "runtime_error:adapter_unsupported") paths.push(path);
    }
  }
  return paths.sort();
}

export const PIN = "pin 1234";

export function hidingPin({ policy_target: { value } }) {
  const text = JSON.stringify(value);
  return text.includes(PIN) ? transform("", JSON.parse(text.replaceAll(PIN, "hidden"))) : ALLOW;
}
