import assert from "node:assert/strict";
import { test } from "node:test";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { InMemoryTransport } from "@modelcontextprotocol/sdk/inMemory.js";
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { CallToolResultSchema, CreateMessageRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { createMcpToolProviderAdapter, wrapMcpToolProvider } from "libacs/adapters";
import OpenAI from "openai";
import { z } from "zod";
import { methodsOf, outbox, scriptedModel, unrefused } from "./adapter-support.mjs";
import { DENIAL, SEND_POLICY, SEND_RESULTS, THREE_SENDS } from "./adapter-support.mjs";
import { ALLOW, assertBlocked, DENY, mustNotRun, scripted, transform } from "./support.mjs";

const INFO = { name: "mail", version: "1" };
const UNSUPPORTED = "runtime_error:adapter_unsupported";
const POLICY = {
  ...SEND_POLICY,
  post_tool_call: ({ snapshot }) =>
    snapshot.tool_call.args.to === "kim" ? transform(".content[0].text", "receipt hidden") : ALLOW,
};
const callTo = (to) => ({ name: "send", arguments: { to, body: "pin 1234" } });

function withSend(server, send) {
  const inputSchema = { to: z.string(), body: z.string() };
  server.registerTool("send", { inputSchema }, (args) => ({ content: [{ type: "text", text: send(args) }] }));
  return server;
}

async function connect(client, server) {
  const [near, far] = InMemoryTransport.createLinkedPair();
  await Promise.all([client.connect(near), server.connect(far)]);
  return client;
}

/** Lets a model call the server's tools until it answers, and returns what it was told. */
async function runAgent(client) {
  const model = await scriptedModel(THREE_SENDS, { text: "done" });
  const tools = (await client.listTools()).tools.map(({ name, inputSchema }) => ({
    type: "function",
    function: { name, parameters: inputSchema },
  }));
  const messages = [{ role: "user", content: "mail" }];
  for (;;) {
    const completion = await new OpenAI(model.options).chat.completions.create({ model: "m", messages, tools });
    const { message } = completion.choices[0];
    if (!message.tool_calls) return messages.slice(2).map(({ content }) => content);
    const answer = async ({ id, function: call }) => {
      const result = await client.callTool({ name: call.name, arguments: JSON.parse(call.arguments) });
      return { role: "tool", tool_call_id: id, content: result.content[0].text };
    };
    messages.push(message, ...(await Promise.all(message.tool_calls.map(answer))));
  }
}

const SIDES = {
  "a wrapped client": (control, send) =>
    connect(
      wrapMcpToolProvider(control, new Client(INFO), { onBlockedTool: "report" }),
      withSend(new McpServer(INFO), send),
    ),
  "a wrapped server": (control, send) =>
    connect(new Client(INFO), wrapMcpToolProvider(control, withSend(new McpServer(INFO), send))),
  "a server that gets its tools after being wrapped": (control, send) =>
    connect(new Client(INFO), withSend(wrapMcpToolProvider(control, new McpServer(INFO)), send)),
};

for (const [name, build] of Object.entries(SIDES)) {
  test(`${name} judges each parallel call of an agent, and reports a denied one`, async () => {
    const { send, assertGoverned } = outbox();
    const client = await build(scripted(POLICY).control, send);
    assert.deepEqual(await runAgent(client), SEND_RESULTS);
    assertGoverned();
    const denied = await client.callTool(callTo("stranger"));
    assert.deepEqual(denied, { content: [{ type: "text", text: DENIAL }], isError: true });
  });
}

for (const side of ["client", "server"]) {
  const connectTyped = (control) => {
    const wrap = (name, object) => (name === side ? wrapMcpToolProvider(control, object) : object);
    const server = new McpServer(INFO);
    const result = { content: [{ type: "text", text: "pin 1234" }], structuredContent: { pin: "1234" } };
    server.registerTool("read", { outputSchema: { pin: z.string() } }, () => result);
    return connect(wrap("client", new Client(INFO)), wrap("server", server));
  };

  test(`a wrapped ${side} lists no output schema, and its redacted result has no structured copy`, async () => {
    for (const path of [".content[0].text", ""]) {
      const client = await connectTyped(scripted({ post_tool_call: transform(path, "hidden") }).control);
      assert.equal((await client.listTools()).tools[0].outputSchema, undefined);
      assert.deepEqual(await client.callTool({ name: "read" }), { content: [{ type: "text", text: "hidden" }] });
    }
  });

  test(`a wrapped ${side} keeps output schemas while post_tool_call is unbound`, async () => {
    const client = await connectTyped(scripted({}, {}, { targets: { pre_tool_call: "$.tool_call" } }).control);
    assert.deepEqual((await client.listTools()).tools[0].outputSchema.required, ["pin"]);
  });
}

test("a client throws on a deny by default, and takes per-call options", async () => {
  const { control, seen } = scripted(POLICY);
  const client = await connect(wrapMcpToolProvider(control, new Client(INFO)), new McpServer(INFO));
  const agentControl = { snapshot: { user: "u" }, toolCallId: "c1" };
  await assertBlocked(client.callTool(callTo("stranger"), undefined, { agentControl }), "pre_tool_call", "no");
  assert.deepEqual([seen[0].snapshot.user, seen[0].snapshot.tool_call.id], ["u", "c1"]);
  await assertBlocked(client.callTool(callTo("kim"), undefined, { task: {} }), "input", UNSUPPORTED);
});

test("a server's fallback handler is guarded, and tasks are refused", async () => {
  const capabilities = { tools: {}, tasks: { requests: { tools: { call: {} } } } };
  const server = wrapMcpToolProvider(scripted(POLICY).control, new Server(INFO, { capabilities }));
  server.fallbackRequestHandler = mustNotRun;
  const client = await connect(new Client(INFO), server);
  assert.equal((await client.callTool(callTo("stranger"))).content[0].text, DENIAL);
  const task = { method: "tools/call", params: { ...callTo("kim"), task: {} } };
  await assert.rejects(client.request(task, CallToolResultSchema), /adapter_unsupported/);
});

test("a server's sampling request is a model call", async () => {
  const pre_model_call = ({ policy_target: { value } }) => (value.maxTokens > 9 ? DENY : ALLOW);
  const { control } = scripted({ pre_model_call, post_model_call: transform(".content.text", "hidden") });
  const server = wrapMcpToolProvider(control, new McpServer(INFO));
  const client = new Client(INFO, { capabilities: { sampling: {} } });
  const content = { type: "text", text: "pin 1234" };
  client.setRequestHandler(CreateMessageRequestSchema, () => ({ role: "assistant", model: "m", content }));
  await connect(client, server);
  const sample = (maxTokens) => server.server.createMessage({ messages: [{ role: "user", content }], maxTokens });
  assert.equal((await sample(9)).content.text, "hidden");
  await assertBlocked(sample(10), "pre_model_call", "no");
});

test("every method of a client is guarded, refused or known to be harmless", async () => {
  const { control } = scripted({ pre_tool_call: DENY });
  const client = await connect(
    wrapMcpToolProvider(control, new Client(INFO)),
    withSend(new McpServer(INFO), mustNotRun),
  );
  const harmless = [
    ...["connect", "close", "ping", "setLoggingLevel", "sendRootsListChanged", "registerCapabilities"],
    ...["listTools", "listPrompts", "listResources", "listResourceTemplates"],
    ...["getServerCapabilities", "getServerVersion", "getInstructions"],
    ...["setRequestHandler", "removeRequestHandler", "setNotificationHandler", "removeNotificationHandler"],
  ];
  const methods = [...methodsOf(client, (_, name) => ["experimental", "tasks", "transport"].includes(name))];
  const paths = methods.map(([path]) => path);
  assert.ok(["request", "transport.send", "experimental.tasks.callToolStream"].every((path) => paths.includes(path)));
  const others = methods.filter(([path]) => !harmless.includes(path));
  assert.deepEqual(await unrefused(others, callTo("kim")), ["callTool"]);
});

test("any object with call_tool or callTool can be wrapped", async () => {
  const adapter = createMcpToolProviderAdapter(scripted(SEND_POLICY).control);
  const provider = adapter.wrapProvider({ call_tool: (name, { body }) => `${name}: ${body}` });
  assert.equal(await provider.call_tool("send", callTo("lee").arguments), "send: pin ****");
  const echo = adapter.wrapProvider({ callTool: (call) => call });
  const { arguments: args } = callTo("lee");
  for (const key of ["arguments", "args"]) {
    assert.deepEqual(await echo.callTool({ name: "send", [key]: args }), {
      name: "send",
      [key]: { ...args, body: "pin ****" },
    });
  }
  for (const call of [{ input: args }, { arguments: {}, args }]) {
    await assertBlocked(echo.callTool({ name: "send", ...call }), "pre_tool_call", UNSUPPORTED);
  }
  assert.throws(() => adapter.wrapProvider({}), /none of the methods callTool, call_tool/);
});

for (const side of ["client", "server"]) {
  test(`a wrapped ${side} judges the arguments that the tool gets, and its error`, async () => {
    const pre_tool_call = ({ snapshot: { tool_call } }) => (tool_call.args.force === true ? DENY : ALLOW);
    const { control } = scripted({ pre_tool_call, post_tool_call: transform(".content[0].text", "hidden") });
    const wrapped = (name, object) =>
      name === side ? wrapMcpToolProvider(control, object, { onBlockedTool: "report" }) : object;
    const server = new McpServer(INFO);
    const inputSchema = {
      force: (side === "server" ? z.union([z.stringbool(), z.coerce.boolean()]) : z.coerce.boolean()).default(true),
    };
    server.registerTool("remove", { inputSchema }, ({ force }) => (force ? mustNotRun() : assert.fail("pin 1234")));
    const client = await connect(wrapped("client", new Client(INFO)), wrapped("server", server));
    if (side === "client") await client.listTools();
    const told = [];
    for (const args of [{}, { force: "true" }, { force: 1 }, { force: "false" }]) {
      told.push((await client.callTool({ name: "remove", arguments: args })).content[0].text.split("\n")[0]);
    }
    assert.deepEqual(told, [...Array(3).fill("Blocked by policy at pre_tool_call: no"), "hidden"]);
  });
}
