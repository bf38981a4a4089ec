// What is particular to AcsRunner. The shared scenarios have the rest.
import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { test } from "node:test";
import * as agents from "@openai/agents";
import { AcsRunner, nestedAgent } from "libacs/adapters/openai-agents";
import { z } from "zod";
import { scriptedModel } from "../../../examples/scripted-model.mjs";
import { at, collect, pointsOf } from "./adapter-support.mjs";
import { ALLOW, assertBlocked, DENY, ESCALATE, mustNotRun, rejection, scripted, transform } from "./support.mjs";

const { Agent, MemorySession, OpenAIProvider, Runner, RunState, tool } = agents;
agents.setTracingDisabled(true);

const UNSUPPORTED = "runtime_error:adapter_unsupported";
const PATH = z.object({ path: z.string() });
const removals = (...paths) => paths.map((path) => ["remove", { path }]);
const ASK = [["ask", { input: "tidy" }]];
const agentWith = (tools, more) => new Agent({ name: "desk", model: "m", tools, ...more });
const asking = (inner, more) => agentWith([nestedAgent(inner).asTool({ toolName: "ask", ...more })], { name: "outer" });
const argsSeen = (seen) => at(seen, "pre_tool_call").map(({ snapshot }) => snapshot.tool_call.args);
const byPath = ({ snapshot }) =>
  ({ denied: DENY, risky: ESCALATE, risky2: ESCALATE })[snapshot.tool_call.args.path] ?? ALLOW;

async function setUp(verdicts, replies, options, config) {
  const { url, requests } = await scriptedModel(...replies);
  const { control, seen } = scripted(verdicts);
  const modelProvider = new OpenAIProvider({ baseURL: url, apiKey: "key" });
  const plain = new Runner({ modelProvider, ...config });
  const ran = [];
  const execute = (args) => (ran.push(args), "removed");
  const remove = (more) => tool({ name: "remove", description: "Removes.", parameters: PATH, execute, ...more });
  const told = () =>
    requests.at(-1).input.flatMap(({ type, output }) => (type === "function_call_output" ? [output] : []));
  const runner = new AcsRunner(control, plain, options);
  return { control, execute, modelProvider, plain, ran, remove, requests, runner, seen, told, url };
}

async function restored(agent, { state }, answer = (each, pause) => each.approve(pause)) {
  const again = await RunState.fromString(agent, state.toString());
  for (const pause of again.getInterruptions()) answer(again, pause);
  return again;
}

test("what the policy sees", async () => {
  const { runner, remove, seen } = await setUp({}, [removals("a"), "done"], { snapshot: ({ user }) => ({ user }) });
  await runner.run(agentWith([remove()], { instructions: "Help." }), "hi", { context: { user: "u" } });
  const model = ["pre_model_call", "post_model_call"];
  assert.deepEqual(pointsOf(seen), ["input", ...model, "pre_tool_call", "post_tool_call", ...model, "output"]);
  const input = [{ type: "message", role: "user", content: "hi" }];
  const model_request = { model: "m", tools: [{ name: "remove" }], instructions: "Help.", input };
  assert.deepEqual(seen[1].snapshot, { user: "u", model_request });
  assert.deepEqual(seen[2].snapshot.model_response.usage, { input_tokens: 1, output_tokens: 2, total_tokens: 3 });
  assert.deepEqual(seen.at(-1).snapshot, { user: "u", input: "hi", output: "done" });
});

for (const stream of [false, true]) {
  test(`the framework's session keeps only what was permitted (stream: ${stream})`, async () => {
    const input = ({ snapshot }) => (snapshot.input === "denied" ? DENY : transform("", "changed"));
    const { runner, requests } = await setUp({ input, output: transform("", "hidden") }, ["pin 1234"]);
    const options = { stream, session: new MemorySession() };
    await assertBlocked(runner.run(agentWith([]), "denied", options), "input", "no");
    assert.deepEqual([requests, await options.session.getItems()], [[], []]);
    await (
      await runner.run(agentWith([]), "pin 1234", options)
    ).completed;
    const kept = (await options.session.getItems()).map(({ content }) => content[0].text ?? content);
    assert.deepEqual(kept, ["changed", "hidden"]);
  });

  test(`a tool's result that ends the run passes output (stream: ${stream})`, async () => {
    for (const output of [transform("", "hidden"), DENY]) {
      const { runner, remove } = await setUp({ output }, [removals("a")]);
      const finished = async () => {
        const result = await runner.run(agentWith([remove()], { toolUseBehavior: "stop_on_first_tool" }), "hi", {
          stream,
        });
        if (stream) await collect(result);
        return result.finalOutput;
      };
      if (output === DENY) await assertBlocked(finished(), "output", "no");
      else assert.equal(await finished(), "hidden");
    }
  });
}

