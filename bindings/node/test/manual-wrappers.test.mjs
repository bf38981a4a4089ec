// Each page's samples form one program, which gives what it prints in comments that start with "// →".
import assert from "node:assert/strict";
import { mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { scriptedModel } from "../../../examples/scripted-model.mjs";
import { execute, folder, PACKAGE, ROOT } from "./support.mjs";

const ADDRESS = "Write to dana@example.com.";
const SCRIPTS = {
  "bindings/node/README.md": [ADDRESS],
  "docs/node-wrappers.md": ["You used 4111111111111111.", ADDRESS, ADDRESS],
};

/** A project in which libacs and this package's devDependencies resolve. */
function project(program) {
  const parent = folder({ "app/main.mjs": program });
  const app = join(parent, "app");
  mkdirSync(join(app, "node_modules"));
  symlinkSync(join(PACKAGE, "node_modules"), join(parent, "node_modules"), "junction");
  symlinkSync(PACKAGE, join(app, "node_modules", "libacs"), "junction");
  symlinkSync(join(ROOT, "examples"), join(app, "examples"), "junction");
  return app;
}

for (const [page, replies] of Object.entries(SCRIPTS)) {
  test(`the samples of ${page} print what they say`, async () => {
    const samples = readFileSync(join(ROOT, page), "utf8").matchAll(/^```js\n(.*?)^```/gms);
    const program = [...samples].map(([, code]) => code).join("\n");
    const model = await scriptedModel(...replies);
    const cwd = project(program);
    const env = { HOME: cwd, OPENAI_BASE_URL: model.url, OPENAI_API_KEY: "unused", OPENAI_AGENTS_DISABLE_TRACING: "1" };
    const { stdout } = await execute(process.execPath, ["main.mjs"], { cwd, env });
    assert.deepEqual(
      stdout.trimEnd().split("\n"),
      [...program.matchAll(/\/\/ → (.*)/g)].map(([, line]) => line),
    );
    assert.deepEqual(model.replies, []);
  });
}
