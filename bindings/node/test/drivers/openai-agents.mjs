import { Agent, MemorySession, OpenAIChatCompletionsModel, OpenAIProvider, RunContext } from "@openai/agents";
import { Runner, RunState, setTracingDisabled, tool } from "@openai/agents";
import { wrapOpenAIRunner } from "libacs/adapters";
import { AcsRunner } from "libacs/adapters/openai-agents";
import OpenAI from "openai";
import { Driver } from "../driver.mjs";

setTracingDisabled(true);

/** The model is a name, and speaks Responses. */
export class OpenAIAgents extends Driver {
  client = new OpenAI({ baseURL: this.url, apiKey: "key", maxRetries: 0 });

  chooseModel() {
    return "m";
  }

  guarded(runner) {
    return new AcsRunner(this.control, runner, this.options);
  }

  build() {
    const errorFunction = (_, error) => `It failed: ${error.message}`;
    const tools = this.tools().map(({ schema, ...rest }) => tool({ ...rest, parameters: schema, errorFunction }));
    const retry = { maxRetries: 1, policy: () => ({ retry: true, delayMs: 0 }) };
    this.runner = this.guarded(new Runner({ modelProvider: new OpenAIProvider({ openAIClient: this.client }) }));
    return new Agent({ name: "support", model: this.chooseModel(), modelSettings: { retry }, tools });
  }

  async run(turn, { text, approved, chat, context }) {
    const saved = this.load(chat, context);
    const session = new MemorySession({ sessionId: chat, initialItems: saved?.items });
    let [input, state] = [text, saved?.state];
    if (text === undefined) {
      input = await RunState.fromStringWithContext(this.agent, state, new RunContext(context));
      for (const pause of input.getInterruptions()) input[approved ? "approve" : "reject"](pause);
    }
    try {
      const result = await this.runner.run(this.agent, input, { context, session, stream: this.stream });
      for await (const event of this.stream ? result : []) {
        turn.events.push(event.data ?? event.item?.rawItem);
        if (event.data?.type === "output_text_delta") this.heard(turn, event.data.delta);
      }
      turn.events.push(result.history, result.rawResponses);
      turn.paused = result.interruptions.length;
      if (turn.paused > 0) state = result.state.toString();
      else turn.answer = result.finalOutput;
    } finally {
      this.save(chat, context, { state, items: await session.getItems() });
    }
  }
}

/** The model is an object, and speaks chat completions. */
export class WrappedOpenAIRunner extends OpenAIAgents {
  chooseModel() {
    return new OpenAIChatCompletionsModel(this.client, "m");
  }

  guarded(runner) {
    return wrapOpenAIRunner(this.control, runner, { pauseForApproval: true, ...this.options });
  }
}
