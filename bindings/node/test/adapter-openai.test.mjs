import assert from "node:assert/strict";
import { test } from "node:test";
import { AgentControlSuspendedError, ApprovalResolution, wrapOpenAIClient } from "libacs";
import OpenAI, { AzureOpenAI } from "openai";
import { zodFunction, zodResponseFormat } from "openai/helpers/zod";
import { Stream } from "openai/streaming";
import { z } from "zod";
import { at, collect, methodsOf, outbox, pointsOf, scriptedModel, unrefused } from "./adapter-support.mjs";
import { SEND_POLICY, SEND_RESULTS, SEND_SCHEMA, THREE_SENDS } from "./adapter-support.mjs";
import { assertBlocked, DENY, ESCALATE, mustNotRun, rejection, scripted, transform } from "./support.mjs";

const CHAT = { model: "m", messages: [{ role: "user", content: "hello" }] };
const ASK = { model: "m", input: "hello" };
const SECRET = { text: "pin 1234" };
const HIDE_CHAT = { post_model_call: transform(".choices[0].message.content", "hidden") };

async function setUp(verdicts, turns, options) {
  const model = await scriptedModel(...turns);
  const { control, seen } = scripted(verdicts);
  return { ...model, control, seen, client: wrapOpenAIClient(control, new OpenAI(model.options), options) };
}

test("the policy sees and changes what is on the wire", async () => {
  const verdicts = { pre_model_call: transform(".messages[0].content", "changed"), ...HIDE_CHAT };
  const { client, requests, seen } = await setUp(verdicts, [SECRET], { snapshot: { tenant: "t" } });
  const { data, request_id } = await client.chat.completions
    .create(CHAT, { agentControl: { snapshot: { user: "u" } } })
    .withResponse();
  assert.deepEqual([data.choices[0].message.content, data._request_id, request_id], ["hidden", "r1", "r1"]);
  assert.equal(requests[0].messages[0].content, "changed");
  assert.deepEqual(seen[0].snapshot, { tenant: "t", user: "u", model_request: CHAT });
  assert.deepEqual(pointsOf(seen), ["pre_model_call", "post_model_call"]);
});

test("a raw response, a parsed one and output_text hold only the transformed text", async () => {
  const raw = await setUp(HIDE_CHAT, [SECRET]);
  assert.doesNotMatch(await (await raw.client.chat.completions.create(CHAT).asResponse()).text(), /1234/);

  const hidePin = { post_model_call: transform(".choices[0].message.content", '{"pin":"****"}') };
  const typed = await setUp(hidePin, [{ text: '{"pin":"1234"}' }]);
  const response_format = zodResponseFormat(z.object({ pin: z.string() }), "pin");
  const parsed = await typed.client.chat.completions.parse({ ...CHAT, response_format });
  assert.deepEqual(parsed.choices[0].message.parsed, { pin: "****" });

  const { client } = await setUp({ post_model_call: transform(".output[0].content[0].text", "hidden") }, [SECRET]);
  assert.equal((await client.responses.create(ASK)).output_text, "hidden");
});

test("a denied request is not sent, and a denied answer is not delivered", async () => {
  for (const stream of [false, true]) {
    const before = await setUp({ pre_model_call: DENY }, [SECRET]);
    await assertBlocked(before.client.chat.completions.create({ ...CHAT, stream }), "pre_model_call", "no");
    assert.deepEqual(before.requests, []);
    const after = await setUp({ post_model_call: DENY }, [SECRET]);
    await assertBlocked(after.client.responses.create({ ...ASK, stream }), "post_model_call", "no");
  }
});

test("request options cannot change the body or the mode behind the policy", async () => {
  const { client, seen } = await setUp({ pre_model_call: DENY }, []);
  const options = { body: { model: "other" }, agentControl: { mode: "evaluate_only" } };
  await assertBlocked(client.chat.completions.create(CHAT, options), "pre_model_call", "no");
  assert.deepEqual(seen[0].snapshot.model_request, { model: "other" });
});

test("a secret split across chunks is redacted, in the library's own stream, with its usage", async () => {
  const { client, seen } = await setUp(HIDE_CHAT, [SECRET, SECRET]);
  const stream = await client.chat.completions.create({ ...CHAT, stream: true });
  assert.ok(stream instanceof Stream);
  const chunks = await collect(stream);
  assert.equal(chunks.map((chunk) => chunk.choices[0]?.delta.content ?? "").join(""), "hidden");
  assert.equal(chunks.at(-1).usage.total_tokens, 3);
  assert.equal(seen[1].snapshot.model_response.choices[0].message.content, "pin 1234");
  assert.equal(await client.chat.completions.stream(CHAT).finalContent(), "hidden");
});

test("a Responses stream is redacted in every event", async () => {
  const { client } = await setUp({ post_model_call: transform(".output[0].content[0].text", "hidden") }, [SECRET]);
  const stream = client.responses.stream(ASK);
  assert.doesNotMatch(JSON.stringify(await collect(stream)), /1234/);
  assert.equal((await stream.finalResponse()).output[0].content[0].text, "hidden");
});

test("an allowed stream arrives chunk for chunk", async () => {
  const turn = { pieces: Array(2000).fill("é") };
  const { client, options } = await setUp({}, [turn, turn]);
  const read = async (each) => collect(await each.chat.completions.create({ ...CHAT, stream: true }));
  assert.deepEqual(await read(client), await read(new OpenAI(options)));
});

