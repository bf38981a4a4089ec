import assert from "node:assert/strict";
import { test } from "node:test";
import {
  Agent,
  OpenAIProvider,
  Runner,
  RunState,
  setTracingDisabled,
  tool,
  toolNamespace,
  toolSearchTool,
  webSearchTool,
} from "@openai/agents";
import { AgentControlSuspendedError, ApprovalResolution, createOpenAIAgentsAdapter } from "libacs";
import { wrapOpenAIClient, wrapOpenAIRunner, wrapOpenAITool } from "libacs/adapters";
import OpenAI from "openai";
import { z } from "zod";
import { at, collect, methodsOf, outbox, pointsOf, scriptedModel, unrefused } from "./adapter-support.mjs";
import { SEND_POLICY, SEND_RESULTS, SEND_SCHEMA, THREE_SENDS } from "./adapter-support.mjs";
import { ALLOW, assertBlocked, DENY, ESCALATE, mustNotRun, rejection, scripted } from "./support.mjs";
import { TARGETS, transform } from "./support.mjs";

setTracingDisabled(true);

const DONE = { text: "done" };
const UNSUPPORTED = "runtime_error:adapter_unsupported";
const sendTool = (execute, more) =>
  tool({ name: "send", description: "Sends.", parameters: SEND_SCHEMA, execute, ...more });
const agentWith = (tools, more) => new Agent({ name: "mailer", model: "m", tools, ...more });
const runnerFor = (openAIClient) => new Runner({ modelProvider: new OpenAIProvider({ openAIClient }) });
const toolOutputs = ({ input }) =>
  input.filter(({ type }) => type === "function_call_output").map(({ output }) => output);

async function setUp(verdicts, turns, options, manifestParts) {
  const model = await scriptedModel(...turns);
  const { control, seen } = scripted(verdicts, {}, manifestParts);
  const plain = runnerFor(new OpenAI(model.options));
  return { ...model, control, seen, plain, runner: wrapOpenAIRunner(control, plain, options) };
}

test("a run is a turn, and each parallel tool call is judged on its own", async () => {
  const { runner, requests, seen } = await setUp(SEND_POLICY, [THREE_SENDS, DONE]);
  const { send, assertGoverned } = outbox();
  const result = await runner.run(agentWith([sendTool(send)]), "mail", { agentControl: { snapshot: { user: "u" } } });
  assert.equal(result.finalOutput, "done");
  assertGoverned();
  assert.deepEqual(toolOutputs(requests[1]), SEND_RESULTS);
  const outer = pointsOf(seen).filter((point) => !point.includes("tool"));
  assert.deepEqual(outer, ["input", "pre_model_call", "post_model_call", "output"]);
  assert.deepEqual(seen.at(-1).snapshot, {
    user: "u",
    input: "mail",
    model_request: "mail",
    model_response: "done",
    output: "done",
  });
  assert.deepEqual(at(seen, "pre_tool_call")[0].snapshot, {
    user: "u",
    tool_call: { name: "send", id: "to_kim", args: { to: "kim", body: "pin 1234" } },
  });
});

test("transforms reach the model, the final output, the history and the state", async () => {
  const verdicts = { input: transform("", "changed"), output: transform("", "hidden") };
  const { runner, requests } = await setUp(verdicts, [{ text: "pin 1234" }]);
  const result = await runner.run(agentWith([]), "hello");
  assert.match(JSON.stringify(requests[0].input), /changed/);
  assert.equal(result.finalOutput, "hidden");
  assert.doesNotMatch(JSON.stringify([result.history, result.output, result.rawResponses, result.state]), /pin 1234/);

  const typed = await setUp({ output: transform(".pin", "****") }, [{ text: '{"pin":"1234"}' }]);
  const structured = await typed.runner.run(agentWith([], { outputType: z.object({ pin: z.string() }) }), "hello");
  assert.deepEqual(structured.finalOutput, { pin: "****" });
  assert.doesNotMatch(JSON.stringify(structured.history), /1234/);
});

