import assert from "node:assert/strict";
import { test } from "node:test";
import { guardLangChainRunnable, wrapOpenAIClient } from "libacs";
import { execute, PACKAGE, scripted } from "./support.mjs";

test("importing the package imports no framework", async () => {
  const program = `require("libacs"); require("libacs/adapters"); console.log(Object.keys(require.cache).join("\\n"))`;
  const loaded = (await execute(process.execPath, ["-e", program], { cwd: PACKAGE })).stdout.split("\n");
  assert.ok(loaded.some((path) => path.endsWith("langchain.js")));
  const foreign = loaded.filter((path) => path.slice(PACKAGE.length).includes("node_modules"));
  assert.deepEqual(foreign, []);
});

test("a misspelt option or a wrong object is an error at once", () => {
  const { control } = scripted();
  for (const options of [{ mode: "enforced" }, { flow: "models" }, { onBlockedTool: "ignore" }]) {
    assert.throws(() => guardLangChainRunnable(control, { invoke() {} }, options), /must be/);
  }
  assert.throws(() => wrapOpenAIClient(control, {}), /has no chat\.completions\.create/);
  assert.throws(() => wrapOpenAIClient({}, control), /must be an AgentControl/);
});
