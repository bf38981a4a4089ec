import assert from "node:assert/strict";
import { test } from "node:test";
import { AIMessage, HumanMessage, ToolMessage } from "@langchain/core/messages";
import { StringOutputParser } from "@langchain/core/output_parsers";
import { RunnableLambda } from "@langchain/core/runnables";
import { Command, MemorySaver, MessagesAnnotation, StateGraph } from "@langchain/langgraph";
import { ToolNode, toolsCondition } from "@langchain/langgraph/prebuilt";
import { ChatOpenAI } from "@langchain/openai";
import { createAgent, createMiddleware, tool } from "langchain";
import { AgentControlSuspendedError, ApprovalResolution } from "libacs";
import { createLangChainAdapter, guardLangChainRunnable, guardLangChainTool } from "libacs/adapters";
import { z } from "zod";
import { at, collect, methodsOf, outbox, pointsOf, scriptedModel, unrefused } from "./adapter-support.mjs";
import { DENIAL, hidingPin, PIN, SEND_POLICY, SEND_RESULTS, THREE_SENDS } from "./adapter-support.mjs";
import { ALLOW, assertBlocked, DENY, ESCALATE, mustNotRun, rejection, scripted, transform } from "./support.mjs";

const DONE = { text: "done" };
const MAIL = { messages: [{ role: "user", content: "mail" }] };
const UNSUPPORTED = "runtime_error:adapter_unsupported";
const SEND = { name: "send", description: "Sends.", schema: z.object({ to: z.string(), body: z.string() }) };
const sendTool = (send, more) => tool(send, { ...SEND, ...more });
const callTo = (to) => ({ type: "tool_call", id: "c1", name: "send", args: { to, body: "pin 1234" } });

async function setUp(verdicts, turns = []) {
  const { requests, url } = await scriptedModel(...turns);
  const model = new ChatOpenAI({ model: "m", apiKey: "test", maxRetries: 0, configuration: { baseURL: url } });
  return { requests, model, ...scripted(verdicts) };
}

function graphOf(model, tools) {
  return new StateGraph(MessagesAnnotation)
    .addNode("model", async ({ messages }) => ({ messages: [await model.bindTools(tools).invoke(messages)] }))
    .addNode("tools", new ToolNode(tools))
    .addEdge("__start__", "model")
    .addConditionalEdges("model", toolsCondition)
    .addEdge("tools", "model")
    .compile();
}

const passing = createMiddleware({ name: "passing", wrapToolCall: (request, next) => next(request) });
const AGENTS = {
  createAgent: (model, tools) => createAgent({ model, tools }),
  "createAgent with middleware": (model, tools) => createAgent({ model, tools, middleware: [passing] }),
  "a graph": graphOf,
  "a subgraph": (model, tools) =>
    new StateGraph(MessagesAnnotation).addNode("inner", graphOf(model, tools)).addEdge("__start__", "inner").compile(),
};

for (const [name, build] of Object.entries(AGENTS)) {
  test(`${name}: each parallel tool call is judged, and a denied one goes back as an error`, async () => {
    const { control, model, requests, seen } = await setUp(SEND_POLICY, [THREE_SENDS, DONE]);
    const { send, assertGoverned } = outbox();
    const agent = guardLangChainRunnable(control, build(model, [sendTool(send)]));
    const { messages } = await agent.invoke(MAIL, { configurable: { agentControl: { snapshot: { user: "u" } } } });
    assertGoverned();
    const results = requests[1].messages.slice(2).map(({ content }) => content);
    assert.deepEqual(results, SEND_RESULTS);
    const statuses = messages.slice(2).map((message) => message.status ?? message.content);
    assert.deepEqual(statuses, ["success", "error", "success", "done"]);
    const outer = pointsOf(seen).filter((point) => !point.includes("tool"));
    assert.deepEqual(outer, ["input", "pre_model_call", "post_model_call", "output"]);
    assert.ok(seen.every(({ snapshot }) => snapshot.user === "u"));
  });
}

test("transformed messages keep their classes", async () => {
  const verdicts = {
    input: transform(".messages[0].kwargs.content", "changed"),
    output: transform(".messages[1].kwargs.content", "hidden"),
  };
  const { control, model, requests } = await setUp(verdicts, [{ text: "pin 1234" }]);
  const agent = guardLangChainRunnable(control, createAgent({ model, tools: [], checkpointer: new MemorySaver() }));
  const config = { configurable: { thread_id: "1" } };
  const { messages } = await agent.invoke({ messages: [new HumanMessage("hello")] }, config);
  assert.equal(requests[0].messages[0].content, "changed");
  assert.ok(messages[1] instanceof AIMessage);
  assert.deepEqual([messages[1].text, messages[1].usage_metadata.total_tokens], ["hidden", 3]);
  assert.doesNotMatch(JSON.stringify(messages), /pin 1234/);
});