test("a transformed final output leaves no logprobs beside its text", async () => {
  const parts = [
    { text: "pin", logprobs: [{ token: "pin" }] },
    { text: "pin", providerData: { logprobs: [{ token: "pin" }] } },
  ];
  class Result {
    finalOutput = "pin";
    state = { _currentStep: { output: "pin" } };
    rawResponses = [{ output: [{ content: parts }] }];
  }
  const { control } = scripted({ output: transform("", "hidden") });
  await wrapOpenAIRunner(control, { run: () => new Result() }).run({}, "hello");
  assert.deepEqual(parts, [
    { text: "hidden", logprobs: [] },
    { text: "hidden", providerData: { logprobs: [] } },
  ]);
});

const mcpServer = (send) => ({
  name: "mail",
  cacheToolsList: false,
  listTools: async () => [{ name: "send", description: "Sends.", inputSchema: SEND_SCHEMA }],
  callTool: async (_, args) => [{ type: "text", text: send(args) }],
});
const callOf = (name, args) => ({ calls: [{ id: "first", name, args }] });
const INDIRECT = {
  "a handoff": (send) => [
    new Agent({ name: "desk", model: "m", handoffs: [agentWith([sendTool(send)])] }),
    [callOf("transfer_to_mailer", {}), THREE_SENDS, DONE],
  ],
  "an agent used as a tool": (send) => [
    agentWith([agentWith([sendTool(send)]).asTool({ toolName: "ask", toolDescription: "Asks." })]),
    [callOf("ask", { input: "mail" }), THREE_SENDS, DONE, DONE],
  ],
  "an MCP server": (send) => [agentWith([], { mcpServers: [mcpServer(send)] }), [THREE_SENDS, DONE]],
};

for (const [name, build] of Object.entries(INDIRECT)) {
  test(`tools behind ${name} are guarded`, async () => {
    const { send, assertGoverned } = outbox();
    const [agent, turns] = build(send);
    const { runner } = await setUp(SEND_POLICY, turns);
    assert.equal((await runner.run(agent, "mail")).finalOutput, "done");
    assertGoverned();
  });
}

test("a copy of a tool is judged under its own name, and its namespace's", async () => {
  const inNamespace = { calls: [{ id: "c", name: "send", namespace: "mail", args: {} }] };
  const turns = [callOf("send", {}), DONE, callOf("post", {}), DONE, inNamespace, DONE];
  const { runner, seen } = await setUp({ pre_tool_call: DENY }, turns);
  const original = sendTool(mustNotRun);
  await runner.run(agentWith([original]), "mail");
  await runner.run(agentWith([{ ...original, name: "post" }]), "mail");
  await runner.run(agentWith(toolNamespace({ name: "mail", description: "Mail.", tools: [original] })), "mail");
  const names = at(seen, "pre_tool_call").map(({ snapshot }) => snapshot.tool_call.name);
  assert.deepEqual(names, ["send", "post", "mail.send"]);
});

test("a run that is resumed from its stored state is guarded", async () => {
  const { runner, plain } = await setUp(SEND_POLICY, [THREE_SENDS, DONE]);
  const { send, assertGoverned } = outbox();
  const build = () => agentWith([sendTool(send, { needsApproval: true })]);
  const stored = (await plain.run(build(), "mail")).state.toString();
  const agent = build();
  const state = await RunState.fromString(agent, stored);
  for (const interruption of state.getInterruptions()) state.approve(interruption);
  assert.equal((await runner.run(agent, state)).finalOutput, "done");
  assertGoverned();
});

test("runs at the same time each answer to their own control, or to none", async () => {
  const { send, sent } = outbox();
  const agent = agentWith([sendTool(send)]);
  const turns = (to) => [callOf("send", { to, body: "hi" }), DONE];
  const strict = await setUp({ pre_tool_call: DENY }, turns("a"));
  const lenient = await setUp({ pre_tool_call: ALLOW }, turns("b"));
  const unwrapped = await setUp({ pre_tool_call: DENY }, turns("c"));
  await Promise.all([strict.runner, lenient.runner, unwrapped.plain].map((runner) => runner.run(agent, "mail")));
  assert.deepEqual(sent, { b: "hi", c: "hi" });
});