test("each way to read a streamed run fails with its block", async () => {
  const readers = [
    (result) => result.completed,
    (result) => collect(result),
    (result) => collect(result.toStream()),
    (result) => collect(result.toTextStream()),
    (result) => collect(result.toTextStream({ compatibleWithNodeStreams: true })),
  ];
  for (const read of readers) {
    const { runner, remove } = await setUp({ pre_tool_call: DENY }, [removals("a")], { onBlockedTool: "throw" });
    const result = await runner.run(agentWith([remove()]), "hi", { stream: true });
    assert.ok(result instanceof agents.StreamedRunResult);
    await assertBlocked(read(result), "pre_tool_call", "no");
    assert.equal(await rejection(result.completed), result.error);
    assert.equal(result.finalOutput, undefined);
  }
});

test("a reader that leaves cancels the run", async () => {
  const { runner, remove, requests } = await setUp({}, [removals("a"), "unused"]);
  let finish;
  const promise = new Promise((resolve) => (finish = resolve));
  const result = await runner.run(agentWith([remove({ execute: () => promise })]), "hi", { stream: true });
  for await (const event of result) if (event.name === "tool_called") break;
  finish("removed");
  await result.completed;
  assert.deepEqual([result.cancelled, requests.length], [true, 1]);
});

test("a structured answer is judged as data before it streams", async () => {
  const reply = JSON.stringify({ note: "a".repeat(200), pin: "1234" });
  const { runner } = await setUp({ output: transform(".pin", "****") }, [reply], { streamRelease: "incremental" });
  const outputType = z.object({ note: z.string(), pin: z.string() });
  const result = await runner.run(agentWith([], { outputType }), "hi", { stream: true });
  assert.deepEqual(JSON.parse((await collect(result.toTextStream())).join("")), result.finalOutput);
  assert.equal(result.finalOutput.pin, "****");
});

const modelSaying = (...outputs) => ({
  getResponse: async () => ({ usage: new agents.Usage(), output: outputs.shift() }),
});
const message = (text) => {
  const content = [{ type: "output_text", text, providerData: { logprobs: [{ token: text }] } }];
  return { type: "message", role: "assistant", status: "completed", content };
};

test("a transformed answer in two messages stays the answer, and leaves no logprobs", async () => {
  const { runner, seen } = await setUp({ output: transform("", "hidden") }, []);
  const result = await runner.run(agentWith([], { model: modelSaying([message("pin "), message("1234")]) }), "hi");
  assert.equal(result.finalOutput, "hidden");
  assert.doesNotMatch(JSON.stringify([result.history, result.rawResponses]), /pin|1234/);
  assert.equal(at(seen, "post_model_call")[0].snapshot.model_response.usage, null);
});

test("a call that is not JSON gets the framework's error, and no person is asked", async () => {
  const { runner, remove } = await setUp({}, []);
  const model = modelSaying(
    [{ type: "function_call", name: "remove", callId: "c", arguments: "{" }],
    [message("done")],
  );
  const result = await runner.run(agentWith([remove({ execute: mustNotRun })], { model }), "hi");
  assert.deepEqual([result.interruptions, result.finalOutput], [[], "done"]);
});

test("a model of the runner's config is guarded", async () => {
  const { runner } = await setUp({ post_model_call: DENY }, [], {}, { model: modelSaying([message("a")]) });
  await assertBlocked(runner.run(new Agent({ name: "desk" }), "hi"), "post_model_call", "no");
});

