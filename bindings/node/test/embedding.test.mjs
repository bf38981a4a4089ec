// Ways in which a Go library can crash or hang Node. Each runs in its own process, under a timeout.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { test } from "node:test";
import { execute, PACKAGE } from "./support.mjs";

const SCENARIOS = join(PACKAGE, "test", "embedding", "scenarios.mjs");

for (const name of [
  "nothing is loaded until it is needed",
  "signal storm with a handler added after load",
  "signal storm while only a worker has loaded the library",
  "SIGCHLD storm",
  "1,000 annotators that use the thread pool",
  "1,000 bundled annotators wait at once and leave the thread pool free",
  "an annotator that never settles times out and the process ends",
  "exit with evaluations pending",
  "workers end with evaluations pending",
  "the addon stays loaded after its only worker ends",
  "cycles, BigInts and deep nesting",
  "variables set after load",
  "forked children",
  "two copies of the library",
  "WebAssembly traps",
  "collection during an evaluation",
]) {
  test(name, async () => {
    assert.deepEqual(await execute(process.execPath, ["--expose-gc", SCENARIOS, name]), { stdout: "ok\n", stderr: "" });
  });
}

for (const name of [
  "1,000 bundled annotators wait at once and leave the thread pool free",
  "1,000 validations at once",
  "no thread is left",
]) {
  const skip = process.platform !== "linux" && "the limit is set as Linux does";
  test(`${name}, under a limit of 512 threads`, { skip }, async () => {
    const limited = await execute(join(PACKAGE, "..", "limit-threads.sh"), ["512", process.execPath, SCENARIOS, name]);
    assert.deepEqual(limited, { stdout: "ok\n", stderr: "" });
  });
}

async function whenReady(name, act) {
  const child = spawn(process.execPath, [SCENARIOS, name], { timeout: 120_000, killSignal: "SIGKILL" });
  const ended = once(child, "exit");
  child.stdout.once("data", () => act(child));
  return ended;
}

test("Ctrl-C ends a process that is inside the library", async () => {
  assert.deepEqual(await whenReady("evaluate for ever", (child) => child.kill("SIGINT")), [null, "SIGINT"]);
});

test("a closed standard output does not end the process", async () => {
  const closeOutput = (child) => child.stdout.destroy().on("close", () => child.stdin.end());
  assert.deepEqual(await whenReady("log after input ends", closeOutput), [0, null]);
});
