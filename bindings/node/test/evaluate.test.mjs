import assert from "node:assert/strict";
import { AsyncLocalStorage } from "node:async_hooks";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { inspect } from "node:util";
import * as libacs from "libacs";
import { ALLOW, DENY, folder, manifest, never, rejection, scripted, serve, transform, withRego } from "./support.mjs";

const { actionIdentity, AgentControl, InMemoryTelemetrySink, NativeRuntimeClient, validateArtifacts } = libacs;
const policyDispatcher = { evaluate: () => ALLOW };
const annotated = (dispatch, options) =>
  scripted({}, { annotatorDispatcher: { dispatch }, ...options }, { annotator: { type: "classifier" } }).control;
const reasonOf = async (control) => (await control.evaluateInterventionPoint("input", { input: 1 })).verdict.reason;

test("a result is a plain object whose policy input is what was judged", async () => {
  const evidence = { artefact: "sha256:1", verification_pointers: { log: "x" } };
  const snapshot = { input: { text: "hi" } };
  const result = await scripted({ input: { ...DENY, evidence } }).control.evaluateInterventionPoint("input", snapshot);
  snapshot.input.text = "changed";
  assert.equal(Object.getPrototypeOf(result), Object.prototype);
  assert.deepEqual(result.verdict.evidence, { artefact: "sha256:1", verificationPointers: { log: "x" } });
  assert.deepEqual(JSON.parse(JSON.stringify(result)).policyInput.snapshot, { input: { text: "hi" } });
  assert.equal({ ...result }.policyInput, result.policyInput);
  assert.equal(actionIdentity(result.policyInput), result.actionIdentity);
});

test("the identity of a policy input survives numbers that JavaScript respells", async () => {
  const text = JSON.stringify(
    manifest({ targets: { pre_tool_call: "$.tool_call.args" }, tools: { t: { weight: 1.5 } } }),
  )
    .replace("1.5", "1.0")
    .replace('"policy_target"', '"tool_name_from":"$.tool_call.name","policy_target"');
  const control = AgentControl.fromNative(text, undefined, policyDispatcher);
  const result = await control.evaluateInterventionPoint("pre_tool_call", {
    tool_call: { name: "t", args: 4294967296 },
  });
  assert.equal(actionIdentity(result.policyInput), result.actionIdentity);
  result.policyInput.tool.weight = 2;
  assert.notEqual(actionIdentity(result.policyInput), result.actionIdentity);
});

test("a transform to null is told from none, and evaluate_only applies none", async () => {
  const { control } = scripted({ input: transform("", null) });
  const enforced = await control.evaluateInterventionPoint("input", { input: 1 });
  const observed = await control.evaluateInterventionPoint("input", { input: 1 }, "evaluate_only");
  assert.deepEqual([enforced.transformedPolicyTarget, enforced.transformedPolicyTargetApplied], [null, true]);
  assert.deepEqual([observed.transformedPolicyTarget, observed.transformedPolicyTargetApplied], [undefined, false]);
});

test("a malformed request denies", async () => {
  const { control } = scripted();
  for (const request of [
    ["input", { input: 1 }, "enforced"],
    ["input", null],
    ["input", [1]],
    [undefined, {}],
    [1n, {}],
  ]) {
    assert.equal((await control.evaluateInterventionPoint(...request)).verdict.reason, "runtime_error:request_invalid");
  }
});

test("every source of a manifest loads, with options by position or by name", async () => {
  const text = JSON.stringify(manifest());
  const path = join(folder({ "manifest.json": text }), "manifest.json");
  const sink = new InMemoryTelemetrySink();
  const controls = [
    AgentControl.fromNative(text, undefined, policyDispatcher, undefined, 0, sink),
    AgentControl.fromNative(Buffer.from(`\ufeff${text}`), null, policyDispatcher, null, 0, [sink]),
    AgentControl.fromPath(path, { policyDispatcher, telemetrySink: sink }),
    AgentControl.fromPath(pathToFileURL(path), { policyDispatcher, telemetrySink: sink }),
    AgentControl.fromManifestChain([text, text], { policyDispatcher, telemetrySink: sink }),
    new AgentControl(new NativeRuntimeClient(text, undefined, policyDispatcher), undefined, sink),
  ];
  for (const control of controls) assert.equal((await control.run(1, (n) => n + 1)).value, 2);
  assert.equal(sink.events.length, 2 * controls.length);
});

