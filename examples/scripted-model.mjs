// Stands in for OpenAI and Anthropic, so that the Node examples need no key. It asks for two refunds,
// prints the tool results that it is sent, and then answers with a card number.
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

const AMOUNTS = [40, 900];
const ANSWER = "I refunded 40 to 4111111111111111.";

function show(results) {
  for (const { content } of results) console.log(`the model is told: ${JSON.stringify(content)}`);
}

function chatCompletion(messages) {
  const results = messages.filter(({ role }) => role === "tool");
  show(results);
  const tool_calls = AMOUNTS.map((amount) => ({
    id: `call_${amount}`,
    type: "function",
    function: { name: "refund", arguments: JSON.stringify({ amount }) },
  }));
  const choice = results.length
    ? { finish_reason: "stop", message: { role: "assistant", content: ANSWER } }
    : { finish_reason: "tool_calls", message: { role: "assistant", content: null, tool_calls } };
  return { id: `chat_${results.length}`, choices: [{ index: 0, ...choice }] };
}

function anthropicMessage(messages) {
  const { content } = messages.at(-1);
  const results = Array.isArray(content) ? content : [];
  show(results);
  const calls = AMOUNTS.map((amount) => ({
    type: "tool_use",
    id: `call_${amount}`,
    name: "refund",
    input: { amount },
  }));
  const reply = results.length
    ? { stop_reason: "end_turn", content: [{ type: "text", text: ANSWER }] }
    : { stop_reason: "tool_use", content: calls };
  return { id: "message", type: "message", role: "assistant", usage: {}, ...reply };
}

/** Resolves to the base URL for a client. */
export async function startScriptedModel() {
  const server = createServer(async (request, response) => {
    const reply = request.url.startsWith("/v1/messages") ? anthropicMessage : chatCompletion;
    const { messages } = await json(request);
    response.writeHead(200, { "content-type": "application/json", connection: "close" });
    response.end(JSON.stringify(reply(messages)));
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return `http://127.0.0.1:${server.address().port}`;
}