test("a wrapped model and tools guard each call of an agent, and its stream", async () => {
  const post_model_call = ({ policy_target: { value } }) =>
    value.kwargs.content ? transform(".kwargs.content", "hidden") : ALLOW;
  const turns = [THREE_SENDS, { text: "top secret" }];
  const { control, model, seen } = await setUp({ ...SEND_POLICY, post_model_call }, turns);
  const { send, assertGoverned } = outbox();
  const agent = createAgent({
    model: guardLangChainRunnable(control, model, { flow: "model" }),
    tools: [guardLangChainTool(control, sendTool(send), { onBlockedTool: "report" })],
  });
  const streamed = await collect(await agent.stream(MAIL, { streamMode: "messages" }));
  const texts = streamed.map(([message]) => message.text).filter(Boolean);
  assert.deepEqual(texts.sort(), [...SEND_RESULTS, "hidden"].sort());
  assertGoverned();
  assert.equal(at(seen, "pre_model_call").length, 2);
});

for (const point of ["post_model_call", "output"]) {
  test(`a graph's stream passes ${point} in the flow of a whole turn`, async () => {
    const { control, model } = await setUp({ [point]: hidingPin }, [{ text: `It is ${PIN}` }]);
    const streamMode = ["messages", "updates", "values"];
    const items = await collect(await guardLangChainRunnable(control, graphOf(model, [])).stream(MAIL, { streamMode }));
    const texts = items.map(([mode, data]) => (mode === "messages" ? data[0].text : ""));
    assert.deepEqual([texts.join(""), JSON.stringify(items).includes(" 1234")], ["It is hidden", false]);
  });
}

test("a wrapped model and tool inside a wrapped agent are each judged once", async () => {
  const { control, model, seen } = await setUp(SEND_POLICY, [THREE_SENDS, DONE]);
  const adapter = createLangChainAdapter(control);
  const { send, assertGoverned } = outbox();
  const tools = [adapter.guardTool(sendTool(send))];
  await adapter.invoke(graphOf(adapter.guard(model, { flow: "model" }), tools), MAIL, undefined, { flow: "run" });
  assertGoverned();
  const counts = ["input", "pre_model_call", "pre_tool_call"].map((point) => at(seen, point).length);
  assert.deepEqual(counts, [1, 2, 3]);
});

test("a suspension, or a block with onBlockedTool: throw, ends the run", async () => {
  const approvalResolver = (_, result) => ApprovalResolution.suspend("ticket", result.actionIdentity);
  const { control, model, requests } = await setUp({ pre_tool_call: ESCALATE }, [THREE_SENDS, THREE_SENDS, DONE]);
  const run = (options) =>
    guardLangChainRunnable(control, graphOf(model, [sendTool(mustNotRun)]), options).invoke(MAIL);
  assert.ok((await rejection(run({ approvalResolver }))) instanceof AgentControlSuspendedError);
  await assertBlocked(run({ onBlockedTool: "throw" }), "pre_tool_call", "ask");
  assert.equal(requests.length, 2);
});

test("a tool that only a closure holds is refused until it is wrapped", async () => {
  const { control } = await setUp(SEND_POLICY);
  const run = (chain) => guardLangChainRunnable(control, chain).invoke(callTo("kim").args);
  const calling = (inner) => RunnableLambda.from((args) => inner.invoke(args));
  await assertBlocked(run(calling(sendTool(mustNotRun))), "pre_tool_call", UNSUPPORTED);
  const outer = sendTool((args) => sendTool(mustNotRun).invoke(args));
  await assertBlocked(run(outer), "pre_tool_call", UNSUPPORTED);
  assert.equal(await run(calling(guardLangChainTool(control, sendTool(outbox().send)))), "receipt hidden");
});

test("a runnable used as a tool is guarded", async () => {
  const { control, model } = await setUp(SEND_POLICY, [THREE_SENDS, DONE]);
  const { send, assertGoverned } = outbox();
  await guardLangChainRunnable(control, graphOf(model, [RunnableLambda.from(send).asTool(SEND)])).invoke(MAIL);
  assertGoverned();
});

