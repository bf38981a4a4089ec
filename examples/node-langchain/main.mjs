// A LangChain support agent that streams, keeps a refund limit, and waits for a manager.
import { Command, MemorySaver } from "@langchain/langgraph";
import { ChatOpenAI } from "@langchain/openai";
import { createAgent, tool } from "langchain";
import { AgentControl } from "libacs";
import { acsMiddleware } from "libacs/adapters/langchain";
import { z } from "zod";
import { fileSaver } from "../file-saver.mjs";
import { MANIFEST, QUESTION, refund, supportDesk } from "../support-desk.mjs";

// These would have LangChain send traces to LangSmith.
for (const name of Object.keys(process.env)) if (/^LANG(CHAIN|SMITH)_TRACING/.test(name)) delete process.env[name];

const schema = z.object({ amount: z.number() });
const tools = [tool(refund, { name: "refund", description: "Refunds an amount.", schema })];

/** Handles one request. It keeps nothing in memory, so another process can take the next. */
async function serve(model, input) {
  const control = AgentControl.fromPath(MANIFEST, { sessionStore: "./sessions", auditLog: "audit.jsonl" });
  const guard = acsMiddleware(control, { session: true, streamRelease: "incremental" });
  const checkpointer = fileSaver(new MemorySaver(), "graph.saved");
  const agent = createAgent({ model, tools, middleware: [guard], checkpointer });
  const config = { configurable: { thread_id: "chat-1" }, streamMode: ["messages", "updates"] };
  for await (const [mode, data] of await agent.stream(input, config)) {
    if (mode === "messages" && data[0].type === "ai") process.stdout.write(data[0].text);
    for (const pause of data.__interrupt__ ?? []) console.log("a manager must approve", pause.value.tool_call.args);
  }
  checkpointer.save();
}

await supportDesk(async (baseURL) => {
  const model = new ChatOpenAI({ model: "scripted", apiKey: "unused", configuration: { baseURL } });
  await serve(model, { messages: [{ role: "user", content: QUESTION }] });
  await serve(model, new Command({ resume: { approved: true, approver: "kim" } }));
});
