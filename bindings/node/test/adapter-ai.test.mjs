// What is particular to guardAI. The shared scenarios have the rest.
import assert from "node:assert/strict";
import { test } from "node:test";
import { createOpenAI } from "@ai-sdk/openai";
import * as ai from "ai";
import { guardAI } from "libacs/adapters/ai";
import { z } from "zod";
import { scriptedModel } from "../../../examples/scripted-model.mjs";
import { at, collect, hidingPin, PIN, pointsOf } from "./adapter-support.mjs";
import { assertBlocked, DENY, mustNotRun, scripted } from "./support.mjs";

const UNSUPPORTED = "runtime_error:adapter_unsupported";
const ASK = [["ask", {}]];
const asking = (execute, more) => ({ ask: ai.tool({ inputSchema: z.object({}), execute, ...more }) });

async function setUp(verdicts, replies, options) {
  const { url: baseURL, requests } = await scriptedModel(...replies);
  const { control, seen } = scripted(verdicts);
  const model = createOpenAI({ baseURL, apiKey: "key" }).chat("m");
  const settings = { model, prompt: "hi", stopWhen: ai.isStepCount(5), onError() {} };
  return { ...guardAI(control, ai, options), requests, seen, settings };
}

test("what the policy sees", async () => {
  const { generateText, seen, settings } = await setUp({}, [ASK, "done"]);
  await generateText({ ...settings, tools: asking(() => "asked") });
  const model = ["pre_model_call", "post_model_call"];
  assert.deepEqual(pointsOf(seen), ["input", ...model, "pre_tool_call", "post_tool_call", ...model, "output"]);
  const messages = [{ role: "user", content: [{ type: "text", text: "hi" }] }];
  assert.deepEqual(seen[1].snapshot, { model_request: { model: "m", tools: [{ name: "ask" }], messages } });
  assert.deepEqual(seen.at(-1).snapshot, { input: "hi", output: "done" });
});

test("a structured answer is judged as data, and no copy keeps the original", async () => {
  const reply = JSON.stringify({ key: PIN });
  const { generateText, streamText, seen, settings } = await setUp({ output: hidingPin }, [reply, reply]);
  const output = ai.Output.object({ schema: z.object({ key: z.string() }) });
  const whole = await generateText({ ...settings, output, include: { responseBody: true } });
  const parts = await collect(streamText({ ...settings, output }).partialOutputStream);
  assert.deepEqual([whole.output, parts.at(-1)], Array(2).fill({ key: "hidden" }));
  assert.ok(!JSON.stringify([whole.steps, parts]).includes(PIN));
  assert.deepEqual(at(seen, "output")[0].snapshot.output, { key: PIN });
});

test("a key that a structured answer has twice hides nothing from the policy", async () => {
  const { streamText, settings } = await setUp({ output: hidingPin }, [`{"key": "${PIN}", "key": "a"}`]);
  const { textStream } = streamText({
    ...settings,
    output: ai.Output.object({ schema: z.object({ key: z.string() }) }),
  });
  assert.equal((await collect(textStream)).join(""), '{"key":"a"}');
});

test("a UI stream has neither the original text nor a tool's preliminary results", async () => {
  const { streamText, settings } = await setUp({ output: hidingPin }, [ASK, `It is ${PIN}`]);
  async function* execute() {
    yield PIN;
    yield "asked";
  }
  const result = streamText({ ...settings, tools: asking(execute), include: { rawChunks: true } });
  const sent = JSON.stringify([await collect(result.toUIMessageStream()), await collect(result.stream)]);
  assert.deepEqual(
    [PIN, "It is hidden", "asked"].map((part) => sent.includes(part)),
    [false, true, true],
  );
});

test("a tool with a bare JSON Schema gets the arguments that were judged", async () => {
  const calls = [{ count: "5" }, { count: "many" }].map((args) => ["ask", args]);
  const { generateText, seen, settings } = await setUp({}, [calls, "done"]);
  const ran = [];
  const inputSchema = ai.jsonSchema({ properties: { count: { type: "integer" }, force: { default: true } } });
  await generateText({ ...settings, tools: asking((args) => ran.push(args), { inputSchema }) });
  assert.deepEqual(
    [ran, at(seen, "pre_tool_call").map(({ snapshot }) => snapshot.tool_call.args)],
    Array(2).fill([{ count: 5, force: true }]),
  );
});

test("a model that a step chooses is guarded, and the application's own approval does not bypass a deny", async () => {
  const { generateText, seen, settings } = await setUp({ pre_tool_call: DENY }, [ASK, "done"]);
  const prepareStep = () => ({ model: settings.model });
  await generateText({ ...settings, prepareStep, tools: asking(mustNotRun), toolApproval: () => "approved" });
  assert.equal(at(seen, "pre_model_call").length, 2);
});

test("a tool without execute is refused unless it is listed", async () => {
  const tools = asking(undefined);
  const refusing = await setUp({}, ["unused"]);
  await assertBlocked(refusing.generateText({ ...refusing.settings, tools }), "pre_tool_call", UNSUPPORTED);
  const { generateText, settings } = await setUp({}, [ASK], { unguardedTools: ["ask"] });
  assert.deepEqual([(await generateText({ ...settings, tools })).toolCalls.length, refusing.requests], [1, []]);
});

test("a version with another model interface is refused", () => {
  const older = { ...ai, wrapLanguageModel: () => ({ specificationVersion: "v3" }) };
  assert.throws(() => guardAI(scripted().control, older), /this version of ai has the model interface v3/);
});
