// Guards a run of the OpenAI Agents SDK: a large refund is denied, and a card number is hidden.
import { Agent, OpenAIProvider, Runner, setTracingDisabled, tool } from "@openai/agents";
import { AgentControl, wrapOpenAIRunner } from "libacs";
import { z } from "zod";
import { startScriptedModel } from "../scripted-model.mjs";

setTracingDisabled(true);

const control = AgentControl.fromPath(new URL("manifest.yaml", import.meta.url));
const modelProvider = new OpenAIProvider({ baseURL: await startScriptedModel(), apiKey: "none", useResponses: false });
const runner = wrapOpenAIRunner(control, new Runner({ modelProvider }), { flow: "run" });

const refund = tool({
  name: "refund",
  description: "Refunds an amount.",
  parameters: z.object({ amount: z.number() }),
  execute: ({ amount }) => `refunded ${amount}`,
});
const agent = new Agent({ name: "support", model: "scripted", tools: [refund] });
console.log((await runner.run(agent, "Refund both of my orders.")).finalOutput);
