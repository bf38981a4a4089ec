// A host that cannot load the library, as on musl, with a real `acs serve`.
import assert from "node:assert/strict";
import { once } from "node:events";
import { cpSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { after, test } from "node:test";
import { setTimeout } from "node:timers/promises";
import {
  assertBlocked,
  folder,
  manifest,
  mustNotRun,
  PACKAGE,
  rejection,
  serve,
  startServer,
  TARGETS,
} from "./support.mjs";

const withoutAddon = folder();
cpSync(join(PACKAGE, "lib"), join(withoutAddon, "lib"), { recursive: true });
const libacs = createRequire(import.meta.url)(join(withoutAddon, "lib"));
const { AgentControl, ApprovalResolution, HttpRuntimeClient, LabelTracker, runModelEvents, runModelStream } = libacs;

const POLICY = `package p
name := input.snapshot.tool_call.name
verdict := {"decision": "transform", "transform": {"path": "$policy_target.body", "value": "[hidden]"}} if {
	[input.intervention_point, name] == ["pre_tool_call", "redact"]
} else := {"decision": "escalate", "reason": "ask"} if {
	[input.intervention_point, name] == ["pre_tool_call", "refund"]
} else := {"decision": "allow", "result_labels": ["secret"]} if {
	name == "read"
} else := {"decision": "deny", "reason": "leak"} if {
	"secret" in input.snapshot.ifc.source_labels
} else := {"decision": "transform", "transform": {"path": "$policy_target.choices[0].message.content", "value": "[hidden]"}} if {
	contains(input.policy_target.value.choices[0].message.content, "PIN")
} else := {"decision": "allow"}`;

const targets = Object.fromEntries(Object.entries(TARGETS).filter(([point]) => point !== "output"));
const policy = { type: "rego", bundle: "./policy", query: "data.p.verdict" };
// JavaScript cannot spell 1.0, which is in the hashed input.
const manifestText = JSON.stringify(manifest({ targets, policy, tools: "TOOLS" }))
  .replace('"TOOLS"', '{"redact":{},"read":{},"send":{},"refund":{"rate":1.0}}')
  .replace('"pre_tool_call":{', '"pre_tool_call":{"tool_name_from":"$.tool_call.name",');
const home = folder({ "manifest.json": manifestText, "policy/p.rego": POLICY });
const { server, url } = await startServer(join(home, "manifest.json"), ["--max-body-bytes", "20000"]);
after(() => server.kill("SIGKILL"));

const FAILED = "runtime_error:policy_invocation_failed";
const remote = (options = {}, at = url) => new AgentControl(new HttpRuntimeClient(at), options);
const blocked = (promise, point, reason) => assertBlocked(promise, point, reason, libacs.AgentControlBlockedError);
const echo = (value) => value;
const approve = (_, result) => ApprovalResolution.allow(result.actionIdentity);
const suspend = (_, result) => ApprovalResolution.suspend("ticket", result.actionIdentity);
const chunks = (...texts) =>
  texts.map((content, n) => ({ choices: [{ index: 0, delta: { content }, finish_reason: n ? "stop" : null }] }));
const sse = (...texts) =>
  `${chunks(...texts)
    .map((each) => `data: ${JSON.stringify(each)}\n\n`)
    .join("")}data: [DONE]\n\n`;

test("the library cannot load, and says why", () => {
  assert.throws(() => AgentControl.fromNative(""), /cannot load its library for .*HttpRuntimeClient/);
});

test("a transform is written back", async () => {
  const args = { body: "PIN", id: 2n ** 60n, at: new Date(0) };
  assert.deepEqual((await remote().runTool("redact", args, echo)).value, { ...args, body: "[hidden]" });
});

test("an approver sees the input, and approves only that", async () => {
  const refund = (args, action, approvalResolver) => remote({ approvalResolver }).runTool("refund", args, action);
  const ifSmall = (point, result) => result.policyInput.policy_target.value.amount < 10 && approve(point, result);
  assert.deepEqual((await refund({ amount: 5 }, echo, ifSmall)).value, { amount: 5 });
  await blocked(refund({}, mustNotRun), "pre_tool_call", "ask");
  const other = () => ApprovalResolution.allow("sha256:0");
  await blocked(refund({}, mustNotRun, other), "pre_tool_call", "runtime_error:approval_action_mismatch");
});

test("a suspended action resumes", async () => {
  const { record } = await rejection(remote({ approvalResolver: suspend }).runTool("refund", [5], mustNotRun));
  const approval = ApprovalResolution.allow(record.action_identity);
  assert.deepEqual((await remote().resume(record, approval, echo)).value, [5]);
  const edited = { ...record, policy_input: record.policy_input.replaceAll("[5]", "[6]") };
  await blocked(
    remote().resume(edited, approval, mustNotRun),
    "pre_tool_call",
    "runtime_error:approval_action_mismatch",
  );
});

test("labels are carried", async () => {
  const labelTracker = new LabelTracker(["own"]);
  const control = remote({ labelTracker });
  await Promise.all([control.runTool("read", 1, echo), control.runTool("read", 2, echo)]);
  assert.deepEqual(labelTracker.labels, ["own", "secret"]);
  await blocked(control.runTool("send", 1, mustNotRun), "pre_tool_call", "leak");
});

test("streams are assembled and redacted", async () => {
  assert.equal(String((await runModelStream(remote(), {}, () => sse("a", "b"))).bytes), sse("a", "b"));
  assert.match(String((await runModelStream(remote(), {}, () => sse("P", "IN"))).bytes), /"content":"\[hidden\]"/);
  const { events } = await runModelEvents(remote(), {}, () => chunks("P", "IN"));
  assert.equal(events.map((event) => event.choices[0].delta.content).join(""), "[hidden]");
  await blocked(
    runModelStream(remote(), {}, () => "data: {"),
    "post_model_call",
    "runtime_error:streaming_unsupported",
  );
});

test("sinks get every decision, also while the server is failing", async () => {
  const counted = [];
  const meter = {
    createCounter: (name) => ({ add: (_, attributes) => counted.push([name, attributes.reason_code]) }),
    createHistogram: () => ({ record() {} }),
  };
  const telemetrySink = new libacs.OtelMetricsTelemetrySink(undefined, { meterProvider: { getMeter: () => meter } });
  const failing = await serve((_, response) => response.writeHead(503).end());
  await rejection(remote({ telemetrySink }).runTool("refund", {}, mustNotRun));
  await rejection(remote({ telemetrySink }, failing.url).runTool("refund", {}, mustNotRun));
  assert.deepEqual(counted, [
    ["acs_intervention_escalate_total", "ask"],
    ["acs_intervention_deny_total", FAILED],
  ]);
});

/** The server, except that `answer` handles its request of that number. `paths` lists them all. */
async function intercepting(number, answer) {
  const paths = [];
  const proxy = await serve(async (request, response) => {
    if (paths.push(request.url) === number) return answer(response);
    const body = request.method === "POST" ? Buffer.concat(await request.toArray()) : undefined;
    response.end(await (await fetch(url + request.url, { method: request.method, body })).text());
  });
  return { url: proxy.url, paths };
}

test("a point that allows costs one request, with labels or a stream too", async () => {
  for (const flow of [
    (control) => control.runTool("read", 1, echo, { labelTracker: new LabelTracker() }),
    (control) => runModelStream(control, {}, () => sse("a", "b")),
  ]) {
    const proxy = await intercepting();
    await flow(remote({}, proxy.url));
    assert.deepEqual(proxy.paths, ["/v1/operations/flow", "/v1/operations/flow"]);
  }
});

test("a client that wraps the server's needs no library either", async () => {
  const inner = new HttpRuntimeClient(url);
  const names = ["evaluateInterventionPoint", "describe", "runOperation"];
  const control = new AgentControl(Object.fromEntries(names.map((name) => [name, inner[name].bind(inner)])), approve);
  assert.deepEqual((await control.runTool("redact", { body: "PIN" }, echo)).value, { body: "[hidden]" });
  assert.equal((await control.runTool("refund", 5, echo)).value, 5);
});

test("a record has the digest of the policies that judged it, even if the server reloads meanwhile", async (t) => {
  const own = folder({ "manifest.json": manifestText, "policy/p.rego": POLICY });
  const reloading = await startServer(join(own, "manifest.json"));
  t.after(() => reloading.server.kill("SIGKILL"));
  const control = remote({}, reloading.url);
  const digest = async () => (await control.runtimeClient.describe()).policy_digest;
  const before = await digest();
  const approvalResolver = async (point, result) => {
    writeFileSync(join(own, "policy", "p.rego"), `${POLICY}\nunused := 1`);
    reloading.server.kill("SIGHUP");
    while ((await digest()) === before) await setTimeout(10);
    return suspend(point, result);
  };
  const { record } = await rejection(control.runTool("refund", {}, mustNotRun, { approvalResolver }));
  assert.equal(record.policy_digest, before);
  const resumed = control.resume(record, ApprovalResolution.allow(record.action_identity), mustNotRun);
  await blocked(resumed, "pre_tool_call", "runtime_error:approval_action_mismatch");
});

test("a body over the server's limit blocks where it would be judged, and the diagnostics name the flag", async () => {
  const large = "x".repeat(30_000);
  const stream = runModelStream(remote(), {}, () => sse(large, "b"));
  assert.match((await blocked(stream, "post_model_call", FAILED)).diagnostics[0].message, /--max-body-bytes/);
  assert.equal((await remote({ unboundPoints: "skip" }).run(1, () => large)).value, large);
});

test("a server that has stopped blocks, and an evaluate_only flow goes on with that deny", async () => {
  const stopping = await startServer(join(home, "manifest.json"));
  const control = remote({}, stopping.url);
  const stop = () => (stopping.server.kill("SIGKILL"), once(stopping.server, "exit"));
  await blocked(control.runTool("send", 1, stop), "post_tool_call", FAILED);
  await blocked(control.runTool("send", 1, mustNotRun), "pre_tool_call", FAILED);
  const { value, ...results } = await libacs.runModelTurn(control, 1, String, { mode: "evaluate_only" });
  assert.deepEqual(
    [value, ...Object.values(results).map(({ verdict }) => verdict.reason)],
    ["1", FAILED, FAILED, FAILED, FAILED],
  );
});

const refund = (control, options) =>
  control.runTool("refund", {}, mustNotRun, { ...options, approvalResolver: approve });
const redact = (control, options) => control.runTool("redact", { body: 1 }, mustNotRun, options);
const stream = (control, options) => runModelStream(control, {}, () => sse("P", "IN"), options);
const resume = (control, options) => control.resume({}, ApprovalResolution.allow(""), mustNotRun, options);
for (const [event, number, point, flow] of [
  ["value", 1, "pre_tool_call", refund],
  ["resolution", 2, "pre_tool_call", refund],
  ["edited", 2, "pre_tool_call", redact],
  ["stream", 2, "post_model_call", stream],
  ["resume", 1, "input", resume],
]) {
  test(`a flow blocks if its ${event} event gets no answer, and does not wait for one after an abort`, async () => {
    for (const answer of [
      (response) => response.writeHead(404).end(),
      (response) => response.end("{}"),
      (response) => response.end('{"error":"no"}'),
      (response) => response.destroy(),
    ]) {
      await blocked(flow(remote({}, (await intercepting(number, answer)).url)), point, FAILED);
    }
    const controller = new AbortController();
    const control = remote({}, (await intercepting(number, () => controller.abort("stopped"))).url);
    assert.equal(await rejection(flow(control, { signal: controller.signal })), "stopped");
  });
}
