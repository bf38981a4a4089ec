// Guards a LangChain agent's model and tool: a large refund is denied, and a card number is hidden.
import { ChatOpenAI } from "@langchain/openai";
import { createAgent, tool } from "langchain";
import { AgentControl, guardLangChainRunnable, guardLangChainTool } from "libacs";
import { z } from "zod";
import { startScriptedModel } from "../scripted-model.mjs";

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