test("a tool's artifact is judged with its content, and a Command stays a Command", async () => {
  const paired = await setUp({ ...SEND_POLICY, post_tool_call: transform("[1].pin", "****") });
  const withArtifact = sendTool(() => ["sent", { pin: "1234" }], { responseFormat: "content_and_artifact" });
  const guarded = guardLangChainTool(paired.control, withArtifact, { onBlockedTool: "report" });
  assert.deepEqual((await guarded.invoke(callTo("kim"))).artifact, { pin: "****" });
  assert.equal((await guarded.invoke(callTo("stranger"))).content, DENIAL);

  const { control } = await setUp({ post_tool_call: transform(".update.messages[0].kwargs.content", "hidden") });
  const messages = [new ToolMessage({ content: "pin 1234", tool_call_id: "c1" })];
  const commanding = sendTool(() => new Command({ update: { messages }, goto: "next", graph: Command.PARENT }));
  const command = await guardLangChainTool(control, commanding).invoke(callTo("kim"));
  assert.ok(command instanceof Command && command.update.messages[0] instanceof ToolMessage);
  assert.deepEqual(
    [command.update.messages[0].content, command.goto, command.graph],
    ["hidden", ["next"], "__parent__"],
  );
});

test("a 429 stays the provider's error", async () => {
  const { control, model } = await setUp({}, [{ status: 429 }]);
  await assert.rejects(guardLangChainRunnable(control, graphOf(model, [])).invoke(MAIL), { status: 429 });
});

test("what is built from a wrapped runnable is still guarded", async () => {
  const { control, model, requests } = await setUp({ input: DENY });
  const guarded = guardLangChainRunnable(control, model);
  const built = [
    guarded.withConfig({ tags: ["t"] }),
    guarded.bindTools([sendTool(mustNotRun)]),
    guarded.withStructuredOutput(SEND.schema),
    guarded.withRetry({ stopAfterAttempt: 1 }),
    guarded.withFallbacks([]),
    guarded.pipe(new StringOutputParser()),
    guarded.pick("content"),
    guarded.assign({}),
    guarded.asTool({ schema: z.string() }),
  ];
  for (const runnable of built) {
    await assertBlocked(runnable.invoke("hello"), "input", "no");
    await assert.rejects(async () => collect(await runnable.stream("hello")), { name: "AgentControlBlockedError" });
  }
  assert.deepEqual(requests, []);
});

test("a block starts no fallback or retry, and a fallback's answer is judged", async () => {
  const denied = await setUp({ input: DENY }, [DONE]);
  const withFallback = ({ control, model }) => guardLangChainRunnable(control, model).withFallbacks([model]);
  await assertBlocked(withFallback(denied).invoke("hello"), "input", "no");
  assert.deepEqual(denied.requests, []);

  const redacted = await setUp({ output: transform(".kwargs.content", "hidden") }, [{ status: 429 }, DONE]);
  assert.equal((await withFallback(redacted).invoke("hello")).content, "hidden");

  const { control, model, requests } = await setUp({ output: DENY }, [DONE, DONE]);
  const retrying = guardLangChainRunnable(control, model).withRetry({ stopAfterAttempt: 2 });
  await assertBlocked(retrying.invoke("hello"), "output", "no");
  assert.equal(requests.length, 1);
});

test("every method of a model, graph or agent is guarded, refused or known to be harmless", async () => {
  const { control, model, requests } = await setUp({ input: DENY });
  const known = [
    ...["withConfig", "bindTools", "withStructuredOutput", "withRetry", "withFallbacks"],
    ...["pipe", "pick", "assign", "asTool", "getName", "toJSON"],
    ...["getGraph", "getGraphAsync", "drawMermaid", "getState", "getStateHistory", "updateState"],
  ];
  for (const runnable of [model, graphOf(model, []), createAgent({ model, tools: [] })]) {
    const inner = (_, name) => ["graph", "completions", "responses"].includes(name);
    const methods = [...methodsOf(guardLangChainRunnable(control, runnable), inner)];
    const others = methods.filter(([path]) => !known.includes(path));
    assert.ok(others.length > 10);
    assert.deepEqual(await unrefused(others, MAIL), runnable === model ? ["invoke"] : ["invoke", "stream"]);
  }
  assert.deepEqual(requests, []);
});

test("no method of a wrapped tool runs it past a deny", async () => {
  const { control, seen } = await setUp({ pre_tool_call: DENY });
  const { send, sent } = outbox();
  const { args } = callTo("kim");
  async function* asStream() {
    yield args;
  }
  for (const original of [sendTool(send), RunnableLambda.from(send).asTool(SEND)]) {
    for (const [, call] of methodsOf(guardLangChainTool(control, original))) {
      for (const input of [args, [args], asStream()]) {
        const attempt = async () => {
          const result = await call(input, { version: "v2" });
          if (result?.invoke) await result.invoke(args);
          else if (result?.[Symbol.asyncIterator]) await collect(result);
        };
        await attempt().catch(() => {});
      }
    }
  }
  assert.deepEqual(sent, {});
  assert.ok(seen.length >= 8);
});