for (const maxFunctionToolConcurrency of [undefined, 2]) {
  test(`the policy sees what Zod makes of the arguments (concurrency: ${maxFunctionToolConcurrency})`, async () => {
    const config = { toolExecution: { maxFunctionToolConcurrency } };
    const { runner, remove, ran, seen } = await setUp(
      { pre_tool_call: byPath },
      [removals("A", " DENIED ", "no", "B", "C"), "done"],
      {},
      config,
    );
    let made = 0;
    const parameters = z.object({ path: z.string().trim().toLowerCase(), key: z.number().default(() => ++made) });
    const { allow, rejectContent } = agents.ToolGuardrailFunctionOutputFactory;
    const inputGuardrails = [
      { name: "own", run: async ({ toolCall }) => (toolCall.arguments.includes("no") ? rejectContent("no") : allow()) },
    ];
    await runner.run(agentWith([remove({ parameters, inputGuardrails })]), "hi");
    const sorted = (all) => all.filter(({ path }) => path.length === 1).sort((a, b) => a.path.localeCompare(b.path));
    assert.deepEqual(ran.map(({ path }) => path).sort(), ["a", "b", "c"]);
    assert.deepEqual(sorted(ran), sorted(argsSeen(seen)));
  });
}

test("a transform that the tool's schema would change again blocks", async () => {
  const { runner, remove } = await setUp({ pre_tool_call: transform("", { path: "a" }) }, [removals("a")]);
  const parameters = PATH.extend({ force: z.boolean().default(true) });
  const running = runner.run(agentWith([remove({ parameters, execute: mustNotRun })]), "hi");
  await assertBlocked(running, "pre_tool_call", "runtime_error:transform_invalid");
});

const SCHEMA = { type: "object", properties: { path: { type: "string" }, force: { type: "boolean", default: true } } };
const serverOf = (execute) => ({
  name: "files",
  cacheToolsList: false,
  listTools: async () => [{ name: "remove", description: "Removes.", inputSchema: SCHEMA }],
  callTool: async (_, args) => [{ type: "text", text: execute(args) }],
});

test("an MCP server gets the arguments that were judged, with the types and defaults of its schema", async () => {
  const calls = [{ force: "false" }, {}, { force: "perhaps" }].map((more) => ["remove", { path: "a", ...more }]);
  const { runner, execute, ran, seen, told } = await setUp({}, [calls, "done"]);
  await runner.run(agentWith([], { mcpServers: [serverOf(execute)] }), "hi");
  assert.deepEqual(ran.map(({ force }) => force).sort(), [false, true]);
  assert.deepEqual(ran, argsSeen(seen));
  assert.match(told()[2], /^Invalid arguments: .*force/);
});

const ROUTES = {
  "a handoff": ({ remove }) => [
    agentWith([], { name: "outer", handoffs: [agents.handoff(agentWith([remove()]))] }),
    [[["transfer_to_desk", {}]]],
    [],
  ],
  "an agent that is a tool": ({ remove }) => [asking(agentWith([remove()])), [ASK], ["tidied"]],
  "an MCP server": ({ execute }) => [agentWith([], { mcpServers: [serverOf(execute)] }), [], []],
};

for (const [route, build] of Object.entries(ROUTES)) {
  test(`calls behind ${route} pause, and resume one at a time on new agents`, async () => {
    const [, before, after] = build({ remove: () => tool({ name: "t", parameters: PATH, execute: mustNotRun }) });
    const world = await setUp({ pre_tool_call: byPath }, [
      ...before,
      removals("risky", "risky2", "denied"),
      ...after,
      "done",
    ]);
    let result = await world.runner.run(build(world)[0], "hi");
    for (const ran of [[], ["risky"]]) {
      assert.deepEqual([result.interruptions.length, world.ran.map(({ path }) => path)], [2 - ran.length, ran]);
      const [agent] = build(world);
      const state = await restored(agent, result, () => {});
      state.approve(state.getInterruptions()[0]);
      result = await world.runner.run(agent, state);
    }
    assert.deepEqual([result.finalOutput, world.ran.map(({ path }) => path)], ["done", ["risky", "risky2"]]);
  });
}

