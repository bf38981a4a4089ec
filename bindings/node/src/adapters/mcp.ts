// The clients and servers of `@modelcontextprotocol/sdk`.
import { defineMember } from "../convert.js";
import { unsupportedRoute } from "../errors.js";
import { runModel } from "../flows.js";
import type { Evaluator } from "../machine.js";
import { mergeOptions } from "../options.js";
import { guardObject, type Method } from "../proxy.js";
import { bindsAny, chosenMethods, type FrameworkOptions, type Guard, listOf, member, methodOf } from "./guard.js";
import { forCall, newGuard, openRoutes } from "./guard.js";
import { flowOptions, reporting } from "./kit/guard.js";
import { coerceArguments } from "./kit/tool-call.js";
import { guardToolMethod, type ReadCall, toolNameOf, type ToolRequest } from "./tools.js";

const HARMLESS = [
  ...["connect", "close", "ping", "setLoggingLevel", "sendRootsListChanged", "registerCapabilities"],
  ...["listTools", "list_tools", "listPrompts", "listResources", "listResourceTemplates"],
  ...["getServerCapabilities", "getServerVersion", "getInstructions"],
  ...["setRequestHandler", "removeRequestHandler", "setNotificationHandler", "removeNotificationHandler"],
];

const toolError = (text: string) => ({ content: [{ type: "text", text }], isError: true });

function refuseTask(params: unknown, options?: unknown): void {
  if ((member(params, "task") ?? member(options, "task")) === undefined) return;
  throw unsupportedRoute("a task's result is fetched later, where no policy would see it");
}

/** Reads `({name, arguments}, ...)`. `key` is the member that the callee takes its arguments from. */
function readParams(original: Method, [first, ...rest]: unknown[], key = "arguments"): ToolRequest {
  const params = { ...(first as object) };
  refuseTask(params, rest[1]);
  return {
    name: toolNameOf(params),
    args: member(params, key) ?? {},
    context: rest[1] ?? rest[0],
    execute: (args) => original({ ...params, [key]: args }, ...rest),
    report: toolError,
    mcp: true,
  };
}

/** An object that is not the SDK's client may also take `(name, arguments, ...)` or `({name, args}, ...)`. */
const readAnyForm: ReadCall = (original, given) => {
  const [name, args, ...rest] = given;
  if (typeof name === "string") {
    const execute = (judged: unknown) => original(name, judged, ...rest);
    return { name, args: args ?? {}, context: rest[0], execute, report: toolError, mcp: true };
  }
  const [key = "arguments", ...others] = Object.keys(name as object).filter(
    (each) => !["name", "_meta"].includes(each),
  );
  if (others.length > 0 || !["arguments", "args"].includes(key)) {
    throw unsupportedRoute("a policy would not see all of this call; give {name, arguments}", "pre_tool_call");
  }
  return readParams(original, given, key);
};

function readToolRequest(handler: Method, [request, extra]: unknown[]): ToolRequest {
  const execute = (params: unknown) => handler({ ...(request as object), params }, extra);
  const call = readParams(execute, [member(request, "params")]);
  return {
    ...call,
    id: String(member(request, "id")),
    context: { signal: member(extra, "signal") },
    runContext: extra,
  };
}

/** The input schemas of the tools that have been listed. */
class Listings {
  readonly #schemas = new Map<unknown, unknown>();

  coerce(name: string, args: unknown): unknown {
    const schema = this.#schemas.get(name);
    return schema === undefined ? args : coerceArguments(schema, args);
  }

  note(page: unknown): void {
    for (const tool of listOf(page, "tools")) this.#schemas.set(member(tool, "name"), member(tool, "inputSchema"));
  }

