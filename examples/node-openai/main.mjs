// Guards the openai client and its tool loop: a large refund is denied, and a card number is hidden.
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { AgentControl, wrapOpenAIClient } from "libacs";
import OpenAI from "openai";
import { zodFunction } from "openai/helpers/zod";
import { z } from "zod";

const control = AgentControl.fromPath(new URL("manifest.yaml", import.meta.url));
const client = wrapOpenAIClient(control, new OpenAI({ baseURL: await startScriptedModel(), apiKey: "none" }));

const refund = zodFunction({
  name: "refund",
  parameters: z.object({ amount: z.number() }),
  function: ({ amount }) => `refunded ${amount}`,
});
const runner = client.chat.completions.runTools({
  model: "scripted",
  messages: [{ role: "user", content: "Refund both of my orders." }],
  tools: [refund],
});
console.log(await runner.finalContent());

// Stands in for the provider, so that the example needs no key.
async function startScriptedModel() {
  const server = createServer(async (request, response) => {
    const results = (await json(request)).messages.filter(({ role }) => role === "tool");
    for (const { content } of results) console.log(`the model is told: ${JSON.stringify(content)}`);
    const tool_calls = [40, 900].map((amount) => ({
      id: `call_${amount}`,
      type: "function",
      function: { name: "refund", arguments: JSON.stringify({ amount }) },
    }));
    const reply = results.length ? { content: "I refunded 40 to 4111111111111111." } : { content: null, tool_calls };
    const choice = {
      index: 0,
      message: { role: "assistant", ...reply },
      finish_reason: results.length ? "stop" : "tool_calls",
    };
    response.writeHead(200, { "content-type": "application/json", connection: "close" });
    response.end(JSON.stringify({ id: `chat_${results.length}`, choices: [choice] }));
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return `http://127.0.0.1:${server.address().port}`;
}
