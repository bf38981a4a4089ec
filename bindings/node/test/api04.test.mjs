import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import * as acs from "libacs/agent-control-spec";
import { folder, ROOT } from "./support.mjs";

const golden = (name) => JSON.parse(readFileSync(join(ROOT, "tests", "golden", "api04", name), "utf8"));
const HEAD = "agent_control_specification_version: 0.4.0-alpha.1\n";
const MANIFEST = `${HEAD}policies: {p: {type: custom, adapter: host}}
annotators: {a: {type: llm}}
intervention_points:
  output: {policy_target: $.target, policy: {id: p}, annotations: {a: {from: $target}}}
  input: {policy_target: $.target, policy: {id: p}}
`;
const policyDispatcher = () => ({ decision: "allow" });
const policy = (host) => acs.ActivatedPolicy.activateFromMemory(MANIFEST, {}, { policyDispatcher, ...host });

for (const given of golden("evaluations.json")) {
  test(given.name, () => {
    const saw = [];
    const activate = () =>
      acs.ActivatedPolicy.activateFromMemory(given.manifest, given.bundles ?? {}, {
        limits: given.limits,
        policyDispatcher: given.policy_output && (() => given.policy_output),
        annotatorDispatcher(name, _, input) {
          saw.push([name, input.annotations]);
          return given.annotator_outputs[name];
        },
      });
    if (given.load_error) {
      const name = given.load_error === "manifest_invalid" ? "ManifestInvalidError" : "Error";
      assert.throws(activate, { name, message: new RegExp(`^runtime_error:${given.load_error}: `) });
      return;
    }
    const verdict = activate().evaluate(given.point ?? "input", given.context);
    assert.equal(JSON.stringify(verdict), JSON.stringify(given.verdict));
    assert.deepEqual(saw, given.annotators_saw ?? []);
  });
}

for (const given of golden("streams.json")) {
  test(given.name, () => {
    const session = new acs.StreamSession({ safetyLevel: given.safety_level, responseTasks: ["b", "a"] });
    for (const [method, members, expected] of given.calls) {
      const call = () =>
        session[method.replace(/_(.)/g, (_, letter) => letter.toUpperCase())](...Object.values(members));
      if (expected === "raises") assert.throws(call, { name: "Error" });
      else assert.deepEqual(call() ?? null, expected);
    }
    const { reason, transformed, isClean } = session.finish();
    assert.deepEqual({ ...reason, message: "" }, { ...given.end_reason, message: "" });
    assert.deepEqual([transformed, isClean], [reason.kind === "rewritten", reason.kind === "complete"]);
    assert.deepEqual({ ...session.state(), config: 0 }, { isEnded: true, transformed, endReason: reason, config: 0 });
  });
}

test("a stream counts code points, and refuses what is no offset or no text", () => {
  const session = new acs.StreamSession({ safetyLevel: "blocking", requestTasks: ["a"], requestStartRuneOffset: 5 });
  assert.equal(session.observeText("user_request", "é😀"), 7);
  for (const runes of [-1, 0.5, 2 ** 31]) assert.throws(() => session.observe("user_request", runes), RangeError);
  assert.throws(() => session.observeText("user_request", "\ud800"), TypeError);
});

test("a callback that throws or is async denies, without the context", () => {
  const fail = (...given) => {
    throw new RangeError(JSON.stringify(given));
  };
  for (const annotatorDispatcher of [fail, async () => 1, async (...given) => fail(...given)]) {
    const events = [];
    const active = policy({ annotatorDispatcher, telemetrySink: (event) => events.push(event) });
    const verdict = active.evaluate("output", { target: "MARKER" });
    assert.equal(verdict.reason, "runtime_error:annotation_failed");
    assert.match(verdict.message, /RangeError|synchronous/);
    assert.equal(events.length, 2);
    assert.doesNotMatch(JSON.stringify([verdict, events]), /MARKER/);
  }
});

test("a host can let a built-in fail as Microsoft's package does", () => {
  const manifest = MANIFEST.replace("custom, adapter: host", "rego, query: data.p.v");
  const bundles = {
    p: { modules: { p: 'package p\nv := {"decision": "allow"} if not upper(input.snapshot.target)' } },
  };
  const decide = (strictBuiltinErrors) =>
    acs.ActivatedPolicy.activateFromMemory(manifest, bundles, {
      strictBuiltinErrors,
      annotatorDispatcher: () => 1,
    }).evaluate("input", { target: 1 }).decision;
  assert.deepEqual([undefined, false].map(decide), ["deny", "allow"]);
});

test("an interceptor denies an unknown point, where a policy throws", () => {
  const path = join(folder({ "m.yaml": MANIFEST }), "m.yaml");
  const interceptor = acs.AcsInterceptor.fromPath(path, { name: "mine", policyDispatcher });
  const decisions = [undefined, "inpt", "input"].map(
    (point) => interceptor.intercept({ interception_point: point, target: 1 }).decision,
  );
  assert.deepEqual([interceptor.name, decisions], ["mine", ["deny", "deny", "allow"]]);
  assert.deepEqual(acs.ActivatedPolicy.activate(path, { policyDispatcher }).interventionPoints(), ["input", "output"]);
  for (const [point, context] of [
    ["inpt", {}],
    ["input", []],
    ["input", { target: NaN }],
  ]) {
    assert.throws(() => policy().evaluate(point, context), TypeError);
  }
  assert.throws(() => policy({ policyDispacher: policyDispatcher }), /no option policyDispacher/);
});

test("manifests are validated, parsed and merged", () => {
  const broken = MANIFEST.replace("id: p", "id: q");
  assert.throws(() => acs.validateManifest(broken), acs.ManifestInvalidError);
  assert.throws(() => acs.validateManifestFile(join(folder(), "none")), /manifest_unreadable/);
  assert.throws(() => acs.validateManifest(1), TypeError);
  const child = `${HEAD}extends: [parent.yaml]`;
  assert.throws(() => acs.validateManifest(child), { name: "Error", message: /as a file/ });
  assert.match(acs.validateManifestDetailed(child)[0].message, /as a file/);
  assert.equal(acs.validateManifestDetailed(broken)[0].field, "intervention_points.output.policy.id");
  assert.deepEqual(acs.validateArtifacts(MANIFEST), []);
  const merged = acs.mergeManifests([MANIFEST, `${HEAD}tools: {a: {}}`]);
  assert.deepEqual(merged, { ...acs.parseManifest(MANIFEST), tools: { a: {} } });
  assert.deepEqual(acs.supportedManifestVersions(), ["0.4.0-alpha.1", "0.5.0-alpha.1"]);
});