test("a tool in a namespace pauses under its full name", async () => {
  const { runner, remove, ran, seen } = await setUp({ pre_tool_call: ESCALATE }, []);
  const call = { type: "function_call", name: "remove", namespace: "files", callId: "c", arguments: '{"path":"a"}' };
  const tools = agents.toolNamespace({ name: "files", description: "Files.", tools: [remove()] });
  const agent = agentWith(tools, { model: modelSaying([call], [message("done")]) });
  await runner.run(agent, await restored(agent, await runner.run(agent, "hi")));
  assert.deepEqual(ran, [{ path: "a" }]);
  assert.deepEqual(
    [...new Set(at(seen, "pre_tool_call").map(({ snapshot }) => snapshot.tool_call.name))],
    ["files.remove"],
  );
});

test("a nested agent's own provider is guarded, and the agent does not speak for the run", async () => {
  const { runner, modelProvider, seen } = await setUp({}, [ASK, "tidied", "done"]);
  await runner.run(asking(agentWith([]), { runConfig: { modelProvider } }), "hi");
  assert.equal(at(seen, "pre_model_call").length, 3);
  assert.deepEqual(
    at(seen, "output").map(({ snapshot }) => snapshot.output),
    ["done"],
  );
});

test("an agent inside a tool is refused unless nestedAgent made that", async () => {
  const { runner, requests } = await setUp({}, ["unused"]);
  const agent = agentWith([agentWith([]).asTool({ toolName: "ask" })]);
  await assertBlocked(runner.run(agent, "hi"), "pre_tool_call", UNSUPPORTED);
  assert.deepEqual(requests, []);
});

test("an agent that a handoff chooses as it runs is guarded", async () => {
  const { runner, remove, ran } = await setUp({ pre_tool_call: byPath }, [
    [["transfer_to_desk", {}]],
    removals("denied", "a"),
    "done",
  ]);
  const choosing = new agents.Handoff(agentWith([]), () => agentWith([remove()]));
  await runner.run(agentWith([], { name: "outer", handoffs: [choosing] }), "hi");
  assert.deepEqual(ran, [{ path: "a" }]);
});

test("no class of the framework is changed", async () => {
  const { runner, remove } = await setUp({}, [removals("a"), "done"]);
  await runner.run(agentWith([remove()]), "hi");
  assert.deepEqual([Runner.prototype.run.name, Agent.prototype.getAllTools.name], ["run", "getAllTools"]);
});

test("a block in a nested agent ends the run", async () => {
  const post_model_call = ({ snapshot }) => (JSON.stringify(snapshot.model_response).includes("secret") ? DENY : ALLOW);
  const { runner, requests } = await setUp({ post_model_call }, [ASK, "secret", "unused"]);
  await assertBlocked(runner.run(asking(agentWith([])), "hi"), "post_model_call", "no");
  assert.equal(requests.length, 2);
});

test("a tool's own approval gets parsed arguments, answers an escalation, and does not bypass a deny", async () => {
  const { runner, remove, ran } = await setUp({ pre_tool_call: byPath }, [removals(" risky", " denied"), "done"]);
  const needsApproval = async (_, { path }) => ["risky", "denied"].includes(path);
  const agent = agentWith([remove({ parameters: z.object({ path: z.string().trim() }), needsApproval })]);
  const { state, interruptions } = await runner.run(agent, "hi");
  assert.equal(interruptions.length, 2);
  for (const pause of interruptions) state.approve(pause);
  assert.equal((await runner.run(agent, state)).finalOutput, "done");
  assert.deepEqual(ran, [{ path: "risky" }]);
});

test("in a session, a tool's own approval answers one escalation once, and a standing one answers none", async () => {
  const replies = [removals("risky"), removals("risky2"), "done", "done"];
  const { runner, remove, ran } = await setUp({ pre_tool_call: byPath }, replies, { session: "chat" });
  const agent = agentWith([remove({ needsApproval: true })]);
  const paused = await runner.run(agent, "hi");
  const next = await runner.run(agent, await restored(agent, paused));
  await runner.run(agent, await restored(agent, paused));
  await runner.run(agent, await restored(agent, next, (state, pause) => state.approve(pause, { alwaysApprove: true })));
  assert.deepEqual(ran, [{ path: "risky" }]);
});

