import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { AgentControl } from "libacs";
import { decode, JsonText, stringify } from "../lib/json.js";
import { folder, ROOT } from "./support.mjs";

const CORPUS = join(ROOT, "tests", "golden");

/** The value that a host would return, or the text itself where JavaScript has no such value (`1.0`, bad JSON). */
function answer(text) {
  if (text === null || text === undefined) throw new Error("scripted failure");
  try {
    const [value] = decode(`[${text}]`);
    if (stringify(value) === text) return value;
  } catch {
    // Sent as text.
  }
  return new JsonText(text);
}

function load(golden, file, invocations) {
  const camelCase = (name) => name.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
  const options = Object.fromEntries(
    Object.entries(golden.options ?? {}).map(([name, value]) => [camelCase(name), value]),
  );
  if ("annotator_outputs" in golden) {
    options.annotatorDispatcher = { dispatch: async (name) => answer(golden.annotator_outputs?.[name]) };
  }
  if ("policy_output" in golden || file === "vectors.json") {
    options.policyDispatcher = {
      evaluate(invocation) {
        const output = answer(golden.policy_output);
        invocations.push(invocation);
        return output;
      },
    };
  }
  if (golden.manifest_chain) return AgentControl.fromManifestChain(golden.manifest_chain, options);
  if (!golden.files) return AgentControl.fromNative(golden.manifest, options);
  return AgentControl.fromPath(
    join(folder({ ...golden.files, "manifest.yaml": golden.manifest }), "manifest.yaml"),
    options,
  );
}

async function observe(golden, file) {
  const invocations = [];
  let control;
  try {
    control = load(golden, file, invocations);
  } catch (error) {
    assert.ok(golden.expect.load_error, error);
    assert.ok(error.message.startsWith(error.reason));
    return { load_error: error.reason, text: error.message };
  }
  const result = await control.evaluateInterventionPoint(golden.intervention_point, golden.snapshot, golden.mode);
  control.close();
  return {
    decision: result.verdict.decision,
    reason: result.verdict.reason,
    message: result.verdict.message,
    result_labels: result.verdict.result_labels ?? [],
    transform_applied: result.transformedPolicyTargetApplied,
    transformed: result.transformedPolicyTarget,
    canonical_input: invocations[0]?.canonical_input,
    input_identity: result.inputIdentity,
    enforced_identity: result.enforcedIdentity,
    text: result.diagnostics
      .map((d) => `${[d.file, d.line, d.column].filter(Boolean).join(":")}: ${d.message}`)
      .join("\n"),
  };
}

const files = readdirSync(CORPUS).filter((name) => name.endsWith(".json"));
assert.ok(files.includes("vectors.json"));
for (const file of files) {
  describe(file, () => {
    for (const golden of decode(readFileSync(join(CORPUS, file), "utf8"))) {
      test(golden.name, async () => {
        const { mentions = [], omits = [], ...expected } = golden.expect;
        const observed = await observe(golden, file);
        assert.deepEqual(
          Object.fromEntries(Object.keys(expected).map((key) => [key, observed[key] ?? null])),
          expected,
        );
        for (const text of mentions) assert.ok(observed.text.includes(text), `${text} is not in ${observed.text}`);
        for (const text of omits) assert.ok(!observed.text.includes(text), `${text} is in ${observed.text}`);
      });
    }
  });
}
