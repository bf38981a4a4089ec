// What is particular to acsMiddleware. The shared scenarios have the rest.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Command, MemorySaver } from "@langchain/langgraph";
import { ChatOpenAI } from "@langchain/openai";
import { AIMessage, createAgent, createMiddleware, providerStrategy, tool, toolStrategy } from "langchain";
import { acsMiddleware } from "libacs/adapters/langchain";
import { z } from "zod";
import { scriptedModel } from "../../../examples/scripted-model.mjs";
import { at, collect, hidingPin, PIN, pointsOf } from "./adapter-support.mjs";
import { assertBlocked, ESCALATE, mustNotRun, scripted } from "./support.mjs";

const THREAD = { configurable: { thread_id: "1" } };
const UNSUPPORTED = "runtime_error:adapter_unsupported";
const ASK = [["ask", {}]];
const asking = (execute, more) => tool(execute, { name: "ask", description: "Asks.", schema: z.object({}), ...more });

async function setUp(verdicts, ...replies) {
  const { url: baseURL, requests } = await scriptedModel(...replies);
  const model = new ChatOpenAI({ model: "m", apiKey: "key", maxRetries: 0, configuration: { baseURL } });
  const { control, seen } = scripted(verdicts);
  const agentWith = ({ before = [], after = [], ...more } = {}) => {
    const middleware = [...before, acsMiddleware(control), ...after];
    return createAgent({ model, middleware, checkpointer: new MemorySaver(), ...more });
  };
  return { agentWith, model, requests, seen };
}

test("what the policy sees", async () => {
  const { agentWith, seen } = await setUp({}, ASK, "done");
  await agentWith({ tools: [asking(() => "asked")], systemPrompt: "Help." }).invoke({ messages: "hi" }, THREAD);
  const model = ["pre_model_call", "post_model_call"];
  assert.deepEqual(pointsOf(seen), ["input", ...model, "pre_tool_call", "post_tool_call", ...model, "output"]);
  const { messages, ...rest } = seen[1].snapshot.model_request;
  assert.deepEqual(
    [messages.map(({ type }) => type), rest],
    [["system", "human"], { model: "m", tools: [{ name: "ask" }] }],
  );
  assert.deepEqual(seen.at(-1).snapshot, { input: "hi", output: "done" });
});

for (const [name, strategy] of Object.entries({ providerStrategy, toolStrategy })) {
  test(`a structured answer is redacted everywhere (${name})`, async () => {
    const answer = { key: PIN };
    const { agentWith, seen } = await setUp({ output: hidingPin }, ({ tools }) =>
      strategy === toolStrategy ? [[tools[0].function.name, answer]] : JSON.stringify(answer),
    );
    const responseFormat = strategy(z.object({ key: z.string() }));
    const state = await agentWith({ responseFormat }).invoke({ messages: "hi" }, THREAD);
    assert.deepEqual([state.structuredResponse, JSON.stringify(state).includes(PIN)], [{ key: "hidden" }, false]);
    assert.deepEqual(
      at(seen, "output").map(({ snapshot }) => snapshot.output),
      [answer],
    );
  });
}

test("a result that ends the run, and an answer from a cache, pass output", async () => {
  const { agentWith } = await setUp({ output: hidingPin }, ASK);
  const cache = createMiddleware({ name: "cache", wrapModelCall: () => new AIMessage(PIN) });
  for (const fields of [{ tools: [asking(() => PIN, { returnDirect: true })] }, { before: [cache] }]) {
    const { messages } = await agentWith(fields).invoke({ messages: "hi" }, THREAD);
    assert.equal(messages.at(-1).text, "hidden");
  }
});

test("a history from the caller passes input once", async () => {
  const { agentWith, requests, seen } = await setUp({ input: hidingPin }, "done", "done");
  const agent = agentWith();
  await agent.invoke({ messages: [PIN, new AIMessage("ok"), "two", new AIMessage("Sure:")] }, THREAD);
  await agent.invoke({ messages: "three" }, THREAD);
  assert.deepEqual(
    at(seen, "input").map(({ snapshot }) => snapshot.input),
    [PIN, "two", "three"],
  );
  assert.ok(!JSON.stringify(requests).includes(PIN));
});

for (const isGuarded of [false, true]) {
  test(`a model inside a tool streams only through a guard (${isGuarded})`, async () => {
    const { agentWith, model } = await setUp({ output: hidingPin }, ASK, `${PIN}. `, "done");
    const inner = agentWith({ checkpointer: undefined });
    const ask = asking(
      async () => (await (isGuarded ? inner.invoke({ messages: "x" }) : model.invoke("x"))) && "asked",
    );
    const stream = await agentWith({ tools: [ask] }).stream(
      { messages: "hi" },
      { ...THREAD, streamMode: "messages", subgraphs: true },
    );
    const texts = (await collect(stream)).map(([, [chunk]]) => (chunk.type === "ai" ? chunk.text : ""));
    assert.equal(texts.join(""), isGuarded ? "hidden. done" : "done");
  });
}

for (const version of ["v1", "v2"]) {
  test(`one answer does not approve several calls (${version})`, async () => {
    const { agentWith } = await setUp({ pre_tool_call: ESCALATE }, [...ASK, ...ASK], "done");
    const ran = [];
    const agent = agentWith({ version, tools: [asking((_, { toolCall }) => String(ran.push(toolCall.id)))] });
    await agent.invoke({ messages: "hi" }, THREAD);
    let state = await agent.invoke(new Command({ resume: { approved: true } }), THREAD);
    assert.deepEqual([ran, state.__interrupt__[0].value.answer_needs_id], [[], true]);
    while (state.__interrupt__) {
      const { id } = state.__interrupt__[0].value.tool_call;
      state = await agent.invoke(new Command({ resume: { approved: id === "call_1_1", id } }), THREAD);
    }
    assert.deepEqual(ran, ["call_1_1"]);
  });
}

test("what cannot be guarded is refused", async () => {
  const answering = createMiddleware({ name: "answering", wrapModelCall: () => new AIMessage("canned") });
  const cases = [
    [{ after: [answering] }, "pre_model_call"],
    [{ tools: [{ type: "web_search" }] }, "pre_tool_call"],
    [{ tools: [asking(mustNotRun)], checkpointer: undefined }, "pre_tool_call"],
  ];
  for (const [fields, point] of cases) {
    const { agentWith } = await setUp({ pre_tool_call: ESCALATE }, ASK);
    const running = agentWith(fields).invoke({ messages: "hi" }, THREAD);
    await assertBlocked(
      running.catch((error) => Promise.reject(fields.after ? error.cause : error)),
      point,
      UNSUPPORTED,
    );
  }
});
