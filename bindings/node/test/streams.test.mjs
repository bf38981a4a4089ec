import assert from "node:assert/strict";
import { test } from "node:test";
import {
  assembleSseStream,
  runModelEvents,
  runModelStream,
  StreamingUnsupportedError,
  synthesizeSseStream,
} from "libacs";
import { assertBlocked, mustNotRun, rejection, scripted, transform } from "./support.mjs";

const UNSUPPORTED = "runtime_error:streaming_unsupported";
const chunk = (delta, finish = null) => ({
  id: "c",
  object: "chat.completion.chunk",
  choices: [{ index: 0, delta, finish_reason: finish }],
});
const usage = { id: "c", object: "chat.completion.chunk", choices: [], usage: { total_tokens: 3 } };
const chat = (texts) => [...texts.map((content) => chunk({ content })), chunk({}, "stop"), usage];
const sse = (events) => `${events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join("")}data: [DONE]\n\n`;
const textOf = (response) => response.choices[0].message.content;
const redacting = (path) => scripted({ post_model_call: transform(path, "[hidden]") });

test("an allowed stream comes back as it was, however it was cut", async () => {
  const text = sse(chat(["hé", "😀"]));
  const bytes = Buffer.from(text);
  function* reusedBuffer() {
    const one = new Uint8Array(1);
    for (one[0] of bytes) yield one;
  }
  for (const source of [text, bytes, text.split(""), reusedBuffer(), new Response(text).body]) {
    const { control, seen } = scripted();
    const result = await runModelStream(control, { stream: true }, () => source);
    assert.deepEqual([result.bytes, result.originalBytes], [bytes, bytes]);
    assert.equal(textOf(seen[1].snapshot.model_response), "hé😀");
  }
});

test("a secret split across chunks is redacted, and usage is kept", async () => {
  const { control, seen } = redacting(".choices[0].message.content");
  const events = chat(["sec", "ret"]);
  const fromBytes = await runModelStream(control, {}, () => sse(events));
  const fromEvents = await runModelEvents(control, {}, () => events);
  assert.equal(textOf(seen[1].snapshot.model_response), "secret");
  for (const released of [Buffer.from(fromBytes.bytes).toString(), sse(fromEvents.events)]) {
    const response = assembleSseStream(released);
    assert.deepEqual([textOf(response), response.usage], ["[hidden]", usage.usage]);
    assert.doesNotMatch(released, /"sec|ret"/);
  }
});

test("an Anthropic stream is judged as a message", async () => {
  const message = {
    id: "m",
    type: "message",
    role: "assistant",
    content: [],
    usage: { input_tokens: 1, output_tokens: 1 },
  };
  async function* stream() {
    yield { type: "message_start", message };
    message.content.push("a client library's later change");
    yield { type: "content_block_start", index: 0, content_block: { type: "text", text: "" } };
    yield { type: "content_block_delta", index: 0, delta: { type: "text_delta", text: "secret" } };
    yield { type: "content_block_stop", index: 0 };
    yield { type: "message_delta", delta: { stop_reason: "end_turn" }, usage: { output_tokens: 2 } };
    yield { type: "message_stop" };
    message.content.length = 0;
  }
  const options = { format: "anthropic_messages" };
  const redacted = await runModelEvents(redacting(".content[0].text").control, {}, stream, options);
  assert.equal(redacted.assembledResponse.content[0].text, "secret");
  assert.deepEqual(JSON.stringify(redacted.events).match(/secret|\[hidden]/g), ["[hidden]"]);
  assert.notEqual((await runModelEvents(scripted().control, {}, stream, options)).events[0].message, message);
});

test("100,000 chunks pass", async () => {
  const result = await runModelEvents(scripted().control, {}, () => chat(Array(100_000).fill("x")));
  assert.deepEqual([textOf(result.value).length, result.events.length], [100_000, 100_002]);
});

test("the provider's error stays its own", async () => {
  const limited = Object.assign(new Error("429"), { status: 429 });
  async function* failing() {
    yield "data: ";
    throw limited;
  }
  for (const execute of [() => Promise.reject(limited), failing]) {
    assert.equal(await rejection(runModelStream(scripted().control, {}, execute)), limited);
  }
});

