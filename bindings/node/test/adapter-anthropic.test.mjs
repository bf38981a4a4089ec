import assert from "node:assert/strict";
import { test } from "node:test";
import Anthropic from "@anthropic-ai/sdk";
import { betaTool } from "@anthropic-ai/sdk/helpers/beta/json-schema";
import { Stream } from "@anthropic-ai/sdk/streaming";
import { AgentControlSuspendedError, ApprovalResolution } from "libacs";
import { createAnthropicAdapter, wrapAnthropicClient, wrapAnthropicTool } from "libacs/adapters";
import { at, collect, methodsOf, outbox, pointsOf, scriptedModel, unrefused } from "./adapter-support.mjs";
import { DENIAL, SEND_POLICY, SEND_SCHEMA, THREE_SENDS } from "./adapter-support.mjs";
import { assertBlocked, DENY, ESCALATE, mustNotRun, rejection, scripted, transform } from "./support.mjs";

const ASK = { model: "m", max_tokens: 9, messages: [{ role: "user", content: "hello" }] };
const SECRET = { text: "pin 1234" };
const HIDE = transform(".content[0].text", "hidden");
const sendTool = (run) => betaTool({ name: "send", description: "Sends.", inputSchema: SEND_SCHEMA, run });

async function setUp(verdicts, turns, options) {
  const model = await scriptedModel(...turns);
  const { control, seen } = scripted(verdicts);
  return { ...model, control, seen, client: wrapAnthropicClient(control, new Anthropic(model.options), options) };
}

test("a call is a turn, streamed or not, unless the flow is model", async () => {
  for (const stream of [false, true]) {
    const { client, seen } = await setUp({}, [SECRET]);
    await client.messages.create({ ...ASK, stream });
    assert.deepEqual(
      seen.map(({ intervention_point, snapshot }) => [intervention_point, Object.keys(snapshot).sort().join()]),
      [
        ["input", "input"],
        ["pre_model_call", "input,model_request"],
        ["post_model_call", "input,model_request,model_response"],
        ["output", "input,model_request,model_response,output"],
      ],
    );
  }
  const { client, seen } = await setUp({}, [SECRET], { flow: "model" });
  await client.messages.create(ASK);
  assert.deepEqual(pointsOf(seen), ["pre_model_call", "post_model_call"]);
});

for (const point of ["post_model_call", "output"]) {
  test(`a transform at ${point} reaches every form of answer`, async () => {
    const { client } = await setUp({ [point]: HIDE }, Array(6).fill(SECRET));
    for (const messages of [client.messages, client.beta.messages]) {
      assert.equal((await messages.create(ASK)).content[0].text, "hidden");
      assert.equal(await messages.stream(ASK).finalText(), "hidden");
      const stream = await messages.create({ ...ASK, stream: true });
      assert.ok(stream instanceof Stream);
      const events = await collect(stream);
      assert.equal(events.map((event) => event.delta?.text ?? "").join(""), "hidden");
      assert.doesNotMatch(JSON.stringify(events), /1234/);
    }
  });
}

test("a denied stream fires no listener", async () => {
  const { client } = await setUp({ output: DENY }, [SECRET]);
  const error = await rejection(client.messages.stream(ASK).on("streamEvent", mustNotRun).done());
  await assertBlocked(Promise.reject(error.cause), "output", "no");
});

test("the provider's errors stay its own", async () => {
  const failure = { sse: 'event: error\ndata: {"type":"error","error":{"type":"overloaded_error"}}\n\n' };
  const { client } = await setUp({}, [{ status: 429 }, { status: 429 }, failure]);
  await assert.rejects(client.messages.create(ASK), Anthropic.RateLimitError);
  await assert.rejects(client.messages.stream(ASK).done(), Anthropic.RateLimitError);
  await assert.rejects(client.messages.stream(ASK).done(), Anthropic.APIError);
});

