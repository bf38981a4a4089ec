import { createOpenAI } from "@ai-sdk/openai";
import * as ai from "ai";
import { guardAI } from "libacs/adapters/ai";
import { Driver } from "../driver.mjs";

export class AiFunctions extends Driver {
  api = "chat";

  build() {
    const { session } = this.options;
    // The SDK has no id for a conversation, so the application's context has it.
    const withId = session && ((context) => ({ id: context.chat, ...session(context) }));
    const guarded = guardAI(this.control, ai, { ...this.options, session: withId });
    const tools = this.tools().map(({ name, schema, ...rest }) => [name, ai.tool({ inputSchema: schema, ...rest })]);
    return this.agentOf(guarded, {
      model: createOpenAI({ baseURL: this.url, apiKey: "unused" })[this.api]("m"),
      tools: Object.fromEntries(tools),
      stopWhen: ai.isStepCount(10),
      providerOptions: { openai: { store: false } },
      onError() {},
    });
  }

  agentOf({ generateText, streamText }, settings) {
    return {
      generate: ({ messages, options }) => generateText({ ...settings, messages, runtimeContext: options }),
      stream: ({ messages, options }) =>
        streamText({ ...settings, messages, runtimeContext: options, streamRetries: 1 }),
    };
  }

  async run(turn, { text, approved, chat, context }) {
    const { history = [], asked } = this.load(chat, context) ?? {};
    const answers = asked?.map((approvalId) => ({ type: "tool-approval-response", approvalId, approved }));
    const messages = [
      ...history,
      text === undefined ? { role: "tool", content: answers } : { role: "user", content: text },
    ];
    const result = await this.agent[this.stream ? "stream" : "generate"]({ messages, options: { ...context, chat } });
    for await (const part of this.stream ? result.stream : []) {
      if (part.type === "error") throw part.error;
      turn.events.push(part);
      this.heard(turn, part.type === "text-delta" && part.text);
    }
    turn.events.push(await result.steps);
    const pauses = (await result.content).filter((part) => part.type === "tool-approval-request" && !part.isAutomatic);
    Object.assign(turn, { answer: await result.text, paused: pauses.length });
    const state = {
      history: [...messages, ...(await result.responseMessages)],
      asked: pauses.map((each) => each.approvalId),
    };
    this.save(chat, context, state);
  }
}

export class AiAgent extends AiFunctions {
  api = "responses";

  agentOf({ ToolLoopAgent }, settings) {
    return new ToolLoopAgent({ ...settings, prepareCall: (call) => ({ ...call, runtimeContext: call.options }) });
  }
}