test("a mistake at load says what is wrong", async () => {
  const { url } = await serve((_, response) => response.end());
  const cases = [
    [
      () => AgentControl.fromNative({ ...manifest(), polices: {} }),
      /^Error: runtime_error:manifest_invalid: .*polices/s,
    ],
    [() => withRego("verdict := {"), /p\.rego:\d/],
    [() => AgentControl.fromUrl(url, undefined, ...Array(4), { maxBytes: 1 }), /https/i],
    [() => scripted({}, { maxSnapshotByte: 1 }), /unknown option "maxSnapshotByte".*maxSnapshotBytes/],
    [() => scripted({}, { unboundPoints: "ignore" }), /unboundPoints/],
    [() => scripted({}, { allowOnApprovalTimeout: "false" }), /must be a boolean/],
    [() => scripted({}, { telemetrySink: console.log }), /emit method/],
    [() => AgentControl.fromNative(manifest(), () => 1), /dispatch method/],
    [() => AgentControl.fromNative(manifest(), {}, policyDispatcher), /nothing may follow/],
  ];
  for (const [load, message] of cases) assert.throws(load, message);
});

test("an annotator gets its configuration and the caller's async context", async () => {
  const context = new AsyncLocalStorage();
  const control = annotated(async (name, config, input) => [
    name,
    config.type,
    input.policy_target.value,
    context.getStore(),
  ]);
  const result = await context.run("mine", () => control.evaluateInterventionPoint("input", { input: 7 }));
  assert.deepEqual(result.policyInput.annotations, { a: ["a", "classifier", 7, "mine"] });
});

test("an annotator's failures deny without quoting it", async () => {
  const fail = (error) => () => {
    throw error;
  };
  const cases = [
    [fail(new RangeError("MARKER")), "annotation_failed"],
    [fail(null), "annotation_failed"],
    [() => Promise.reject("MARKER"), "annotation_failed"],
    [() => ({ score: NaN }), "annotation_failed"],
    [fail(new Error("runtime_error:annotation_timeout MARKER")), "annotation_timeout"],
  ];
  for (const [dispatch, code] of cases) {
    const result = await annotated(dispatch).evaluateInterventionPoint("input", { input: 1 });
    assert.equal(result.verdict.reason, `runtime_error:${code}`);
    assert.doesNotMatch(JSON.stringify(result), /MARKER/);
  }
  assert.equal(await reasonOf(annotated(never, { annotatorTimeoutMs: 20 })), "runtime_error:annotation_timeout");
});

test("a dispatcher that throws or hangs denies", async () => {
  const failed = "runtime_error:policy_invocation_failed";
  assert.equal(await reasonOf(scripted({ input: () => Promise.reject(new Error()) }).control), failed);
  assert.equal(await reasonOf(scripted({ input: never }, { policyTimeoutMs: 20 }).control), failed);
});

test("concurrent annotators run together and fail in order", async () => {
  for (const fails of [false, true]) {
    let release;
    const lastIsAsked = new Promise((resolve) => (release = resolve));
    const dispatch = async (name) => {
      if (name === "c") release();
      else await lastIsAsked;
      if (fails && name !== "a") throw new Error();
      return name;
    };
    const path = new URL("../../../tests/golden/together.yaml", import.meta.url);
    const control = AgentControl.fromPath(path, { annotatorDispatcher: { dispatch }, concurrentAnnotators: true });
    const { verdict, diagnostics } = await control.evaluateInterventionPoint("input", { input: 1 });
    if (fails) assert.match(diagnostics[0].message, /^annotator b:/);
    else assert.equal(verdict.reason, "abcd");
  }
});