test("a stream that cannot be assembled blocks, except where nothing is enforced", async () => {
  const { control } = scripted();
  const cut = () => sse(chat(["x"])).slice(0, 30);
  await assertBlocked(
    runModelStream(control, {}, () => chat(["x"])),
    "post_model_call",
    UNSUPPORTED,
  );
  await assertBlocked(
    runModelEvents(control, {}, () => [{ n: NaN }]),
    "post_model_call",
    UNSUPPORTED,
  );
  const observed = await runModelStream(control, {}, cut, { mode: "evaluate_only" });
  assert.deepEqual([observed.bytes.toString(), observed.postModelCallResult.verdict.reason], [cut(), UNSUPPORTED]);
});

test("an endless stream is stopped at a limit", async () => {
  function* endless(item) {
    for (;;) yield item;
  }
  const { control } = scripted({}, { maxStreamBytes: 10_000 });
  const event = chunk({ content: "x" });
  for (const run of [
    () => runModelStream(control, {}, () => endless(`data: ${JSON.stringify(event)}\n\n`)),
    () => runModelEvents(control, {}, () => endless(event)),
    () => runModelEvents(control, {}, () => endless(event), { maxStreamEvents: 3 }),
  ]) {
    await assertBlocked(run(), "post_model_call", "runtime_error:resource_limit_exceeded");
  }
});

test("a stream that was cut at a limit is never released, even if it ends well there", async () => {
  const whole = chat(["x"]);
  const maxStreamBytes = whole.reduce((size, event) => size + JSON.stringify(event).length, -1);
  const run = runModelEvents(scripted().control, {}, () => [...whole, usage], { maxStreamBytes });
  await assertBlocked(run, "post_model_call", "runtime_error:resource_limit_exceeded");
});

test("a stream's result has the policy input that was judged", async () => {
  const { control, seen } = redacting(".choices[0].message.content");
  const { postModelCallResult } = await runModelStream(control, {}, () => sse(chat(["a"])));
  assert.deepEqual(postModelCallResult.policyInput, seen[1]);
});

test("the direct calls round-trip, and throw on what they cannot handle", () => {
  const response = assembleSseStream(sse(chat(["a", "b"])));
  assert.deepEqual(assembleSseStream(synthesizeSseStream(response, response)), response);
  assert.throws(() => assembleSseStream("data: {"), StreamingUnsupportedError);
  assert.throws(() => assembleSseStream(sse(chat(["a"])), { maxStreamBytes: 10 }), /max_stream_bytes/);
  assert.throws(() => synthesizeSseStream("text"), StreamingUnsupportedError);
});

test("an ArrayBuffer is a stream, and what is not one blocks", async () => {
  const { control } = scripted();
  const { buffer } = new TextEncoder().encode(sse(chat(["a"])));
  for (const source of [buffer, [buffer]])
    assert.equal(textOf((await runModelStream(control, {}, () => source)).value), "a");
  for (const run of [runModelStream, runModelEvents]) {
    for (const source of [null, {}, new Response("")])
      await assertBlocked(
        run(control, {}, () => source),
        "post_model_call",
        UNSUPPORTED,
      );
  }
});

test("a chunk of more than 2 GB is refused without being copied", async () => {
  // Its pages are never touched, so it takes no memory.
  const huge = new Uint8Array(2 ** 31 + 1);
  const { maxRSS } = process.resourceUsage();
  const limits = { maxStreamBytes: 1000 };
  await assertBlocked(
    runModelStream(scripted().control, {}, () => huge, limits),
    "post_model_call",
    "runtime_error:resource_limit_exceeded",
  );
  assert.throws(() => assembleSseStream(huge, limits), /max_stream_bytes/);
  await assertBlocked(scripted().control.run(huge, mustNotRun), "input", "runtime_error:resource_limit_exceeded");
  assert.ok(process.resourceUsage().maxRSS - maxRSS < 1024 * 1024);
});
