// What each adapter adds to an agent's run of ten tool calls, with a scripted model on loopback.
// Guarded and plain runs take turns, and each figure is a median.
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { scriptedModel } from "../../examples/scripted-model.mjs";
import { MANIFEST } from "../../examples/support-desk.mjs";

const require = createRequire(new URL("../../bindings/node/", import.meta.url));
const { AgentControl } = require("libacs");
const { z } = require("zod");
for (const name of Object.keys(process.env)) if (/^LANG(CHAIN|SMITH)_TRACING/.test(name)) delete process.env[name];

const CALLS = 10;
const WARM_UP = 20;
const SCRIPT = [...Array.from({ length: CALLS }, (_, number) => [["find_order", { number }]]), "All have shipped."];
const MODEL_POINTS = `
  pre_model_call: {policy_target: $.model_request, policy: {id: desk}}
  post_model_call: {policy_target: $.model_response, policy: {id: desk}}`;
const [name, description, schema] = ["find_order", "Finds an order.", z.object({ number: z.number() })];
const execute = async ({ number }) => `order ${number} has shipped`;
let chat;
const options = { session: () => chat };

const FRAMEWORKS = {
  langchain(baseURL, control) {
    const { createAgent, tool } = require("langchain");
    const { ChatOpenAI } = require("@langchain/openai");
    const model = new ChatOpenAI({ model: "m", apiKey: "unused", configuration: { baseURL } });
    const middleware = control ? [require("libacs/adapters/langchain").acsMiddleware(control, options)] : [];
    const agent = createAgent({ model, tools: [tool(execute, { name, description, schema })], middleware });
    return () => agent.invoke({ messages: "hi" }, { recursionLimit: 50 });
  },

  openai_agents(baseURL, control) {
    const { Agent, OpenAIProvider, Runner, setTracingDisabled, tool } = require("@openai/agents");
    const { AcsRunner } = require("libacs/adapters/openai-agents");
    setTracingDisabled(true);
    const plain = new Runner({ modelProvider: new OpenAIProvider({ baseURL, apiKey: "unused" }) });
    const runner = control ? new AcsRunner(control, plain, options) : plain;
    const tools = [tool({ name, description, parameters: schema, execute })];
    const agent = new Agent({ name: "support", model: "m", tools });
    return () => runner.run(agent, "hi", { maxTurns: CALLS + 1 });
  },

  ai(baseURL, control) {
    const ai = require("ai");
    const { generateText } = control ? require("libacs/adapters/ai").guardAI(control, ai, options) : ai;
    const model = require("@ai-sdk/openai").createOpenAI({ baseURL, apiKey: "unused" }).chat("m");
    const tools = { [name]: ai.tool({ description, inputSchema: schema, execute }) };
    return () => generateText({ model, tools, prompt: "hi", stopWhen: ai.isStepCount(CALLS + 1) });
  },
};

/** Returns the median milliseconds of each run. */
async function measure(model, runs, rounds) {
  const times = runs.map(() => []);
  for (let round = -WARM_UP; round < rounds; round++) {
    for (const [index, run] of runs.entries()) {
      [model.replies, model.requests, chat] = [[...SCRIPT], [], randomUUID()];
      const started = performance.now();
      await run();
      if (round >= 0) times[index].push(performance.now() - started);
      if (model.replies.length > 0 || !JSON.stringify(model.requests.at(-1)).includes("order 9 has shipped")) {
        throw new Error("a run did not follow its script");
      }
    }
  }
  return times.map((taken) => Float64Array.from(taken).sort()[rounds >> 1]);
}

const { values } = parseArgs({ options: { rounds: { type: "string", default: "60" } } });
const text = readFileSync(MANIFEST, "utf8").replace("./policy", fileURLToPath(new URL("policy", MANIFEST)));
const everyPoint = AgentControl.fromNative(text.replace("intervention_points:", `$&${MODEL_POINTS}`));
const allowing = AgentControl.fromNative(text.replace("data.desk.verdict", `'{"decision": "allow"}'`));
const controls = [undefined, allowing, AgentControl.fromPath(MANIFEST), everyPoint];
const model = await scriptedModel();
console.log(
  "| Node | Plain run | A policy that allows | The support desk | With the model points |\n|---|---|---|---|---|",
);
for (const [framework, build] of Object.entries(FRAMEWORKS)) {
  const runs = controls.map((control) => build(model.url, control));
  const [plain, ...guarded] = await measure(model, runs, Number(values.rounds));
  const added = guarded.map((ms) => `${((ms - plain) / CALLS).toFixed(2)} ms (${Math.round((ms / plain - 1) * 100)}%)`);
  console.log(`| ${framework} | ${plain.toFixed(0)} ms | ${added.join(" | ")} |`);
}