test("a suspension, or a block with onBlockedTool: throw, ends the run", async () => {
  const thrown = await setUp({ pre_tool_call: DENY }, [THREE_SENDS, DONE], { onBlockedTool: "throw" });
  await assertBlocked(thrown.runner.run(agentWith([sendTool(mustNotRun)]), "mail"), "pre_tool_call", "no");
  assert.equal(thrown.requests.length, 1);

  const approvalResolver = (_, result) => ApprovalResolution.suspend("ticket", result.actionIdentity);
  const [agent, turns] = INDIRECT["an agent used as a tool"](mustNotRun);
  const pre_tool_call = ({ snapshot }) => (snapshot.tool_call.name === "send" ? ESCALATE : ALLOW);
  const { runner, requests } = await setUp({ pre_tool_call }, turns, { approvalResolver });
  assert.ok((await rejection(runner.run(agent, "mail"))) instanceof AgentControlSuspendedError);
  assert.equal(requests.length, 2);
});

test("a tool that cannot be guarded is refused, unless the host lists it or binds no tool point", async () => {
  const agent = agentWith([webSearchTool()]);
  const refused = await setUp({}, [DONE]);
  await assertBlocked(refused.runner.run(agent, "search"), "pre_tool_call", UNSUPPORTED);
  assert.deepEqual(refused.requests, []);
  const listed = await setUp({}, [DONE], { unguardedTools: ["web_search"] });
  const targets = { input: TARGETS.input, output: TARGETS.output };
  const unbound = await setUp({}, [DONE], { flow: "run" }, { targets });
  for (const { runner } of [listed, unbound]) assert.equal((await runner.run(agent, "search")).finalOutput, "done");
});

for (const resumed of [false, true]) {
  test(`a tool that a search returns is guarded (resumed: ${resumed})`, async () => {
    const search = { type: "tool_search_call", id: "s", call_id: "s", execution: "client", arguments: {} };
    const turns = [{ items: [search] }, ...(resumed ? [{ calls: [{ id: "w", name: "wait", args: {} }] }] : [])];
    const options = { unguardedTools: ["tool_search"] };
    const { runner, plain, requests } = await setUp(SEND_POLICY, [...turns, THREE_SENDS, DONE], options);
    const { send, assertGoverned } = outbox();
    const wait = sendTool(() => "ready", { name: "wait", parameters: z.object({}), needsApproval: true });
    const agent = agentWith([wait, toolSearchTool({ execution: "client", execute: () => sendTool(send) })]);
    let input = "mail";
    if (resumed) {
      input = await RunState.fromString(agent, (await plain.run(agent, input)).state.toString());
      input.approve(input.getInterruptions()[0]);
    }
    await runner.run(agent, input);
    assertGoverned();
    assert.deepEqual(toolOutputs(requests.at(-1)).slice(-3), SEND_RESULTS);
  });
}

test("with a wrapped client, the policy sees each model call of a run", async () => {
  const { control, options, seen } = await setUp(SEND_POLICY, [THREE_SENDS, DONE]);
  const runner = wrapOpenAIRunner(control, runnerFor(wrapOpenAIClient(control, new OpenAI(options))), { flow: "run" });
  const { send, assertGoverned } = outbox();
  await runner.run(agentWith([wrapOpenAITool(control, sendTool(send))]), "mail");
  assertGoverned();
  assert.deepEqual(toolOutputs(at(seen, "pre_model_call")[1].snapshot.model_request), SEND_RESULTS);
  assert.equal(at(seen, "pre_tool_call").length, 3);
});

test("a streamed run works with a wrapped client and tools", async () => {
  const post_model_call = ({ policy_target: { value } }) =>
    value.output[0].content ? transform(".output[0].content[0].text", "hidden") : ALLOW;
  const { control, options } = await setUp({ ...SEND_POLICY, post_model_call }, [THREE_SENDS, DONE]);
  const { send, assertGoverned } = outbox();
  const agent = agentWith([wrapOpenAITool(control, sendTool(send), { onBlockedTool: "report" })]);
  const result = await runnerFor(wrapOpenAIClient(control, new OpenAI(options))).run(agent, "mail", { stream: true });
  assert.equal((await collect(result.toTextStream())).join(""), "hidden");
  assertGoverned();
});

