// Runs the scenario named by the first argument, and prints "ok".
import assert from "node:assert/strict";
import { fork, spawn } from "node:child_process";
import { pbkdf2 } from "node:crypto";
import { once } from "node:events";
import { cpSync, readlinkSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { basename, join } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { parentPort, Worker, workerData } from "node:worker_threads";
import { JsonStdoutTelemetrySink, validateArtifacts } from "libacs";
import { ALLOW, folder, manifest, never, PACKAGE, scripted, serve, withRego } from "../support.mjs";

const SELF = fileURLToPath(import.meta.url);
const times = (count, work) => Promise.all(Array.from({ length: count }, (_, index) => work(index)));
const judge = async (control, input = "x") => (await control.evaluateInterventionPoint("input", { input })).verdict;
const inWorker = (name, data) => new Worker(SELF, { workerData: { name, data } });
const isLoaded = () => process.report.getReport().sharedObjects.some((path) => path.endsWith("acs.node"));
const hostAnnotated = (dispatch, options) =>
  scripted({}, { annotatorDispatcher: { dispatch }, ...options }, { annotator: { type: "classifier" } }).control;
const endpointAnnotated = (url, fields) =>
  scripted({}, {}, { annotator: { type: "endpoint", url, timeout_ms: 600_000, ...fields } }).control;

/** Recurses and allocates, so that goroutine stacks are often nearly full, grown and scanned. */
const DEEP_RULES = `verdict := {"decision": "allow"} if count([path | walk(input.snapshot.input, [path, _])]) > 0`;
const DEEP_INPUT = Array.from({ length: 50 }).reduce((inner) => ({ inner, list: [1, 2, 3] }), "leaf");
const deepControl = () => withRego(DEEP_RULES, { policyTimeoutMs: 100_000 });

async function evaluateUntil(control, done) {
  do {
    await times(10, async () => assert.equal((await judge(control, DEEP_INPUT)).decision, "allow"));
    await nextTurn();
  } while (!done());
}

/** Has a child signal this process as fast as it can while `work` runs. `id` may be one of its threads. */
async function duringStorm(signal, work, id = process.pid) {
  const program = `fs.writeSync(1, "started"); while (process.ppid === ${process.pid}) process.kill(${id}, "${signal}")`;
  const sender = spawn(process.execPath, ["-e", program]);
  await once(sender.stdout, "data");
  await work();
  sender.kill("SIGKILL");
  await once(sender, "exit");
}

function evaluateRounds(control, rounds = 40) {
  return evaluateUntil(control, () => --rounds === 0);
}

/** Leaves one evaluation waiting on the host and one on the network. */
async function leavePending(url) {
  void judge(hostAnnotated(never, { annotatorTimeoutMs: 600_000 }));
  void judge(endpointAnnotated(url));
}

const scenarios = {
  async "nothing is loaded until it is needed"() {
    assert.equal(isLoaded(), false);
    scripted();
    assert.equal(isLoaded(), true);
  },

  async "signal storm with a handler added after load"() {
    const control = deepControl();
    let received = 0;
    process.on("SIGTERM", () => received++);
    await duringStorm("SIGTERM", () => evaluateRounds(control));
    assert.ok(received > 0);
  },

  async "signal storm while only a worker has loaded the library"() {
    const worker = inWorker("evaluate when told");
    const [thread] = await once(worker, "message");
    process.on("SIGTERM", () => {});
    const work = async () => {
      worker.postMessage("go");
      assert.deepEqual(await once(worker, "exit"), [0]);
    };
    await duringStorm("SIGTERM", work, thread);
  },

  async "SIGCHLD storm"() {
    const control = deepControl();
    await duringStorm("SIGCHLD", () => evaluateRounds(control));
  },

  async "1,000 annotators that use the thread pool"() {
    const dispatch = async () =>
      (await promisify(pbkdf2)(await readFile(SELF), "salt", 10, 8, "sha256")).toString("hex");
    const control = hostAnnotated(dispatch, { annotatorTimeoutMs: 100_000 });
    assert.deepEqual(await times(1000, () => judge(control)), Array(1000).fill(ALLOW));
  },

  async "1,000 bundled annotators wait at once and leave the thread pool free"() {
    const waiting = [];
    const { url } = await serve(async (_, response) => {
      if (waiting.push(response) < 1000) return;
      await readFile(SELF);
      for (const each of waiting) each.end("{}");
    });
    const controls = await times(100, () => endpointAnnotated(url));
    assert.deepEqual(await times(1000, (index) => judge(controls[index % 100])), Array(1000).fill(ALLOW));
  },

  async "1,000 validations at once"() {
    const text = JSON.stringify(manifest());
    assert.ok((await times(1000, () => validateArtifacts(text, {}))).every((result) => result.valid));
  },

  async "no thread is left"() {
    const { url } = await serve((_, response) => response.end("{}"));
    const control = endpointAnnotated(url);
    // The limit counts the threads of all of a user's processes.
    const sleepers = [];
    for (let child; (child = spawn("cat", { stdio: ["pipe", "ignore", "ignore"] })).on("error", () => {}).pid;) {
      assert.ok(sleepers.push(child) < 1000, "the limit does not bind");
    }
    const { verdict, diagnostics } = await control.evaluateInterventionPoint("input", { input: "x" });
    await Promise.all(sleepers.map((child) => child.kill() && once(child, "exit")));
    assert.equal(verdict.reason, "runtime_error:resource_limit_exceeded");
    assert.match(diagnostics[0].message, /no thread was available/);
    assert.deepEqual(await judge(control), ALLOW);
  },

  async "the addon stays loaded after its only worker ends"() {
    await once(inWorker("evaluate briefly"), "exit");
    assert.equal(isLoaded(), true);
  },

  async "an annotator that never settles times out and the process ends"() {
    assert.equal(
      (await judge(hostAnnotated(never, { annotatorTimeoutMs: 50 }))).reason,
      "runtime_error:annotation_timeout",
    );
    // A timer left over from this one would hold the process for ten minutes.
    assert.deepEqual(await judge(hostAnnotated(async () => 1, { annotatorTimeoutMs: 600_000 })), ALLOW);
  },

  async "exit with evaluations pending"() {
    const { url, server } = await serve(() => {});
    await leavePending(url);
    await once(server, "request");
    process.stdout.write("ok\n", () => process.exit(0));
    await never();
  },

  async "workers end with evaluations pending"() {
    const { url, server } = await serve(() => {});
    for (let round = 0; round < 8; round++) {
      const worker = inWorker("leave pending", url);
      const [, response] = await once(server, "request");
      // The answer comes just before the worker ends, or just after.
      if (round % 2 === 0) response.end("{}");
      await worker.terminate();
      response.end();
    }
    assert.deepEqual(await judge(deepControl()), ALLOW);
  },

  async "cycles, BigInts and deep nesting"() {
    const control = deepControl();
    const cycle = {};
    cycle.self = cycle;
    assert.equal((await judge(control, cycle)).reason, "runtime_error:request_invalid");
    assert.deepEqual(await judge(control, 10n ** 30n), ALLOW);
    for (const levels of [900, 100_000]) {
      const nested = Array.from({ length: levels }).reduce((inner) => [inner], 0);
      assert.equal((await judge(control, nested)).reason, "runtime_error:resource_limit_exceeded");
    }
    assert.deepEqual(await judge(control), ALLOW);
  },

  async "variables set after load"() {
    const keys = [];
    const { url } = await serve((request, response) => response.end(keys.push(request.headers.authorization) && "{}"));
    await once(inWorker("send keys", url), "exit");
    assert.deepEqual(keys, ["Bearer first", "Bearer second"]);
    process.env.ACS_OPA_TIMEOUT_MS = "1234";
    assert.equal(scripted().control.runtimeClient.describe().limits.policy_timeout_ms, 1234);
  },

  async "forked children"() {
    const control = deepControl();
    const children = times(2, () => once(fork(SELF, ["evaluate briefly"], { silent: true }), "exit"));
    let exits;
    void children.then((all) => (exits = all));
    await evaluateUntil(control, () => exits);
    assert.deepEqual(exits, Array(2).fill([0, null]));
  },

  async "two copies of the library"() {
    const copy = folder();
    for (const part of ["lib", "prebuilds"]) cpSync(join(PACKAGE, part), join(copy, part), { recursive: true });
    const first = deepControl();
    const { AgentControl } = createRequire(import.meta.url)(join(copy, "lib"));
    const policy = { type: "rego", query: "data.p.verdict" };
    const second = AgentControl.fromNative(manifest({ policy }), { modules: { "p.rego": `package p\n${DEEP_RULES}` } });
    assert.equal(process.report.getReport().sharedObjects.filter((path) => /libacs\.(so|\d)/.test(path)).length, 2);
    for (let round = 0; round < 20; round++) await evaluateRounds(round % 2 ? first : second, 1);
  },

  async "WebAssembly traps"() {
    const control = deepControl();
    // (module (memory 0) (func (export "f") (drop (i32.load (i32.const 0)))))
    const code = Buffer.from(
      "0061736d01000000010401600000030201000503010000070501016600000a0a01080041002802001a0b",
      "hex",
    );
    const { instance } = await WebAssembly.instantiate(code);
    assert.throws(instance.exports.f, /out of bounds/);
    assert.deepEqual(await judge(control), ALLOW);
  },

  async "collection during an evaluation"() {
    const collect = async () => {
      globalThis.gc();
      await nextTurn();
    };
    const { url } = await serve((_, response) => void collect().then(() => response.end("{}")));
    assert.deepEqual(await Promise.all([judge(hostAnnotated(collect)), judge(endpointAnnotated(url))]), [ALLOW, ALLOW]);
  },

  // The rest are parts of the scenarios above, or are ended by the test.

  "leave pending": leavePending,

  "evaluate briefly": () => evaluateRounds(deepControl(), 1),

  async "evaluate when told"() {
    const control = deepControl();
    parentPort.postMessage(process.platform === "linux" ? basename(readlinkSync("/proc/thread-self")) : process.pid);
    await once(parentPort, "message");
    await evaluateRounds(control);
  },

  async "send keys"(url) {
    const control = endpointAnnotated(url, { api_key_env: "ACS_TEST_KEY" });
    for (process.env.ACS_TEST_KEY of ["first", "second"]) assert.deepEqual(await judge(control), ALLOW);
  },

  async "evaluate for ever"() {
    const control = deepControl();
    console.log("ready");
    for (;;) await judge(control, DEEP_INPUT);
  },

  async "log after input ends"() {
    const { control } = scripted({}, { telemetrySink: new JsonStdoutTelemetrySink() });
    await judge(control);
    await once(process.stdin.resume(), "end");
    for (let round = 0; round < 5; round++) {
      assert.deepEqual(await judge(control), ALLOW);
      await nextTurn();
    }
    process.exit(0);
  },
};

await scenarios[workerData?.name ?? process.argv[2]](workerData?.data);
if (!workerData) console.log("ok");
