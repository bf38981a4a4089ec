// A Vercel AI SDK support agent that streams, keeps a refund limit, and waits for a manager.
import { readFileSync, writeFileSync } from "node:fs";
import { createOpenAI } from "@ai-sdk/openai";
import * as ai from "ai";
import { AgentControl } from "libacs";
import { guardAI } from "libacs/adapters/ai";
import { z } from "zod";
import { MANIFEST, QUESTION, refund, supportDesk } from "../support-desk.mjs";

const tools = { refund: ai.tool({ inputSchema: z.object({ amount: z.number() }), execute: refund }) };

/** Handles one request. It keeps nothing in memory, so another process can take the next. */
async function serve(model, messages) {
  const control = AgentControl.fromPath(MANIFEST, { sessionStore: "./sessions", auditLog: "audit.jsonl" });
  const { streamText } = guardAI(control, ai, { session: ({ chat }) => chat, streamRelease: "incremental" });
  const runtimeContext = { chat: "chat-1" };
  const result = streamText({ model, tools, messages, runtimeContext, stopWhen: ai.isStepCount(5) });
  for await (const text of result.textStream) process.stdout.write(text);
  const pause = (await result.content).find((part) => part.type === "tool-approval-request" && !part.isAutomatic);
  if (pause) console.log("a manager must approve", pause.toolCall.input);
  const history = [...messages, ...(await result.responseMessages)];
  writeFileSync("chat.json", JSON.stringify({ history, approvalId: pause?.approvalId }));
}

await supportDesk(async (baseURL) => {
  const model = createOpenAI({ baseURL, apiKey: "unused" }).chat("scripted");
  await serve(model, [{ role: "user", content: QUESTION }]);
  const { history, approvalId } = JSON.parse(readFileSync("chat.json", "utf8"));
  const answer = { type: "tool-approval-response", approvalId, approved: true };
  await serve(model, [...history, { role: "tool", content: [answer] }]);
});