  /** A client rejects a result that a transform has taken out of its schema, so tools are listed without one. */
  route(guard: Guard, list: Method): Method {
    return async (...args) => {
      const page = await list(...args);
      this.note(page);
      if (!(await bindsAny(guard, "post_tool_call").catch(() => true))) return page;
      const tools = listOf(page, "tools").map((tool) => ({ ...(tool as { outputSchema?: unknown }) }));
      for (const tool of tools) delete tool.outputSchema;
      return { ...(page as object), tools };
    };
  }
}

/** Handlers are guarded as they are looked up, which covers tools that are registered later. */
function guardServer(guard: Guard, provider: object, server: object): void {
  const handlers = member(server, "_requestHandlers");
  if (!(handlers instanceof Map)) throw unsupportedRoute("this version of the MCP server cannot be guarded");
  const lookUp = handlers.get.bind(handlers) as (method: string) => Method | undefined;
  const listings = new Listings();
  const parse = async (name: string, args: unknown, extra: unknown) => {
    const [validate, tool] = [methodOf(provider, "validateToolInput"), member(provider, "_registeredTools", name)];
    // The server rejects a misfit in its own words.
    if (validate && tool)
      return (await Promise.resolve(validate.call(provider, tool, args, name)).catch(() => args)) ?? args;
    // A client need not list a tool before it calls it.
    listings.note(await lookUp("tools/list")?.({ method: "tools/list" }, extra));
    return listings.coerce(name, args);
  };
  const read: ReadCall = (handler, given) => {
    const call = readToolRequest(handler, given);
    return { ...call, parse: (args) => parse(call.name, args, given[1]) };
  };
  defineMember(handlers, "get", (method: string) => {
    if (method !== "tools/call" && method !== "tools/list") return lookUp(method);
    const handler = lookUp(method) ?? methodOf(server, "fallbackRequestHandler");
    if (method === "tools/list") return handler && listings.route(guard, handler);
    return handler && guardToolMethod(handler, server, read, reporting(guard));
  });

  const request = (member(server, "request") as Method).bind(server);
  defineMember(server, "request", async (message: { method: string; params?: unknown }, ...rest: unknown[]) => {
    if (message.method !== "sampling/createMessage") return request(message, ...rest);
    refuseTask(message.params, rest[1]);
    const sample = (params: unknown) => request({ ...message, params }, ...rest);
    const [forSampling] = forCall(guard, rest[1]);
    return (await runModel(forSampling.control, message.params, sample, flowOptions(forSampling))).value;
  });
}

/**
 * Guards `callTool` on a client, or on any object that has it, and refuses what else reads from the server.
 * An `McpServer` or `Server` is guarded in place and returned.
 */
export function wrapMcpToolProvider<T extends object>(
  control: Evaluator,
  provider: T,
  options: FrameworkOptions = {},
): T {
  const guard = newGuard(control, options);
  const server = [provider, member(provider, "server")].find((each) => methodOf(each, "createMessage"));
  if (server) {
    guardServer(guard, provider, server);
    return provider;
  }
  const isSdkClient = methodOf(provider, "getServerCapabilities") !== undefined;
  const listings = new Listings();
  const readCall: ReadCall = (original, given) => {
    const call = readParams(original, given);
    return { ...call, parse: (args) => listings.coerce(call.name, args) };
  };
  const read = isSdkClient ? readCall : readAnyForm;
  const routes = openRoutes(guard, HARMLESS);
  if (isSdkClient) routes.set("listTools", (list) => listings.route(guard, list));
  for (const name of chosenMethods(provider, options, ["callTool", "call_tool"])) {
    routes.set(name, (original) => {
      const guarded = guardToolMethod(original, provider, read, guard);
      return async (...args) => await guarded(...args);
    });
  }
  return guardObject(provider, routes);
}

export function createMcpToolProviderAdapter(control: Evaluator, defaults: FrameworkOptions = {}) {
  return {
    wrapProvider: <T extends object>(provider: T, options?: FrameworkOptions) =>
      wrapMcpToolProvider(control, provider, mergeOptions(defaults, options)),
  };
}