for (const stream of [false, true]) {
  test(`toolRunner judges each parallel call, and reports a denied one (stream: ${stream})`, async () => {
    const { client, requests, seen } = await setUp(SEND_POLICY, [THREE_SENDS, { text: "done" }]);
    const { send, assertGoverned } = outbox();
    const message = await client.beta.messages.toolRunner({ ...ASK, stream, tools: [sendTool(send)] });
    assert.equal(message.content[0].text, "done");
    assertGoverned();
    assert.deepEqual(
      requests[1].messages.at(-1).content.map(({ content, is_error }) => [content, is_error]),
      [
        ["receipt hidden", undefined],
        [`Error: ${DENIAL}`, true],
        ["sent to lee", undefined],
      ],
    );
    const ids = at(seen, "pre_tool_call").map(({ snapshot }) => snapshot.tool_call.id);
    assert.deepEqual(ids.sort(), ["to_kim", "to_lee", "to_stranger"]);
  });
}

const LATER = {
  addTools: (runner, tool) => runner.addTools(tool),
  setMessagesParams(runner, tool) {
    runner.setMessagesParams((params) => ({ ...params, tools: [tool] }));
    runner.setMessagesParams(runner.params);
  },
};

for (const [name, add] of Object.entries(LATER)) {
  test(`a tool from ${name} is judged, and once although it was wrapped too`, async () => {
    for (const wrapped of [false, true]) {
      const { client, control, seen } = await setUp(SEND_POLICY, [THREE_SENDS, { text: "done" }]);
      const { send, assertGoverned } = outbox();
      const runner = client.beta.messages.toolRunner({ ...ASK, tools: [] });
      add(runner, wrapped ? wrapAnthropicTool(control, sendTool(send)) : sendTool(send));
      await runner;
      assertGoverned();
      assert.equal(at(seen, "pre_tool_call").length, 3);
    }
  });
}

test("a suspended tool call ends the runner, which would otherwise swallow it", async () => {
  const approvalResolver = (_, result) => ApprovalResolution.suspend("ticket", result.actionIdentity);
  const { client, requests } = await setUp({ pre_tool_call: ESCALATE }, [THREE_SENDS, SECRET], { approvalResolver });
  const error = await rejection(client.beta.messages.toolRunner({ ...ASK, tools: [sendTool(mustNotRun)] }));
  assert.ok(error instanceof AgentControlSuspendedError, error);
  assert.equal(requests.length, 1);
});

test("a toolset is refused", async () => {
  const { client } = await setUp({}, []);
  const start = async () => client.beta.messages.toolRunner({ ...ASK, tools: [{ type: "browser", run: mustNotRun }] });
  await assertBlocked(start(), "pre_tool_call", "runtime_error:adapter_unsupported");
});

test("every method of the client is guarded, refused or known to be harmless", async () => {
  const { client, requests, seen } = await setUp({ input: DENY }, []);
  const harmless = ["buildURL", "models.list", "models.retrieve", "withOptions"];
  const methods = [...methodsOf(client, (value) => value._client !== undefined)];
  const others = methods.filter(([path]) => !harmless.includes(path));
  assert.ok(others.length > 50);
  const guarded = await unrefused(others, ASK);
  assert.deepEqual(guarded, [
    ...["create", "parse", "stream", "toolRunner"].map((name) => `beta.messages.${name}`),
    ...["create", "parse", "stream"].map((name) => `messages.${name}`),
  ]);
  assert.equal(seen.length, guarded.length);
  assert.deepEqual(requests, []);
});

test("stand-ins for a client and its tools work too", async () => {
  const { control, seen } = scripted({ output: HIDE, ...SEND_POLICY });
  const adapter = createAnthropicAdapter(control);
  const client = { messages: { create: async () => ({ content: [SECRET] }) } };
  assert.deepEqual(await adapter.run(client, ASK), { content: [{ text: "hidden" }] });

  const { send } = outbox();
  assert.equal(await adapter.wrapTool(send)({ to: "kim" }), "receipt hidden");
  assert.match(seen.at(-1).snapshot.tool_call.id, /^acs-send-\d+$/);
  const tool = adapter.wrapTool({ name: "send", execute: mustNotRun, stream: mustNotRun });
  await assertBlocked(tool.execute({ to: "stranger" }), "pre_tool_call", "no");
  assert.deepEqual(await unrefused(methodsOf(tool), { to: "stranger" }), ["execute"]);
});
