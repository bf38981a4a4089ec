// A host that cannot load the library, as on musl, with a real `acs serve`.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after, test } from "node:test";
import { assertBlocked, folder, manifest, mustNotRun, PACKAGE, rejection, ROOT, serve, TARGETS } from "./support.mjs";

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
const server = spawn(join(ROOT, "build", "acs"), ["serve", join(home, "manifest.json"), "--listen", "127.0.0.1:0"], {
  stdio: ["ignore", "pipe", "ignore"],
});
after(() => server.kill("SIGKILL"));
const url = (await once(createInterface(server.stdout), "line"))[0].split(" ").at(-1);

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

test("an unbound point blocks before the action, or is skipped", async () => {
  await blocked(remote().run(1, mustNotRun), "output", "runtime_error:intervention_point_unknown");
  assert.equal((await remote({ unboundPoints: "skip" }).run(1, echo)).value, 1);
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

/** The server, except that `answer` handles the paths that end in `name`. */
async function intercepting(name, answer) {
  const proxy = await serve(async (request, response) => {
    if (request.url.endsWith(`/${name}`)) return answer(response);
    const body = request.method === "POST" ? Buffer.concat(await request.toArray()) : undefined;
    const answered = await fetch(url + request.url, { method: request.method, body });
    response.setHeader("acs-policy-digest", answered.headers.get("acs-policy-digest")).end(await answered.text());
  });
  return proxy.url;
}

test("a record has the digest of the policies that judged it, even if the server reloads meanwhile", async () => {
  const description = await remote().runtimeClient.describe();
  const reloaded = await intercepting("describe", (response) =>
    response.end(JSON.stringify({ ...description, policy_digest: "new" })),
  );
  const { record } = await rejection(remote({ approvalResolver: suspend }, reloaded).runTool("refund", {}, mustNotRun));
  assert.equal(record.policy_digest, description.policy_digest);
});

test("a body over the server's limit blocks, and the diagnostics name the flag", async () => {
  const control = remote({}, await intercepting("stream_assemble", (response) => response.writeHead(413).end()));
  const { diagnostics } = await blocked(
    runModelStream(control, {}, () => sse("a", "b")),
    "post_model_call",
    FAILED,
  );
  assert.match(diagnostics[0].message, /--max-body-bytes/);
});

const refund = (control, options) =>
  control.runTool("refund", {}, mustNotRun, { ...options, approvalResolver: approve });
const stream = (control, options) => runModelStream(control, {}, () => sse("P", "IN"), options);
for (const [name, point, flow] of [
  ["describe", "pre_tool_call", refund],
  ["plan_flow", "input", (control, options) => control.run(1, mustNotRun, options)],
  ["write_back", "pre_tool_call", (control, options) => control.runTool("redact", { body: 1 }, mustNotRun, options)],
  [
    "carry_labels",
    "pre_tool_call",
    (control, options) => refund(control, { ...options, labelTracker: new LabelTracker() }),
  ],
  ["policy_input", "pre_tool_call", refund],
  ["approval_begin", "pre_tool_call", refund],
  ["approval_check", "pre_tool_call", refund],
  [
    "approval_resume",
    "input",
    (control, options) => control.resume({}, ApprovalResolution.allow(""), mustNotRun, options),
  ],
  ["stream_assemble", "post_model_call", stream],
  ["stream_synthesize", "post_model_call", stream],
]) {
  test(`a flow blocks if ${name} fails, and does not wait for it after an abort`, async () => {
    for (const answer of [
      (response) => response.writeHead(404).end(),
      (response) => response.end("{}"),
      (response) => response.end('{"error":"no"}'),
      (response) => response.destroy(),
    ]) {
      await blocked(flow(remote({}, await intercepting(name, answer))), point, FAILED);
    }
    const controller = new AbortController();
    const control = remote({}, await intercepting(name, () => controller.abort("stopped")));
    assert.equal(await rejection(flow(control, { signal: controller.signal })), "stopped");
  });
}
