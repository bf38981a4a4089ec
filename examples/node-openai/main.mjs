// Guards the openai client and its tool loop: a large refund is denied, and a card number is hidden.
import { AgentControl, wrapOpenAIClient } from "libacs";
import OpenAI from "openai";
import { zodFunction } from "openai/helpers/zod";
import { z } from "zod";
import { startScriptedModel } from "../scripted-model.mjs";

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
