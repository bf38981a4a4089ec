import assert from "node:assert/strict";
import { test } from "node:test";
import { AgentControl, LabelTracker, runModel, runModelTurn } from "libacs";
import {
  ALLOW,
  assertBlocked,
  DENY,
  ESCALATE,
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

test("run: later points see the transformed value, and the flow's keys win", async () => {
  const { control, seen } = scripted({ input: transform("", "clean"), output: transform("", null) });
  const result = await control.run("dirty", (text) => `${text}!`, { snapshot: { user: "u", input: "forged" } });
  assert.equal(result.value, null);
  assert.deepEqual(snapshots(seen), [
    ["input", { user: "u", input: "dirty" }],
    ["output", { user: "u", input: "clean", output: "clean!" }],
  ]);
});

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

test("a turn passes four points", async () => {
  const { control, seen } = scripted({ pre_model_call: transform("", "q2"), post_model_call: transform("", "a2") });
  assert.equal((await runModelTurn(control, "q", (request) => `a to ${request}`)).value, "a2");
  assert.deepEqual(snapshots(seen), [
    ["input", { input: "q" }],
    ["pre_model_call", { input: "q", model_request: "q" }],
    ["post_model_call", { input: "q", model_request: "q2", model_response: "a to q2" }],
    ["output", { input: "q", output: "a2" }],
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

for (const [point, later, flow] of [
  ["input", "output", (control, ...rest) => control.run(1, ...rest)],
  ["pre_tool_call", "post_tool_call", (control, ...rest) => control.runTool("t", 1, ...rest)],
  ["pre_model_call", "post_model_call", (control, ...rest) => runModel(control, 1, ...rest)],
  ["agent_startup", "agent_shutdown", (control, ...rest) => control.withSession(1, ...rest)],
]) {
  test(`${point}: a deny blocks at either end, and evaluate_only obeys nothing`, async () => {
    await assertBlocked(flow(scripted({ [point]: DENY }).control, mustNotRun), point, "no");
    await assertBlocked(
      flow(scripted({ [later]: DENY }).control, () => 2),
      later,
      "no",
    );
    const { control, seen } = scripted({ [point]: ESCALATE, [later]: DENY }, { approvalResolver: mustNotRun });
    await flow(control, () => 2, { mode: "evaluate_only" });
    assert.equal(seen.length, 2);
    await assert.rejects(flow(control, mustNotRun, { mode: "Enforce" }), TypeError);
  });

  test(`${point}: an unbound later point blocks before the action, unless skipped`, async () => {
    const targets = { [point]: TARGETS[point] };
    const unknown = "runtime_error:intervention_point_unknown";
    const error = await assertBlocked(flow(scripted({}, {}, { targets }).control, mustNotRun), later, unknown);
    assert.match(error.diagnostics[0].message, /does not bind/);
    const { control, seen } = scripted({}, { unboundPoints: "skip" }, { targets });
    await flow(control, () => Symbol("cannot be judged"));
    assert.equal(seen.length, 1);
  });
}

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

test("a transform outside the arguments blocks", async () => {
  const control = targeting("$.tool_call", transform(".name", "other"));
  await assertBlocked(control.runTool("t", {}, mustNotRun), "pre_tool_call", "runtime_error:transform_invalid");
});

test("arguments that change while they are being judged do not run", async () => {
  const args = { to: "a" };
  const { control } = scripted({ pre_tool_call: async () => ((args.to = "b"), ALLOW) });
  await assertBlocked(
    control.runTool("t", args, mustNotRun),
    "pre_tool_call",
    "runtime_error:approval_action_mismatch",
  );
});

test("a value that cannot be judged blocks", async () => {
  const { control } = scripted();
  await assertBlocked(control.runTool("t", { n: NaN }, mustNotRun), "pre_tool_call", "runtime_error:request_invalid");
  await assertBlocked(
    control.run(1, () => [1].values()),
    "output",
    "runtime_error:request_invalid",
  );
  await assertBlocked(
    runModel(control, { stream: true }, mustNotRun),
    "pre_model_call",
    "runtime_error:streaming_unsupported",
  );
  assert.deepEqual((await control.run(NaN, echo, { mode: "evaluate_only" })).value, NaN);
});

test("a bad tool call id is an error", async () => {
  const { control } = scripted();
  await assert.rejects(control.runTool("t", {}, mustNotRun, { toolCallId: "" }), /empty/);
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

test("labels are carried only from actions that went ahead", async () => {
  const { control, seen } = scripted({
    post_tool_call: ({ snapshot }) => ({ decision: snapshot.tool_result, result_labels: [snapshot.tool_call.name] }),
  });
  const labelTracker = new LabelTracker();
  await control.runTool("secret", "allow", echo, { labelTracker });
  await assertBlocked(control.runTool("unread", "deny", echo, { labelTracker }), "post_tool_call", undefined);
  await control.run(1, echo, { labelTracker, snapshot: { ifc: { source_labels: ["own"], other: 1 } } });
  assert.deepEqual(labelTracker.labels, ["secret"]);
  assert.deepEqual(seen[0].snapshot.ifc, { source_labels: [] });
  assert.deepEqual(seen.at(-1).snapshot.ifc, { source_labels: ["own", "secret"], other: 1 });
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
