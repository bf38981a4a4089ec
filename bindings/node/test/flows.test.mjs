import assert from "node:assert/strict";
import { test } from "node:test";
import { AgentControl, NativeRuntimeClient, runModelTurn } from "libacs";
import {
  ALLOW,
  assertBlocked,
  DENY,
  manifest,
  mustNotRun,
  rejection,
  scripted,
  TARGETS,
  transform,
} from "./support.mjs";

const snapshots = (seen) => seen.map((input) => [input.intervention_point, input.snapshot]);
const echo = (value) => value;
const targeting = (target, verdict) =>
  scripted({ pre_tool_call: verdict }, {}, { targets: { ...TARGETS, pre_tool_call: target } }).control;

test("runTool: the tool gets the caller's object, and nothing is null", async () => {
  const { control, seen } = scripted();
  const args = { to: "a" };
  const tool = (given) => {
    assert.equal(given, args);
    given.to = "changed by the tool";
  };
  assert.equal((await control.runTool("send", args, tool, { toolCallId: "1" })).value, undefined);
  const call = { name: "send", args: { to: "a" }, id: "1" };
  assert.deepEqual(snapshots(seen), [
    ["pre_tool_call", { tool_call: call }],
    ["post_tool_call", { tool_call: call, tool_result: null }],
  ]);
});

test("a session is judged at both ends, but not after its body throws", async () => {
  const { control, seen } = scripted();
  assert.equal(await control.withSession({ id: 1 }, (session) => (session.summary = "done")), "done");
  await assert.rejects(
    control.withSession({ id: 2 }, () => Promise.reject(new RangeError())),
    RangeError,
  );
  await control.agentShutdown();
  assert.deepEqual(snapshots(seen), [
    ["agent_startup", { agent: { id: 1 } }],
    ["agent_shutdown", { summary: "done" }],
    ["agent_startup", { agent: { id: 2 } }],
    ["agent_shutdown", { summary: {} }],
  ]);
});

test("a transform is written back at its place, whatever the target", async () => {
  class Mail {
    body = "secret";
    at = new Date(0);
    tags = new Map([["k", "v"]]);
  }
  const places = {
    "$.tool_call": ".args.body",
    "$.tool_call.args": ".body",
    "$.tool_call.args.body": "",
    $: ".tool_call.args.body",
  };
  for (const [target, path] of Object.entries(places)) {
    const mail = new Mail();
    const { value } = await targeting(target, transform(path, "x")).runTool("t", mail, echo);
    assert.ok(value instanceof Mail);
    assert.deepEqual([value.body, mail.body], ["x", "secret"]);
    assert.equal(value.at, mail.at);
    assert.equal(value.tags, mail.tags);
  }
});

test("a transform reaches into every kind of container", async () => {
  class Guarded {
    #k = "secret";
    get k() {
      return this.#k;
    }
  }
  const cases = [
    [new Map([["k", "secret"]]), transform(".k", "x"), new Map([["k", "x"]])],
    [new Set(["secret"]), transform("[0]", "x"), ["x"]],
    [{ hidden: "secret", toJSON: () => ({ k: "secret" }) }, transform(".k", "x"), { k: "x" }],
    [new Guarded(), transform(".k", "x"), { k: "x" }],
    [Object.freeze({ k: "secret", keep: 1 }), transform("", { keep: 1 }), { keep: 1 }],
    [{}, transform("", JSON.parse('{"__proto__":{"a":1}}')), JSON.parse('{"__proto__":{"a":1}}')],
  ];
  for (const [value, verdict, expected] of cases) {
    assert.deepEqual((await scripted({ input: verdict }).control.run(value, echo)).value, expected);
  }
});

test("arguments that change while they are being judged do not run", async () => {
  for (const verdict of [ALLOW, transform(".body", "x")]) {
    const args = { to: "a", body: "secret" };
    const { control } = scripted({ pre_tool_call: async () => ((args.to = "b"), verdict) });
    await assertBlocked(
      control.runTool("t", args, mustNotRun),
      "pre_tool_call",
      "runtime_error:approval_action_mismatch",
    );
  }
});

test("a value that cannot be judged blocks", async () => {
  const { control } = scripted();
  await assertBlocked(control.runTool("t", { n: NaN }, mustNotRun), "pre_tool_call", "runtime_error:request_invalid");
  await assertBlocked(
    control.run(1, () => [1].values()),
    "output",
    "runtime_error:request_invalid",
  );
  await assertBlocked(control.run("\ud800", mustNotRun), "input", "runtime_error:request_invalid");
  await assertBlocked(control.run(1, mustNotRun, { snapshot: { n: NaN } }), "input", "runtime_error:request_invalid");
  assert.deepEqual((await control.run(NaN, echo, { mode: "evaluate_only" })).value, NaN);
});

