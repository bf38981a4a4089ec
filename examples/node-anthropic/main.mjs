// Guards the Anthropic client and its tool runner: a large refund is denied, and a card number is hidden.
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import Anthropic from "@anthropic-ai/sdk";
import { betaTool } from "@anthropic-ai/sdk/helpers/beta/json-schema";
import { AgentControl, wrapAnthropicClient } from "libacs";

const control = AgentControl.fromPath(new URL("manifest.yaml", import.meta.url));
const anthropic = new Anthropic({ baseURL: await startScriptedModel(), apiKey: "none" });
const client = wrapAnthropicClient(control, anthropic, { flow: "model" });

const refund = betaTool({
  name: "refund",
  description: "Refunds an amount.",
  inputSchema: { type: "object", properties: { amount: { type: "number" } }, required: ["amount"] },
  run: ({ amount }) => `refunded ${amount}`,
});
const message = await client.beta.messages.toolRunner({
  model: "scripted",
  max_tokens: 100,
  messages: [{ role: "user", content: "Refund both of my orders." }],
  tools: [refund],
});
console.log(message.content[0].text);

// Stands in for the provider, so that the example needs no key.
async function startScriptedModel() {
  const server = createServer(async (request, response) => {
    const last = (await json(request)).messages.at(-1);
    const results = Array.isArray(last.content) ? last.content : [];
    for (const { content } of results) console.log(`the model is told: ${JSON.stringify(content)}`);
    const calls = [40, 900].map((amount) => ({
      type: "tool_use",
      id: `call_${amount}`,
      name: "refund",
      input: { amount },
    }));
    const reply = results.length
      ? { stop_reason: "end_turn", content: [{ type: "text", text: "I refunded 40 to 4111111111111111." }] }
      : { stop_reason: "tool_use", content: calls };
    response.writeHead(200, { "content-type": "application/json", connection: "close" });
    response.end(JSON.stringify({ id: "message", type: "message", role: "assistant", usage: {}, ...reply }));
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return `http://127.0.0.1:${server.address().port}`;
}
