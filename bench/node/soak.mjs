// Checks that memory, threads and file descriptors stay flat under long use. Needs Linux and --expose-gc.
import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { setImmediate as nextTurn } from "node:timers/promises";
import { parseArgs } from "node:util";
import { AgentControl, streamModel } from "../../bindings/node/lib/index.js";

const size = (count) => ({ type: "string", default: String(count) });
const { values: sizes } = parseArgs({
  options: {
    evaluations: size(1_000_000),
    runtimes: size(10_000),
    abandoned: size(100_000),
    requests: size(20_000),
    sessions: size(50_000),
    streams: size(20_000),
    reloads: size(10_000),
  },
});

// Two garbage collectors and Go's thread pool move the figures this much without a leak.
const ALLOWED_GROWTH = { residentMiB: 48, threads: 4, descriptors: 0 };
const example = (name) => new URL(`../../examples/${name}/manifest.yaml`, import.meta.url);
const MANIFEST = example("node-quickstart");
const SNAPSHOT = { tool_call: { name: "refund", args: { amount: 500, note: "x".repeat(2000) } } };

function annotated(annotator, options = {}) {
  const manifest = {
    agent_control_specification_version: "0.3.1-beta",
    policies: { p: { type: "test", verdict: { decision: "allow" } } },
    annotators: { a: annotator },
    intervention_points: {
      input: { policy_target: "$", policy: { id: "p" }, annotations: { a: { from: "$.tool_call.name" } } },
    },
  };
  return AgentControl.fromNative(manifest, options);
}

async function usage() {
  globalThis.gc();
  await nextTurn();
  return {
    residentMiB: Math.round(process.memoryUsage.rss() / 2 ** 20),
    threads: readdirSync("/proc/self/task").length,
    descriptors: readdirSync("/proc/self/fd").length,
  };
}

async function checkFlat(name, step) {
  const repeat = async (count) => {
    for (let done = 0; done < count; done++) {
      await step();
      // Node frees a dropped runtime between turns of the event loop.
      if (done % 16 === 0) await nextTurn();
    }
  };
  await repeat(sizes[name] / 4);
  const before = await usage();
  await repeat((sizes[name] * 3) / 4);
  const growth = Object.entries(await usage()).map(([key, value]) => [key, value - before[key]]);
  const flat = growth.every(([key, value]) => value <= ALLOWED_GROWTH[key]);
  console.log(
    `${flat ? "flat" : "GREW"}: ${sizes[name]} ${name}, growth ${JSON.stringify(Object.fromEntries(growth))}`,
  );
  if (!flat) process.exitCode = 1;
}

async function evaluate(control) {
  assert.equal((await control.evaluateInterventionPoint("pre_tool_call", SNAPSHOT)).policyInput.tool.name, "refund");
}

const control = AgentControl.fromPath(MANIFEST);
await checkFlat("evaluations", () => evaluate(control));
await checkFlat("runtimes", () => evaluate(AgentControl.fromPath(MANIFEST)));

const silent = annotated({ type: "classifier" }, { annotatorDispatcher: { dispatch: () => new Promise(() => {}) } });
await checkFlat("abandoned", async () => {
  const abort = new AbortController();
  const pending = silent.evaluateInterventionPoint("input", SNAPSHOT, "enforce", { signal: abort.signal });
  abort.abort();
  await assert.rejects(pending, { name: "AbortError" });
});

const server = createServer((_, response) => response.end("{}")).listen(0, "127.0.0.1");
await once(server, "listening");
const remote = annotated({ type: "endpoint", url: `http://127.0.0.1:${server.address().port}` });
await checkFlat("requests", async () => {
  assert.equal((await remote.evaluateInterventionPoint("input", SNAPSHOT)).verdict.decision, "allow");
});
server.close();

const folder = mkdtempSync(`${tmpdir()}/acs-soak-`);
process.on("exit", () => rmSync(folder, { recursive: true }));
const auditLog = `${folder}/audit.jsonl`;
// Sessions expire within the run, so a store that kept them would grow.
const [inMemory, onDisk] = ["memory", `${folder}/sessions`].map((sessionStore) =>
  AgentControl.fromPath(example("support-agent"), { sessionStore, sessionTtlSeconds: 1, auditLog }),
);
let turn = 0;
async function converse() {
  const chat = (++turn % 4 ? inMemory : onDisk).withSession(`chat-${turn}`);
  await chat.runTool("fetch_page", SNAPSHOT, () => "page");
  // This is a rotation, which also keeps the file small.
  if (turn % 100 === 0) rmSync(auditLog);
}
await checkFlat("sessions", converse);

async function* model() {
  for (let count = 0; count < 4; count++) {
    yield `data: {"choices":[{"index":0,"delta":{"content":"${"a few words ".repeat(10)}"}}]}\n\n`;
  }
  yield "data: [DONE]\n\n";
}
const prompt = { messages: [{ role: "user", content: "Hello" }] };
const streaming = AgentControl.fromPath(example("python-streaming"), { streamRelease: "incremental" });
await checkFlat("streams", async () => {
  const stopsEarly = ++turn % 2;
  for await (const piece of await streamModel(streaming, prompt, model)) {
    if (stopsEarly && piece.length > 0) break;
  }
});

await checkFlat("reloads", () => {
  inMemory.reload();
  return converse();
});
