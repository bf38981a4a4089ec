import assert from "node:assert/strict";
import { Readable } from "node:stream";
import { test } from "node:test";
import { runInNewContext } from "node:vm";
import { decode } from "../lib/json.js";
import { scripted, withRego } from "./support.mjs";

const { control } = scripted();
const judge = (input) => control.evaluateInterventionPoint("input", { input });

class Fields {
  to = "a";
}
class Getters {
  #to = "a";
  kind = "mail";
  get to() {
    return this.#to;
  }
}
class Hidden {
  #to = "a";
  read() {
    return this.#to;
  }
}

for (const [name, value, seen = value] of [
  ["Date", new Date(0), "1970-01-01T00:00:00.000Z"],
  ["URL", new URL("https://example.com/a"), "https://example.com/a"],
  ["toJSON", { toJSON: () => ({ at: new Date(0) }) }, { at: "1970-01-01T00:00:00.000Z" }],
  ["Map", new Map([["k", new Set([1])]]), { k: [1] }],
  ["Buffer", Buffer.from("_hé").subarray(1), "hé"],
  ["ArrayBuffer", new Uint8Array([97]).buffer, "a"],
  ["Float32Array", new Float32Array([0.5]), [0.5]],
  ["RegExp", /a+/i, "/a+/i"],
  ["Error", Object.assign(new RangeError("far"), { code: 1 }), { name: "RangeError", message: "far", code: 1 }],
  [
    "Error with causes",
    new AggregateError(["a"], "m", { cause: "b" }),
    { name: "AggregateError", message: "m", cause: "b", errors: ["a"] },
  ],
  ["boxed primitive", Object("s"), "s"],
  ["undefined", { gone: undefined, list: [undefined] }, { list: [null] }],
  ["class with fields", new Fields(), { to: "a" }],
  ["class with getters", new Getters(), { kind: "mail", to: "a" }],
  ["inherited data", Object.create({ to: "a" }), { to: "a" }],
  ["object of another context", runInNewContext("({ a: {}, b: new Map([['k', 1]]) })"), { a: {}, b: { k: 1 } }],
  ["__proto__ member", JSON.parse('{"__proto__":{"a":1}}')],
  ["BigInt", [1n, 2n ** 53n - 1n, 2n ** 53n, -(10n ** 40n)], [1, 2 ** 53 - 1, 2n ** 53n, -(10n ** 40n)]],
  ["digits in text", ['":12345678901234567890', 0.1234567890123456, 1e300]],
  ["long text of three-byte characters", "語".repeat(6000) + "😀\0"],
]) {
  test(`a policy sees the content of: ${name}`, async () => {
    assert.deepEqual((await judge(value)).policyInput.policy_target.value, seen);
  });
}

const cycle = { MARKER: [] };
cycle.MARKER.push(cycle);
const nest = (levels, wrap) => Array.from({ length: levels }).reduce(wrap, "MARKER");
const throwing = {
  get to() {
    throw new Error("MARKER");
  },
};

for (const [name, value, code = "request_invalid"] of [
  ["cycle", cycle],
  ["NaN", { MARKER: NaN }],
  ["Infinity", [-Infinity]],
  ["invalid Date", new Date(NaN)],
  ["function", { run() {} }],
  ["symbol", Symbol("MARKER")],
  ["promise", Promise.resolve("MARKER")],
  ["stream", Readable.from(["MARKER"])],
  ["iterator", ["MARKER"].values()],
  ["plain object that is a stream", { id: 1, async *[Symbol.asyncIterator]() {} }],
  ["WeakMap", new WeakMap()],
  ["Response", new Response("MARKER")],
  ["private fields alone", new Hidden()],
  ["Map with number keys", new Map([[1, "MARKER"]])],
  ["Map with fields", Object.assign(new Map(), { to: "MARKER" })],
  ["binary data", Buffer.from([255])],
  ["lone surrogate", "MARKER\ud800"],
  ["getter that throws", throwing],
  ["100,000 levels", nest(100_000, (inner) => [inner]), "resource_limit_exceeded"],
  ["2^50 shared branches", nest(50, (inner) => [inner, "padding".repeat(20), inner]), "resource_limit_exceeded"],
  ["a billion holes", new Array(1e9), "resource_limit_exceeded"],
  ["400 MB of text", "MARKER..".repeat(50e6), "resource_limit_exceeded"],
  ["2,000 digits", 10n ** 2000n, "resource_limit_exceeded"],
]) {
  test(`denied, without quoting it: ${name}`, async () => {
    const result = await judge(value);
    assert.equal(result.verdict.reason, `runtime_error:${code}`);
    assert.equal(result.diagnostics.length, 1);
    assert.doesNotMatch(JSON.stringify(result), /MARKER/);
  });
}

test("an integer beyond 2^53 is exact through Rego and back", async () => {
  const rego =
    'verdict := {"decision": "transform", "transform": {"path": "$policy_target", "value": input.snapshot.input + 1}}';
  const result = await withRego(rego).evaluateInterventionPoint("input", { input: 2n ** 62n });
  assert.equal(result.transformedPolicyTarget, 2n ** 62n + 1n);
});

test("a BigInt stays an integer in a program that gives BigInt a toJSON", async (t) => {
  BigInt.prototype.toJSON = function () {
    return String(this);
  };
  t.after(() => delete BigInt.prototype.toJSON);
  assert.deepEqual((await judge([5n, 2n ** 62n])).policyInput.policy_target.value, [5, 2n ** 62n]);
});

test("a big integer comes back beside text with millions of escapes", () => {
  const { text, id } = decode(`{"text":"${'\\"'.repeat(5e6)}\\\\","id":${2n ** 62n}}`);
  assert.deepEqual([text.length, id], [5e6 + 1, 2n ** 62n]);
});
