import assert from "node:assert/strict";
import { test } from "node:test";
import * as libacs from "libacs";
import { assertBlocked, DENY, mustNotRun, scripted, transform } from "./support.mjs";

const { createModelMiddleware, guardAgentMethod, guardModelCall, guardRun, guardTool, protectModel, wrapModel } =
  libacs;
const isRefusal = (error) => error.result.verdict.reason === "runtime_error:adapter_unsupported";

for (const [point, guard] of [
  ["input", guardRun],
  ["pre_model_call", guardModelCall],
  ["pre_tool_call", (control, ...rest) => guardTool(control, "t", ...rest)],
]) {
  test(`${point}: a guard transforms the first argument, and shows and passes on the rest`, async () => {
    const { control, seen } = scripted({ [point]: transform("", "clean") });
    const guarded = guard(
      control,
      function (...args) {
        return [this.name, ...args];
      },
      { snapshot: { a: 1 } },
    );
    const options = { temperature: 0, agentControl: { snapshot: { b: 2 } } };
    assert.deepEqual(await guarded.call({ name: "me" }, "dirty", options, 3), ["me", "clean", { temperature: 0 }, 3]);
    assert.deepEqual([seen[0].snapshot.a, seen[0].snapshot.b], [1, 2]);
    assert.deepEqual(seen[0].snapshot.other_arguments, { 1: { temperature: 0 }, 2: 3 });
    const denied = guard(scripted({ [point]: DENY }).control, mustNotRun);
    await assertBlocked(denied(1, { agentControl: { mode: "evaluate_only" } }), point, "no");
    assert.throws(() => guard(mustNotRun, control), /must be an AgentControl/);
  });
}

test("another argument that has no JSON form is named by its type, and one that is too large blocks", async () => {
  const { control, seen } = scripted({}, { maxSnapshotBytes: 1000 });
  const { signal } = new AbortController();
  await guardTool(control, "t", String)(1, { amount: 900, signal }, () => {});
  assert.deepEqual(seen[0].snapshot.other_arguments, {
    1: { amount: 900, signal: { $unreadable: "AbortSignal" } },
    2: { $unreadable: "function" },
  });
  const padded = guardTool(control, "t", mustNotRun)(1, { amount: 900, padding: "x".repeat(2000) });
  await assertBlocked(padded, "pre_tool_call", "runtime_error:resource_limit_exceeded");
});

test("a part of another argument that has no JSON form hides nothing beside it", async () => {
  const { control, seen } = scripted();
  const options = { payments: [{ amount: 900, x: Infinity }] };
  await guardTool(control, "t", String)(1, Object.assign(options, { self: options }));
  assert.deepEqual(seen[0].snapshot.other_arguments[1], {
    payments: [{ amount: 900, x: { $unreadable: "number" } }],
    self: { $unreadable: "Object" },
  });
});

test("another argument that changes after it was judged blocks", async () => {
  const options = { amount: 5 };
  const call = guardTool(scripted().control, "t", mustNotRun)(1, options);
  options.amount = 900;
  await assertBlocked(call, "pre_tool_call", "runtime_error:approval_action_mismatch");
});

test("a value at a skipped point may change", async () => {
  const { control } = scripted({}, { unboundPoints: "skip" }, { targets: { pre_tool_call: "$.tool_call.args" } });
  let reads = 0;
  const counter = Object.defineProperty({}, "reads", { enumerable: true, get: () => ++reads });
  assert.equal(await guardTool(control, "t", () => counter)(1), counter);
});

test("the end of a session sees the snapshot as it is then", async () => {
  const { control, seen } = scripted();
  const snapshot = { spent: 0 };
  await control.withSession("agent", () => (snapshot.spent = 5), { snapshot });
  assert.deepEqual(seen[1].snapshot, { spent: 5, summary: {} });
});

class Model {
  #prefix = "to ";
  name = "m";
  settings = { stop: ["."] };
  client = Object.freeze({ chat: { create: (request) => `nested ${request}` } });
  tools = [{ run: mustNotRun }];
  invoke(request) {
    return this.#prefix + request;
  }
  generate(request) {
    return this.invoke(request);
  }
  stream = mustNotRun;
  countTokens(text) {
    return text.length;
  }
}

