// The tarball as a user gets it, in projects outside the checkout.
import assert from "node:assert/strict";
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { before, test } from "node:test";
import { scriptedModel } from "../../../examples/scripted-model.mjs";
import { execute, folder, PACKAGE, ROOT } from "./support.mjs";

const read = (...parts) => readFileSync(join(...parts), "utf8");
const samplesOf = (page) => [...read(ROOT, "docs", page).matchAll(/^```js\n(.*?)^```/gms)].map(([, code]) => code);
const VERSION = read(ROOT, "VERSION").trim();
const EXAMPLES = join(ROOT, "examples");
const project = folder({ "package.json": "{}" });
const installed = join(project, "node_modules", "libacs");
const node = async (cwd, ...args) => (await execute(process.execPath, args, { cwd })).stdout;

before(async () => {
  const tarball = join(ROOT, "dist", `libacs-${VERSION}.tgz`);
  const flags = ["--offline", "--no-audit", "--no-fund", `--cache=${folder()}`];
  await execute("npm", ["install", ...flags, tarball], { cwd: project });
});

/** A project with the installed package, from which this package's devDependencies also resolve. */
function projectWithFrameworks() {
  const parent = folder();
  symlinkSync(join(PACKAGE, "node_modules"), join(parent, "node_modules"), "junction");
  mkdirSync(join(parent, "app"));
  cpSync(join(project, "node_modules"), join(parent, "app", "node_modules"), { recursive: true });
  return join(parent, "app");
}

test("it has the project's version, no dependencies and no install script", () => {
  const { version, scripts, dependencies } = JSON.parse(read(installed, "package.json"));
  assert.deepEqual([version, scripts, dependencies], [VERSION, undefined, undefined]);
  assert.deepEqual(readdirSync(installed).sort(), [
    "LICENSE",
    "README.md",
    "THIRD_PARTY_NOTICES",
    "lib",
    "package.json",
    "prebuilds",
  ]);
  assert.deepEqual(
    readdirSync(join(project, "node_modules")).filter((name) => name[0] !== "."),
    ["libacs"],
  );
});

test("import and require give the same things", async () => {
  const program = `
    const required = require("libacs");
    require("libacs/integrations/opa-binary").ensureOpaResolvable();
    Promise.all([import("libacs"), import("libacs/adapters")]).then(([imported, adapters]) => {
      const same = Object.keys(required).filter((name) => imported[name] === required[name]);
      console.log(same.length, adapters.wrapModel === required.wrapModel, new required.OtelMetricsTelemetrySink().available);
    });`;
  const names = Object.keys(createRequire(import.meta.url)("libacs"));
  assert.equal(await node(project, "-e", program), `${names.length} true false\n`);
});

test("its binaries need at most glibc 2.28", { skip: process.platform !== "linux" && "glibc is Linux's" }, async () => {
  const binaries = join(installed, "prebuilds", `linux-${process.arch}`);
  assert.equal(readdirSync(binaries).length, 2);
  for (const name of readdirSync(binaries)) {
    const { stdout } = await execute("readelf", ["--version-info", "--wide", join(binaries, name)]);
    const minors = [...stdout.matchAll(/GLIBC_2\.(\d+)/g)].map(([, minor]) => Number(minor));
    assert.ok(minors.length > 0 && Math.max(...minors) <= 28, `${name} needs glibc 2.${Math.max(...minors)}`);
  }
  const { stdout } = await execute("readelf", ["--dynamic", join(binaries, "acs.node")]);
  // Before glibc 2.34, dlopen is not in libc.
  assert.match(stdout, /\[libdl\.so\.2\]/);
  // Only Linux has this flag, and it would hide a fault in how the addon pins itself.
  assert.doesNotMatch(stdout, /NODELETE/);
});

test("the quickstart runs with nothing else installed", async () => {
  cpSync(join(EXAMPLES, "node-quickstart"), join(project, "quickstart"), { recursive: true });
  assert.equal(await node(project, "quickstart/main.mjs"), read(EXAMPLES, "node-quickstart", "expected.txt"));
});

test("every example, and the manual's samples, run and type-check", async (t) => {
  const app = projectWithFrameworks();
  for (const shared of ["file-saver.mjs", "scripted-model.mjs", "support-desk.mjs", "support-desk"]) {
    cpSync(join(EXAMPLES, shared), join(app, shared), { recursive: true });
  }
  for (const name of readdirSync(EXAMPLES).filter((each) => existsSync(join(EXAMPLES, each, "main.mjs")))) {
    await t.test(name, async () => {
      cpSync(join(EXAMPLES, name), join(app, name), { recursive: true });
      assert.equal(await node(app, join(name, "main.mjs")), read(EXAMPLES, name, "expected.txt"));
    });
  }

  // Samples give what they print in comments that start with "// →".
  const home = join(app, "node-quickstart");
  cpSync(join(EXAMPLES, "support-desk"), join(home, "examples", "support-desk"), { recursive: true });
  const [start, ...agents] = samplesOf("node-adapters.md");
  const pages = ["node.md", "reference/node.md", "acs-0.4.md"];
  const samples = [...pages.flatMap(samplesOf), ...agents.map((code) => start + code)];
  assert.ok(samples.length > agents.length && agents.length === 3);
  for (const [index, code] of samples.entries()) {
    await t.test(`sample ${index}`, async () => {
      for (const extension of ["mjs", "mts"]) writeFileSync(join(home, `sample${index}.${extension}`), code);
      const { url } = await scriptedModel([["refund", { amount: 450 }]], "Sent to sam@example.com.");
      const env = { OPENAI_BASE_URL: url, OPENAI_API_KEY: "unused", OPENAI_AGENTS_DISABLE_TRACING: "1" };
      const { stdout } = await execute(process.execPath, [`sample${index}.mjs`], { cwd: home, env });
      assert.equal(stdout, [...code.matchAll(/\/\/ → (.*\n)/g)].map(([, line]) => line).join(""));
    });
  }
  writeFileSync(
    join(home, "required.cts"),
    'import acs = require("libacs");\nacs.AgentControl.fromPath("m", { policyTimeoutMs: 1 });',
  );
  writeFileSync(
    join(home, "nested.mts"),
    `import { Agent } from "@openai/agents";
     import { nestedAgent } from "libacs/adapters/openai-agents";
     new Agent({ name: "a", tools: [nestedAgent(new Agent({ name: "b" })).asTool({ toolName: "b" })] });`,
  );
  const flags = [
    "--noEmit",
    "--strict",
    "--noImplicitAny",
    "false",
    "--module",
    "node16",
    "--target",
    "es2022",
    "--lib",
    "es2023",
  ];
  const files = readdirSync(home).filter((name) => /\.[cm]ts$/.test(name));
  const tsc = join(PACKAGE, "node_modules", "typescript", "bin", "tsc");
  assert.equal(
    await node(home, tsc, ...flags, "--types", "node", "--skipLibCheck", ...files).catch((error) => error.stdout),
    "",
  );
});
