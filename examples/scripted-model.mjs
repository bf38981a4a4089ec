// A stand-in for a model provider on 127.0.0.1, so that the Node examples need no API key. It speaks
// chat completions and Responses, whole or streamed, and Messages whole.
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

const pieces = (text) => text.match(/.{1,3}/gs) ?? [];

function completions(id, text, calls) {
  const head = { id, created: 1, model: "scripted" };
  const usage = { prompt_tokens: 1, completion_tokens: 2, total_tokens: 3 };
  const tool_calls = calls.map(({ id, name, args }) => ({
    id,
    type: "function",
    function: { name, arguments: JSON.stringify(args) },
  }));
  const message = { role: "assistant", content: text || null, ...(calls.length > 0 && { tool_calls }) };
  const end = { index: 0, finish_reason: calls.length > 0 ? "tool_calls" : "stop" };
  const deltas = [
    { role: "assistant" },
    ...pieces(text).map((content) => ({ content })),
    ...tool_calls.map((call, index) => ({ tool_calls: [{ ...call, index }] })),
  ];
  const choices = [...deltas.map((delta) => ({ index: 0, delta })), { ...end, delta: {} }];
  const chunks = [...choices.map((choice) => ({ choices: [choice] })), { choices: [], usage }];
  return {
    whole: { ...head, object: "chat.completion", choices: [{ ...end, message }], usage },
    events: [...chunks.map((chunk) => ({ ...head, object: "chat.completion.chunk", ...chunk })), "[DONE]"],
  };
}

function responses(id, text, calls) {
  const part = { type: "output_text", text, annotations: [] };
  const output = [
    ...(text || calls.length === 0 ? [{ type: "message", role: "assistant", content: [part] }] : []),
    ...calls.map(({ id, name, args }) => ({
      type: "function_call",
      call_id: id,
      name,
      arguments: JSON.stringify(args),
    })),
  ].map((item, index) => ({ ...item, id: `${id}_${index}`, status: "completed" }));
  const head = { id, object: "response", created_at: 1, model: "scripted" };
  const usage = { input_tokens: 1, output_tokens: 2, total_tokens: 3 };
  const whole = { ...head, status: "completed", output, usage };
  const eventsOf = (item, output_index) => {
    const place = { item_id: item.id, output_index };
    const inText = { ...place, content_index: 0 };
    const isText = item.type === "message";
    const textEvents = () => [
      ["content_part.added", { ...inText, part: { ...part, text: "" } }],
      ...pieces(text).map((delta) => ["output_text.delta", { ...inText, delta }]),
      ["output_text.done", { ...inText, text }],
      ["content_part.done", { ...inText, part }],
    ];
    return [
      ["output_item.added", { output_index, item: { ...item, ...(isText ? { content: [] } : { arguments: "" }) } }],
      ...(isText ? textEvents() : [["function_call_arguments.delta", { ...place, delta: item.arguments }]]),
      ["output_item.done", { output_index, item }],
    ];
  };
  const events = [
    ["created", { response: { ...head, status: "in_progress", output: [] } }],
    ...output.flatMap(eventsOf),
    ["completed", { response: whole }],
  ];
  return {
    whole,
    events: events.map(([kind, members], sequence_number) => ({
      type: `response.${kind}`,
      sequence_number,
      ...members,
    })),
  };
}

function messages(id, text, calls) {
  const content = [
    ...(text ? [{ type: "text", text }] : []),
    ...calls.map(({ id, name, args }) => ({ type: "tool_use", id, name, input: args })),
  ];
  const stop_reason = calls.length > 0 ? "tool_use" : "end_turn";
  const usage = { input_tokens: 1, output_tokens: 2 };
  return { whole: { id, type: "message", role: "assistant", model: "scripted", content, stop_reason, usage } };
}

const APIS = { completions, responses, messages };

function framed(event) {
  if (typeof event === "string") return `data: ${event}\n\n`;
  return `${event.type ? `event: ${event.type}\n` : ""}data: ${JSON.stringify(event)}\n\n`;
}

/**
 * Each request gets the next of `replies`: a text, a list of `[tool, arguments]` calls, `{text, calls}`, an HTTP
 * status to fail with, or a function of the request that gives one of those. If `mayEnd` is set to a promise,
 * a stream sends its last events only after it.
 */
export async function scriptedModel(...replies) {
  const model = { replies, requests: [], mayEnd: undefined };
  const server = createServer(async (request, response) => {
    const body = await json(request);
    const turn = model.requests.push(body);
    const next = model.replies.shift() ?? 400;
    const reply = typeof next === "function" ? next(body) : next;
    const begin = (status, type) => response.writeHead(status, { "content-type": type, "retry-after-ms": 1 });
    if (typeof reply === "number") return begin(reply, "application/json").end('{"error": {"message": "scripted"}}');
    const { text = "", calls = [] } =
      typeof reply === "string" ? { text: reply } : Array.isArray(reply) ? { calls: reply } : reply;
    const api = APIS[request.url.split("?")[0].split("/").at(-1)];
    const named = calls.map(([name, args], index) => ({ id: `call_${turn}_${index}`, name, args }));
    const { whole, events } = api(`id_${turn}`, text, named);
    if (!body.stream) return begin(200, "application/json").end(JSON.stringify(whole));
    begin(200, "text/event-stream").write(events.slice(0, -3).map(framed).join(""));
    await model.mayEnd;
    response.end(events.slice(-3).map(framed).join(""));
  });
  server.on("connection", (socket) => socket.unref());
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return Object.assign(model, { url: `http://127.0.0.1:${server.address().port}` });
}

/** Asks for two refunds, prints the results that it is sent, and answers with a card number. Resolves to its URL. */
export async function startScriptedModel() {
  const answer = ({ messages }) => {
    const { content: last } = messages.at(-1);
    const results = Array.isArray(last) ? last : messages.filter(({ role }) => role === "tool");
    for (const { content } of results) console.log(`the model is told: ${JSON.stringify(content)}`);
    return "I refunded 40 to 4111111111111111.";
  };
  const refunds = [40, 900].map((amount) => ["refund", { amount }]);
  return (await scriptedModel(refunds, answer)).url;
}