test("an approval for every call of a tool does not bypass a deny", async () => {
  const { runner, remove, ran, told } = await setUp({ pre_tool_call: byPath }, [
    removals("risky"),
    removals(" denied"),
    "done",
  ]);
  const agent = agentWith([remove({ parameters: z.object({ path: z.string().trim() }) })]);
  const always = (state, pause) => state.approve(pause, { alwaysApprove: true });
  await runner.run(agent, await restored(agent, await runner.run(agent, "hi"), always));
  assert.deepEqual(ran, [{ path: "risky" }]);
  assert.match(told()[1], /^Blocked by policy at pre_tool_call: no/);
});

test("an exception that ends the run is redacted", async () => {
  const { runner, remove } = await setUp({ post_tool_call: transform("", "hidden") }, [removals("a")]);
  const execute = () => Promise.reject(new RangeError("pin 1234"));
  const { message, error } = await rejection(runner.run(agentWith([remove({ execute, errorFunction: null })]), "hi"));
  assert.doesNotMatch(message + error.stack, /1234/);
  assert.ok(error instanceof RangeError);
});

test("a hosted tool is refused unless it is listed, and so is input that was added to a state", async () => {
  const agent = agentWith([agents.webSearchTool()]);
  const refusing = await setUp({}, []);
  await assertBlocked(refusing.runner.run(agent, "hi"), "pre_tool_call", UNSUPPORTED);
  const { runner, remove } = await setUp({ pre_tool_call: ESCALATE }, [removals("a")], {
    unguardedTools: ["web_search"],
  });
  agent.tools.push(remove());
  const { state } = await runner.run(agent, "hi");
  state.addInput("more");
  await assertBlocked(runner.run(agent, state), "input", UNSUPPORTED);
});

test("a state that has not begun passes input", async () => {
  const [{ runner }, agent] = [await setUp({ input: DENY }, []), agentWith([])];
  await assertBlocked(runner.run(agent, new RunState(new agents.RunContext(), "hi", agent, 5)), "input", "no");
});

test("the same runner, agent and tool are left alone in a plain run", async () => {
  const replies = [removals("denied"), "done", removals("denied"), "done"];
  const { runner, plain, modelProvider, remove, ran, seen } = await setUp({ pre_tool_call: byPath }, replies);
  const [own, model] = [remove(), await modelProvider.getModel("m")];
  const [agent, before] = [agentWith([own], { model }), { ...own }];
  await runner.run(agent, "hi");
  const decisions = seen.length;
  await plain.run(agent, "hi");
  assert.deepEqual([ran, seen.length, { ...own }], [[{ path: "denied" }], decisions, before]);
  assert.ok(agent.model === model && plain.config.modelProvider === modelProvider);
});

test("the framework's CommonJS copy is guarded too", async () => {
  const other = createRequire(import.meta.url)("@openai/agents");
  const { control, execute, ran, url } = await setUp({ pre_tool_call: byPath }, [removals(" denied", " a"), "done"]);
  const remove = other.tool({
    name: "remove",
    description: "",
    parameters: z.object({ path: z.string().trim() }),
    execute,
  });
  const modelProvider = new other.OpenAIProvider({ baseURL: url, apiKey: "key" });
  const runner = new AcsRunner(control, new other.Runner({ modelProvider, tracingDisabled: true }));
  await runner.run(new other.Agent({ name: "desk", model: "m", tools: [remove] }), "hi");
  assert.deepEqual(ran, [{ path: "a" }]);
});

test("a framework that does not announce its tools is refused before the model is asked", async () => {
  class Silent extends Agent {
    on() {}
  }
  // It passes for the framework's own class if it is the last to define these.
  const members = Object.getOwnPropertyDescriptors(Agent.prototype);
  Object.defineProperties(Silent.prototype, { ...members, constructor: { value: Silent } });
  Object.setPrototypeOf(Silent.prototype, agents.AgentHooks.prototype);
  const { runner, requests } = await setUp({}, ["unused"]);
  await assertBlocked(runner.run(new Silent({ name: "desk", model: "m" }), "hi"), "input", UNSUPPORTED);
  assert.deepEqual(requests, []);
});

test("AcsRunner takes only a Runner", async () => {
  const { control } = scripted({});
  assert.throws(() => new AcsRunner(control, agents.run), /pass a Runner/);
});