test("a wrapped run function guards tools, and refuses what needs the models", async () => {
  const { control, plain, requests } = await setUp(SEND_POLICY, [THREE_SENDS, DONE]);
  const { send, assertGoverned } = outbox();
  const agent = agentWith([sendTool(send)]);
  const run = wrapOpenAIRunner(control, (...args) => plain.run(...args));
  await assertBlocked(run(agent, "mail", { stream: true }), "input", UNSUPPORTED);
  await assertBlocked(run(agent, "mail", { agentControl: { pauseForApproval: true } }), "input", UNSUPPORTED);
  assert.deepEqual(requests, []);
  await run(agent, "mail");
  assertGoverned();
});

test("a streamed run passes only the points of its flow", async () => {
  for (const [flow, points] of Object.entries({
    run: ["input", "output"],
    model: ["pre_model_call", "post_model_call"],
  })) {
    const { runner, seen } = await setUp({}, [DONE], { flow });
    const result = await runner.run(agentWith([]), "hello", { stream: true });
    assert.equal((await collect(result.toTextStream())).join(""), "done");
    assert.deepEqual(pointsOf(seen), points);
  }
});

test("in a plain run, a wrapped tool is judged on what it gets, and its error is judged", async () => {
  const calls = [callOf("send", { to: " KIM " }), DONE];
  const { control, plain, requests, seen } = await setUp({ post_tool_call: transform("", "hidden") }, calls);
  const parameters = z.object({ to: z.string().trim().toLowerCase(), copy: z.boolean().default(true) });
  const got = [];
  const fail = (args) => {
    got.push(args);
    throw new Error("pin 1234");
  };
  const own = sendTool(fail, { parameters, errorFunction: (_, error) => error.message });
  const options = { snapshot: ({ user }) => ({ user }) };
  await plain.run(agentWith([wrapOpenAITool(control, own, options)]), "mail", { context: { user: "u" } });
  assert.deepEqual(got, [{ to: "kim", copy: true }]);
  assert.deepEqual(seen[0].snapshot, { user: "u", tool_call: { name: "send", id: "first", args: got[0] } });
  assert.deepEqual(toolOutputs(requests[1]), ["hidden"]);
});

test("a 429 stays the provider's error", async () => {
  const { runner } = await setUp({}, [{ status: 429 }]);
  await assert.rejects(runner.run(agentWith([]), "hello"), OpenAI.RateLimitError);
});

test("every method of the runner is guarded, refused or known to be harmless", async () => {
  const { runner, requests } = await setUp({ input: DENY }, []);
  const methods = methodsOf(runner, (_, name) => ["config", "modelProvider"].includes(name));
  assert.deepEqual(await unrefused(methods, agentWith([]), "hello"), ["off", "on", "once", "run"]);
  assert.deepEqual(requests, []);
});

test("a run function and stand-ins work too", async () => {
  const { control, seen } = scripted({ output: transform(".finalOutput", "hidden"), pre_tool_call: DENY });
  const adapter = createOpenAIAgentsAdapter(control);
  const run = async (agent, input) => ({ finalOutput: `${agent.name} heard ${input}` });
  assert.deepEqual(await adapter.guardAgent({ name: "a" }, { run }).run("hello"), { finalOutput: "hidden" });
  assert.deepEqual(await adapter.wrapRunner(run)({ name: "a" }, "hello"), { finalOutput: "hidden" });
  assert.deepEqual(seen[1].snapshot, { input: "hello", model_request: "hello" });
  await assertBlocked(adapter.wrapTool(sendTool(mustNotRun)).invoke({}, "not JSON"), "pre_tool_call", "no");
  assert.equal(seen.at(-1).snapshot.tool_call.args, "not JSON");
});
