import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { actionIdentity, AgentControl, ApprovalResolution, HttpRuntimeClient, InMemoryTelemetrySink } from "libacs";
import {
  assertBlocked,
  ESCALATE,
  folder,
  manifest,
  mustNotRun,
  rejection,
  ROOT,
  serve,
  startServer,
} from "./support.mjs";

const FAILED = "runtime_error:policy_invocation_failed";
const MANIFEST = join(ROOT, "examples", "node-quickstart", "manifest.yaml");
const remote = (url, options, controlOptions = {}) =>
  new AgentControl(new HttpRuntimeClient(url, options), controlOptions);

test("flows work through acs serve as they do in process", { timeout: 120_000 }, async (t) => {
  const { server, url } = await startServer(MANIFEST, [], { ACS_SERVE_TOKEN: "a-token-for-this-test" });
  t.after(() => server.kill("SIGKILL"));
  const telemetrySink = new InMemoryTelemetrySink();
  const control = remote(url, { token: "a-token-for-this-test\n" }, { telemetrySink });
  const local = AgentControl.fromPath(MANIFEST);
  const mail = { to: "kim@example.com", body: "Your code is TRACK-123", id: 2n ** 60n };

  const sent = await control.runTool("send_email", mail, (args) => args);
  assert.deepEqual(sent, await local.runTool("send_email", mail, (args) => args));
  assert.deepEqual(sent.value, { ...mail, body: "Your code is [hidden]" });
  assert.equal(telemetrySink.events[0].metadata.policy_digest, local.runtimeClient.describe().policy_digest);
  await assertBlocked(
    control.runTool("send_email", { to: "lee@example.net" }, mustNotRun),
    "pre_tool_call",
    "outside_recipient",
  );

  const approvalResolver = (_, result) => ApprovalResolution.suspend(1, result.actionIdentity);
  const { record } = await rejection(control.runTool("refund", { amount: 500 }, mustNotRun, { approvalResolver }));
  const resumed = await local.resume(record, ApprovalResolution.allow(record.action_identity), (args) => args.amount);
  assert.equal(resumed.value, 500);

  const refused = await assertBlocked(remote(url, { token: "wrong" }).run(1, mustNotRun), "input", FAILED);
  assert.match(refused.diagnostics[0].message, /status 401/);
});

test("a remote result's policy input keeps its identity, though JavaScript cannot spell 1.0", async (t) => {
  const policy = { type: "test", verdict: ESCALATE };
  const text = JSON.stringify(manifest({ policy, tools: { t: { rate: "RATE" } } }))
    .replace('"RATE"', "1.0")
    .replace('"pre_tool_call":{', '"pre_tool_call":{"tool_name_from":"$.tool_call.name",');
  const { server, url } = await startServer(join(folder({ "manifest.json": text }), "manifest.json"));
  t.after(() => server.kill("SIGKILL"));
  const control = remote(url);
  const { result } = await assertBlocked(control.runTool("t", {}, mustNotRun), "pre_tool_call", "ask");
  assert.equal(actionIdentity(result.policyInput), result.actionIdentity);
  await control.enforce("pre_tool_call", result, "enforce", () => ApprovalResolution.allow(result.actionIdentity));
});

const ALLOWED = '{"verdict":{"decision":"allow"}}';
const step = (head) => `{${head},"intervention_point":"input",\n"result":${ALLOWED},\n"state":{}}\n`;
for (const [name, answer] of Object.entries({
  "an error status": (response) => response.writeHead(500).end(ALLOWED),
  "a redirect": (response) => response.writeHead(307, { location: "/allow" }).end(ALLOWED),
  "a page of HTML": (response) => response.end("<html>"),
  "no verdict": (response) => response.end('{"points":{},"limits":{}}'),
  "an unknown decision": (response) => response.end('{"verdict":{"decision":"yes"}}'),
  "an error of no known form": (response) => response.end('{"error":"no"}'),
  "an unknown action": (response) => response.end(step('"action":"go"')),
  "unknown work": (response) => response.end(step('"action":"proceed","next_point":"output","next_work":"go"')),
  "a dropped connection": (response) => response.destroy(),
  "a body that never ends": (response) => response.write(ALLOWED),
})) {
  test(`a server that answers with ${name} denies`, async () => {
    const { url } = await serve((request, response) =>
      request.url === "/allow" ? response.end(ALLOWED) : answer(response),
    );
    const control = remote(url, { timeoutMs: 300 }, { unboundPoints: "skip" });
    assert.equal((await control.evaluateInterventionPoint("input", {})).verdict.reason, FAILED);
    await assertBlocked(control.run(1, mustNotRun), "input", FAILED);
    assert.equal((await control.run(1, String, { mode: "evaluate_only" })).value, "1");
  });
}

test("a server that has no flow operation blocks, and the diagnostics say to upgrade it", async () => {
  const { url } = await serve((_, response) => response.writeHead(404).end());
  const { diagnostics } = await assertBlocked(remote(url).run(1, mustNotRun), "input", FAILED);
  assert.match(diagnostics[0].message, /upgrade/);
});

test("a 503 is explained as overload", async () => {
  const { url } = await serve((_, response) => response.writeHead(503).end());
  assert.match((await remote(url).evaluateInterventionPoint("input", {})).diagnostics[0].message, /overloaded/);
});

test("a path in the server's URL is kept, and bad settings are refused", async () => {
  const { url } = await serve((request, response) => response.end(request.url === "/acs/v1/evaluate" ? ALLOWED : ""));
  assert.equal((await remote(`${url}/acs`).evaluateInterventionPoint("input", {})).verdict.decision, "allow");
  assert.throws(() => remote(url.replace("//", "//user:secret@")), /without credentials/);
  assert.throws(() => remote(url, { token: "a\r\nb: c" }), /^TypeError: token must be printable ASCII text$/);
  assert.throws(() => remote(url, { timeout: 1 }), /unknown option/);
});