test("a stream of 100,000 chunks passes, in pieces that the library can parse in linear time", async () => {
  const { client } = await setUp({}, [{ pieces: Array(100_000).fill("a") }]);
  const pieces = await collect((await client.chat.completions.create({ ...CHAT, stream: true }).asResponse()).body);
  assert.ok(pieces.every((piece) => piece.length <= 65536));
  assert.equal(Buffer.concat(pieces).toString().split('"content":"a"').length, 100_001);
});

test("the provider's errors stay its own, and its retries are judged once", async () => {
  const failure = { sse: 'data: {"error":{"message":"overloaded"}}\n\n' };
  const { client, seen } = await setUp({}, [{ status: 429 }, { status: 429 }, failure, { status: 429 }, SECRET]);
  for (const stream of [false, true]) {
    await assert.rejects(client.chat.completions.create({ ...CHAT, stream }), OpenAI.RateLimitError);
  }
  await assert.rejects(collect(await client.chat.completions.create({ ...CHAT, stream: true })), OpenAI.APIError);
  seen.length = 0;
  await client.withOptions({ maxRetries: 1 }).chat.completions.create(CHAT);
  assert.deepEqual(pointsOf(seen), ["pre_model_call", "post_model_call"]);
});

test("aborting a stream that is being held gives the library's error", async () => {
  const aborter = new AbortController();
  const { client } = await setUp({}, [{ ...SECRET, hang: () => aborter.abort() }]);
  const call = client.chat.completions.create({ ...CHAT, stream: true }, { signal: aborter.signal });
  await assert.rejects(call, OpenAI.APIUserAbortError);
});

test("while post_model_call is skipped, a stream arrives before it ends", async () => {
  const model = await scriptedModel({ ...SECRET, hang() {} });
  const { control } = scripted({}, { unboundPoints: "skip" }, { targets: { pre_model_call: "$.model_request" } });
  const client = wrapOpenAIClient(control, new OpenAI(model.options));
  const reader = (await client.chat.completions.create({ ...CHAT, stream: true }).asResponse()).body.getReader();
  assert.match(Buffer.from((await reader.read()).value).toString(), /^data: /);
  await reader.cancel();
});

test("evaluate_only changes nothing", async () => {
  const { client } = await setUp({ pre_model_call: DENY, ...HIDE_CHAT }, [SECRET], { mode: "evaluate_only" });
  assert.equal(await client.chat.completions.stream(CHAT).finalContent(), "pin 1234");
});

test("Azure's client keeps its own URLs", async () => {
  const { url, control } = await setUp(HIDE_CHAT, [SECRET]);
  const azure = new AzureOpenAI({ baseURL: `${url}/openai`, apiKey: "test", apiVersion: "1" });
  const completion = await wrapOpenAIClient(control, azure).chat.completions.create(CHAT);
  assert.equal(completion.choices[0].message.content, "hidden");
});

const plainTool = (run) => ({ type: "function", function: { name: "send", parameters: SEND_SCHEMA, function: run } });
const TOOLS = {
  "a function of text": (send) => plainTool((text) => send(JSON.parse(text))),
  "a zod function": (send) =>
    zodFunction({ name: "send", parameters: z.object({ to: z.string(), body: z.string() }), function: send }),
};

for (const [kind, makeTool] of Object.entries(TOOLS)) {
  for (const stream of [false, true]) {
    test(`runTools judges each parallel call of ${kind} (stream: ${stream})`, async () => {
      const { client, requests, seen } = await setUp(SEND_POLICY, [THREE_SENDS, { text: "done" }]);
      const { send, assertGoverned } = outbox();
      const runner = client.chat.completions.runTools({ ...CHAT, stream, tools: [makeTool(send)] });
      assert.equal(await runner.finalContent(), "done");
      assertGoverned();
      const results = requests[1].messages.slice(2).map(({ content }) => content);
      assert.deepEqual(results, SEND_RESULTS);
      assert.equal(at(seen, "pre_model_call").length, 2);
    });
  }
}

test("a suspended tool call ends runTools", async () => {
  const approvalResolver = (_, result) => ApprovalResolution.suspend("ticket", result.actionIdentity);
  const { client, requests } = await setUp({ pre_tool_call: ESCALATE }, [THREE_SENDS], { approvalResolver });
  const error = await rejection(client.chat.completions.runTools({ ...CHAT, tools: [plainTool(mustNotRun)] }).done());
  assert.ok(error.cause instanceof AgentControlSuspendedError);
  assert.equal(requests.length, 1);
});

test("every method of the client is guarded, refused or known to be harmless", async () => {
  const { client, requests, seen } = await setUp({ pre_model_call: DENY }, []);
  const methods = [...methodsOf(client, (value) => value._client !== undefined)];
  const harmless = ["buildURL", "models.list", "models.retrieve", "withOptions"];
  const others = methods.filter(([path]) => !harmless.includes(path));
  assert.ok(others.length > 200);
  const guarded = await unrefused(others, CHAT);
  assert.deepEqual(guarded, [
    "beta.responses.create",
    ...["create", "parse", "runTools", "stream"].map((name) => `chat.completions.${name}`),
    ...["create", "parse", "stream"].map((name) => `responses.${name}`),
  ]);
  const replay = await rejection(client.responses.stream({ response_id: "resp1" }).done());
  assert.equal(replay.cause.result.verdict.reason, "runtime_error:adapter_unsupported");
  await assertBlocked(client.withOptions({ timeout: 9000 }).responses.create(ASK), "pre_model_call", "no");
  assert.equal(seen.length, guarded.length + 1);
  assert.deepEqual(requests, []);
});

test("the host can open a route", async () => {
  const { client } = await setUp({}, [{ status: 429 }], { unguardedMethods: ["embeddings.create"] });
  await assert.rejects(client.embeddings.create({ model: "m", input: "x" }), OpenAI.RateLimitError);
});