test("a failure or an abort leaves no timer of the annotators beside it", async () => {
  const timers = () => process.getActiveResourcesInfo().filter((name) => name === "Timeout").length;
  const path = new URL("../../../tests/golden/together.yaml", import.meta.url);
  const evaluate = (first, signal) =>
    AgentControl.fromPath(path, {
      annotatorDispatcher: { dispatch: (name) => (name === "a" ? first() : never()) },
      concurrentAnnotators: true,
    }).evaluateInterventionPoint("input", { input: 1 }, "enforce", { signal });
  const before = timers();
  assert.equal((await evaluate(() => Promise.reject(new Error()))).verdict.reason, "runtime_error:annotation_failed");
  const aborting = new AbortController();
  setImmediate(() => aborting.abort(new RangeError()));
  await assert.rejects(
    evaluate(() => "a", aborting.signal),
    RangeError,
  );
  await new Promise(setImmediate);
  assert.ok(timers() <= before);
});

test("a signal ends the wait for a host annotator", async () => {
  const abort = new AbortController();
  const pending = annotated(never).evaluateInterventionPoint("input", { input: 1 }, "enforce", {
    signal: abort.signal,
  });
  abort.abort("enough");
  assert.equal(await rejection(pending), "enough");
});

test("a bundled annotator leaves the event loop free, and a signal interrupts it", async () => {
  const abort = new AbortController();
  let answer = (response) => response.setHeader("content-type", "application/json").end('{"risk":"low"}');
  const { url } = await serve((request, response) => request.resume().on("end", () => answer(response)));
  const { control } = scripted({}, {}, { annotator: { type: "endpoint", url } });
  const result = await control.evaluateInterventionPoint("input", { input: "x" });
  assert.deepEqual(result.policyInput.annotations, { a: { risk: "low" } });

  const hungUp = new Promise((resolve) => {
    answer = (response) => {
      response.on("close", resolve).socket.ref();
      abort.abort("enough");
    };
  });
  assert.equal(await rejection(control.run("x", String, { signal: abort.signal })), "enough");
  await hungUp;
});

test("a closed control denies, and closes again", async () => {
  const control = withRego('verdict := {"decision": "allow"}');
  control.close();
  control.close();
  assert.equal(await reasonOf(control), "runtime_error:request_invalid");
});

test("a logged block shows its diagnostics and not the snapshot", async () => {
  const error = await rejection(withRego("verdict := 1 if input.snapshot.absent").run("MARKER", String));
  assert.equal(error.message, "Agent Control Specification blocked input (runtime_error:policy_invocation_failed).");
  assert.match(inspect(error), /diagnostics:.*data\.p\.verdict/s);
  assert.doesNotMatch(inspect(error, { depth: null, getters: true }) + JSON.stringify(error), /MARKER/);
});

test("validation reports and does not throw", async () => {
  const text = JSON.stringify(manifest({ policy: { type: "rego", bundle: "policy", query: "data.p.verdict" } }));
  const codes = async (...given) => (await validateArtifacts(...given)).diagnostics.map((d) => [d.code, d.component]);
  assert.equal(
    (await validateArtifacts(text, { "p.rego": 'package p\nverdict := {"decision": "allow"}' })).valid,
    true,
  );
  assert.deepEqual((await codes(text, "package p\nverdict := {"))[0], ["rego_parse_error", "rego"]);
  assert.deepEqual(await codes("a: ["), [["manifest_parse_error", "manifest"]]);
  assert.deepEqual(await codes(text, "package p # \ud800"), [["rego_encoding_error", "rego"]]);
  for (const wrong of [3, NaN, ["a"], () => text]) {
    assert.deepEqual(await codes(wrong), [["manifest_input_invalid", "manifest"]]);
    assert.deepEqual(await codes(text, wrong), [["rego_input_invalid", "rego"]]);
    assert.deepEqual(await codes(text, { "p.rego": wrong }), [["rego_input_invalid", "rego"]]);
  }
});

test("the stream defaults are the library's", () => {
  const { limits } = scripted().control.runtimeClient.describe();
  assert.equal(libacs.DEFAULT_MAX_STREAM_BYTES, limits.max_stream_bytes);
  assert.equal(libacs.DEFAULT_MAX_STREAM_EVENTS, limits.max_stream_events);
});