test("a bad mode or tool call id is an error", async () => {
  const { control } = scripted();
  await assert.rejects(control.runTool("t", {}, mustNotRun, { toolCallId: "" }), /empty/);
  await assert.rejects(control.run(1, mustNotRun, { mode: "Enforce" }), TypeError);
  await assert.rejects(control.runTool("t", {}, mustNotRun, { toolCallId: 1 }), TypeError);
});

test("protectTool merges snapshots and keeps its mode", async () => {
  const { control, seen } = scripted({ pre_tool_call: DENY });
  const tool = control.protectTool("t", mustNotRun, { snapshot: { a: 1, b: 1 } });
  await assertBlocked(tool(0, { snapshot: { b: 2 }, mode: "evaluate_only" }), "pre_tool_call", "no");
  assert.deepEqual(seen[0].snapshot, { a: 1, b: 2, tool_call: { name: "t", args: 0 } });
});

test("a custom client is obeyed, and anything unclear from it blocks", async () => {
  const run = (result, action) => new AgentControl({ evaluateInterventionPoint: () => result }).run(1, action);
  assert.equal((await run({ verdict: { decision: "transform" }, transformedPolicyTarget: 2 }, echo)).value, 2);
  await assertBlocked(
    run({ verdict: { decision: "transform" } }, mustNotRun),
    "input",
    "runtime_error:transform_invalid",
  );
  await assertBlocked(run({ verdict: { decision: "ALLOW" } }, mustNotRun), "input", undefined);
  assert.ok((await rejection(run({}, mustNotRun))) instanceof TypeError);
});

test("a snapshot that is not a plain object still reaches the policy", async () => {
  class Context {
    get tenant() {
      return "a";
    }
  }
  const { control, seen } = scripted();
  for (const snapshot of [
    new Map([["tenant", "a"]]),
    new Context(),
    { toJSON: () => ({ tenant: "a", tool_call: 0 }) },
  ]) {
    for (const call of [
      () => control.runTool("t", 1, echo, { snapshot }),
      () => control.protectTool("t", echo, { snapshot })(1, {}),
      () => control.protectTool("t", echo)(1, { snapshot }),
    ]) {
      await call();
      assert.deepEqual(seen.at(-2).snapshot, { tenant: "a", tool_call: { name: "t", args: 1 } });
    }
  }
  for (const snapshot of [Promise.resolve({ tenant: "a" }), () => ({}), "tenant", [1]]) {
    await assert.rejects(control.run(1, mustNotRun, { snapshot }), TypeError);
  }
});

test("an abort during an evaluation stops the action, even if the client ignores the signal", async () => {
  const controller = new AbortController();
  const control = new AgentControl({
    evaluateInterventionPoint: () => (controller.abort("stopped"), { verdict: ALLOW }),
  });
  assert.equal(await rejection(control.run(1, mustNotRun, { signal: controller.signal })), "stopped");
});

test("a custom client can transform to null", async () => {
  const run = (value, action) =>
    new AgentControl({
      evaluateInterventionPoint: () => ({ verdict: transform("", value), transformedPolicyTarget: null }),
    }).run(1, action);
  assert.equal((await run(null, echo)).value, null);
  await assertBlocked(run(2, mustNotRun), "input", "runtime_error:transform_invalid");
});

test("a deadline that passes during a synchronous decision stops the action", async () => {
  const controller = new AbortController();
  const slowly = () => {
    setTimeout(() => controller.abort("too late"), 1);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
    return ALLOW;
  };
  const { control } = scripted({ input: slowly });
  assert.equal(await rejection(control.run(1, mustNotRun, { signal: controller.signal })), "too late");
});

test("each result of a turn has the policy input that was judged", async () => {
  const { control, seen } = scripted({ pre_model_call: transform("", "q2") });
  const turn = await runModelTurn(control, "q", () => "a");
  const results = [turn.inputResult, turn.preModelCallResult, turn.postModelCallResult, turn.outputResult];
  assert.deepEqual(
    results.map(({ policyInput }) => policyInput),
    seen,
  );
});

test("a flow calls an override of evaluateInterventionPoint, on the control or on its client", async () => {
  const allowing = manifest({ policy: { type: "test", verdict: ALLOW } });
  const strict = (Base) =>
    class extends Base {
      evaluateInterventionPoint = async () => ({ verdict: DENY });
    };
  for (const control of [
    new (strict(AgentControl))(new NativeRuntimeClient(allowing)),
    new AgentControl(new (strict(NativeRuntimeClient))(allowing)),
  ]) {
    await assertBlocked(control.run(1, mustNotRun), "input", "no");
  }
});

test("a control that is closed during a decision blocks", async () => {
  const { control } = scripted({ input: async () => (control.close(), ALLOW) });
  await assertBlocked(control.run(1, mustNotRun), "input", "runtime_error:request_invalid");
});
