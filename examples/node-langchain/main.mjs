// Guards a LangChain agent's model and tool: a large refund is denied, and a card number is hidden.
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { ChatOpenAI } from "@langchain/openai";
import { createAgent, tool } from "langchain";
import { AgentControl, guardLangChainRunnable, guardLangChainTool } from "libacs";
import { z } from "zod";

// These would have LangChain send traces to LangSmith.
for (const name of Object.keys(process.env)) if (/^LANG(CHAIN|SMITH)_TRACING/.test(name)) delete process.env[name];

const control = AgentControl.fromPath(new URL("manifest.yaml", import.meta.url));
const configuration = { baseURL: await startScriptedModel() };
const model = new ChatOpenAI({ model: "scripted", apiKey: "none", configuration });
const refund = tool(({ amount }) => `refunded ${amount}`, {
  name: "refund",
  description: "Refunds an amount.",
  schema: z.object({ amount: z.number() }),
});

const agent = createAgent({
  model: guardLangChainRunnable(control, model, { flow: "model" }),
  tools: [guardLangChainTool(control, refund, { onBlockedTool: "report" })],
});
const { messages } = await agent.invoke({ messages: [{ role: "user", content: "Refund both of my orders." }] });
console.log(messages.at(-1).text);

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
