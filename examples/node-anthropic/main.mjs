// Guards the Anthropic client and its tool runner: a large refund is denied, and a card number is hidden.
import Anthropic from "@anthropic-ai/sdk";
import { betaTool } from "@anthropic-ai/sdk/helpers/beta/json-schema";
import { AgentControl, wrapAnthropicClient } from "libacs";
import { startScriptedModel } from "../scripted-model.mjs";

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
