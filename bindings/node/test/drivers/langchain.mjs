import { Command, MemorySaver } from "@langchain/langgraph";
import { ChatOpenAI } from "@langchain/openai";
import { createAgent, modelFallbackMiddleware, modelRetryMiddleware, tool, toolRetryMiddleware } from "langchain";
import { guardLangChainRunnable } from "libacs/adapters";
import { acsMiddleware } from "libacs/adapters/langchain";
import { fileSaver } from "../../../../examples/file-saver.mjs";
import { Driver } from "../driver.mjs";

export class LangChain extends Driver {
  useResponsesApi = false;

  build() {
    const { url: baseURL, useResponsesApi } = this;
    const settings = { model: "m", apiKey: "key", maxRetries: 0, useResponsesApi, configuration: { baseURL } };
    const model = this.guarded(new ChatOpenAI(settings), "model");
    const retries = [
      modelRetryMiddleware({ initialDelayMs: 0 }),
      modelFallbackMiddleware(model),
      toolRetryMiddleware({ initialDelayMs: 0, maxRetries: 1, onFailure: (error) => error.message }),
    ];
    const tools = this.tools().map(({ execute, ...rest }) => tool(execute, rest));
    return createAgent({ model, tools, middleware: [...retries, ...this.guards()], checkpointer: new MemorySaver() });
  }

  guards() {
    return [acsMiddleware(this.control, this.options)];
  }

  guarded(runnable) {
    return runnable;
  }

  async run(turn, { text, approved, chat, context }) {
    const saver = (this.agent.checkpointer = fileSaver(new MemorySaver(), this.saved("all", context)));
    const config = { configurable: { thread_id: chat }, context };
    let input = { messages: [{ role: "user", content: text }] };
    if (text === undefined) {
      const pauses = (await this.agent.graph.getState(config)).tasks.flatMap(({ interrupts }) => interrupts);
      const answers = pauses.map(({ id, value }) => [id, { approved, approver: "kim", id: value.tool_call.id }]);
      input = new Command({ resume: Object.fromEntries(answers) });
    }
    const agent = this.guarded(this.agent, "run");
    try {
      if (!this.stream) return this.take(turn, "values", await agent.invoke(input, config));
      const streamMode = ["messages", "updates", "values"];
      for await (const [mode, data] of await agent.stream(input, { ...config, streamMode }))
        this.take(turn, mode, data);
    } finally {
      saver.save();
    }
  }

  take(turn, mode, data) {
    turn.events.push(data);
    if (mode === "messages") this.heard(turn, data[0].type === "ai" && data[0].text);
    else if (data.__interrupt__) turn.paused += mode === "updates" || !this.stream ? data.__interrupt__.length : 0;
    else if (mode === "values") turn.answer = data.messages.at(-1)?.text;
  }
}

export class LangChainOnResponses extends LangChain {
  useResponsesApi = true;
}

export class WrappedGraph extends LangChain {
  guards() {
    return [];
  }

  guarded(runnable, flow) {
    const options = { flow, pauseForApproval: true, historyInOutput: false, ...this.options };
    return guardLangChainRunnable(this.control, runnable, options);
  }
}
