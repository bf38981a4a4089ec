// An OpenAI Agents support agent that streams, keeps a refund limit, and waits for a manager.
import { readFileSync, writeFileSync } from "node:fs";
import { Agent, OpenAIProvider, Runner, RunState, setTracingDisabled, tool } from "@openai/agents";
import { AgentControl } from "libacs";
import { AcsRunner } from "libacs/adapters/openai-agents";
import { z } from "zod";
import { MANIFEST, QUESTION, refund, supportDesk } from "../support-desk.mjs";

setTracingDisabled(true);

/** Handles one request. It keeps nothing in memory, so another process can take the next. */
async function serve(agent, input) {
  const control = AgentControl.fromPath(MANIFEST, { sessionStore: "./sessions", auditLog: "audit.jsonl" });
  const options = { session: true, streamRelease: "incremental" };
  const runner = new AcsRunner(control, new Runner({ groupId: "chat-1" }), options);
  const result = await runner.run(agent, input, { stream: true });
  for await (const text of result.toTextStream()) process.stdout.write(text);
  for (const pause of result.interruptions) {
    console.log("a manager must approve", pause.arguments);
    writeFileSync("run.json", result.state.toString());
  }
}

await supportDesk(async (baseURL) => {
  const model = await new OpenAIProvider({ baseURL, apiKey: "unused" }).getModel("scripted");
  const parameters = z.object({ amount: z.number() });
  const tools = [tool({ name: "refund", description: "Refunds an amount.", parameters, execute: refund })];
  const agent = new Agent({ name: "support", model, tools });
  await serve(agent, QUESTION);
  const state = await RunState.fromString(agent, readFileSync("run.json", "utf8"));
  state.approve(state.getInterruptions()[0]);
  await serve(agent, state);
});