test("a wrapped model guards its usual methods and refuses every other route", async () => {
  const { control, seen } = scripted();
  const model = wrapModel(control, Object.freeze(new Model()));
  assert.deepEqual([await model.invoke("a"), await model.generate.call(undefined, "b")], ["to a", "to b"]);
  assert.equal(seen.length, 4);
  assert.ok(model instanceof Model);
  assert.equal(JSON.stringify([model.name, model.settings]), '["m",{"stop":["."]}]');
  for (const call of [
    () => model.stream(),
    () => model.stream.apply(undefined, []),
    () => model.countTokens(""),
    () => model.client.chat.create(""),
    () => model.tools.map((tool) => tool.run()),
    () => ({ ...model }).stream(),
  ]) {
    assert.throws(call, isRefusal);
  }
});

test("the guarded and the unguarded methods can be named", async () => {
  const { control, seen } = scripted();
  const model = wrapModel(control, new Model(), { methods: ["client.chat.create"], unguardedMethods: ["countTokens"] });
  assert.deepEqual([await model.client.chat.create("a"), model.countTokens("abc"), seen.length], ["nested a", 3, 2]);
  assert.throws(() => model.invoke(""), isRefusal);
  assert.throws(() => wrapModel(control, {}), /none of the methods invoke, call/);
  assert.throws(() => wrapModel(control, {}), isRefusal);
  await assert.rejects(wrapModel(control, { invoke() {}, async batch() {} }).batch(), isRefusal);
  assert.throws(() => wrapModel(control, new Model(), { methods: ["invok"] }), /none of the methods invok\.$/);
  assert.equal(await wrapModel(control, new Model(), { methods: ["invoke", "absent"] }).invoke("a"), "to a");
});

test("a model function is guarded however it is called", async () => {
  const model = wrapModel(scripted({ pre_model_call: DENY }).control, mustNotRun);
  for (const call of [() => model(1), () => model.call(null, 1), () => model.bind(null)(1)]) {
    await assertBlocked(call(), "pre_model_call", "no");
  }
});

test("an agent's method is guarded as a run", async () => {
  const agent = guardAgentMethod(scripted({ output: transform("", "clean") }).control, new Model(), "generate");
  assert.equal(await agent.generate("a"), "clean");
  assert.throws(() => agent.invoke("a"), isRefusal);
});

test("the middleware and protectModel enforce", async () => {
  const { control } = scripted({ pre_model_call: transform("", "clean"), post_model_call: DENY });
  const middleware = createModelMiddleware(control);
  assert.equal((await middleware.preModelCall("dirty")).value, "clean");
  for (const call of [
    () => middleware.postModelCall("a"),
    () => middleware.run("a", String),
    () => middleware.wrap(String)("a"),
    () => protectModel(control, String)("a"),
  ]) {
    await assertBlocked(call(), "post_model_call", "no");
  }
  assert.throws(() => libacs.createUnsupportedFrameworkAdapter("x").guardAgent({}), isRefusal);
});

test("a call can turn enforcement on, and a misspelt mode is an error", async () => {
  const { control } = scripted({ pre_model_call: DENY, pre_tool_call: DENY });
  const watching = { mode: "evaluate_only" };
  for (const [point, call] of [
    ["pre_tool_call", (options) => control.protectTool("t", mustNotRun, watching)(1, options)],
    ["pre_model_call", (options) => protectModel(control, mustNotRun, watching)(1, options)],
    ["pre_model_call", (options) => wrapModel(control, mustNotRun, watching)(1, { agentControl: options })],
  ]) {
    await assertBlocked(call({ mode: "enforce" }), point, "no");
    await assert.rejects(call({ mode: "Enforce" }), /mode must be/);
  }
  await assertBlocked(control.runTool("t", 1, mustNotRun, { mode: null }), "pre_tool_call", "no");
});

test("the middleware's hooks give the result, and the second shows the request that it is told", async () => {
  const { control, seen } = scripted({ pre_model_call: transform("", "clean") });
  const middleware = createModelMiddleware(control);
  const { verdict, transformedPolicyTarget } = await middleware.preModelCall("dirty");
  assert.deepEqual([verdict.decision, transformedPolicyTarget], ["transform", "clean"]);
  for (const name of ["modelRequest", "model_request"]) {
    assert.equal((await middleware.postModelCall("a", { [name]: "q" })).verdict.decision, "allow");
    assert.deepEqual(seen.at(-1).snapshot, { model_request: "q", model_response: "a" });
  }
});
