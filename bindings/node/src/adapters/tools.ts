// Guards tool calls: those of a wrapped tool, and those that a framework makes inside a guarded run.
import { stillEquals, toJson } from "../convert.js";
import type { Execute } from "../flows.js";
import { encode } from "../json.js";
import { guardObject, type Method } from "../proxy.js";
import { chosenMethods, forCall, type Guard, member, openRoutes } from "./guard.js";
import { enforces, unusableTransform } from "./kit/guard.js";
import { currentScope, guardsFor } from "./kit/scope.js";
import { ToolCall } from "./kit/tool-call.js";

export interface ToolRequest {
  name: string;
  id?: unknown;
  args: unknown;
  /** Gives the arguments as the tool will make them, if it has yet to. What it throws is for the model. */
  parse?: (args: unknown) => unknown;
  /** The framework's options argument, which may hold per-call options. */
  context?: unknown;
  /** For the options `session` and `snapshot` of a wrapped tool. The default is `context`. */
  runContext?: unknown;
  /** Set if the result must stay a result of the Model Context Protocol. */
  mcp?: boolean;
  execute: Execute<unknown, unknown>;
  /** Turns a block into the framework's form of a tool error. Without it, a block is thrown. */
  report?: (text: string) => unknown;
}

/** Describes one call of a framework's tool method. `original` is bound to its tool. */
export type ReadCall = (original: Method, args: unknown[]) => ToolRequest;

const guardedMethods = new WeakMap<Method, { original: Method; own: readonly Guard[] }>();

/** Returns a method that answers to `own` and to the runs around each call. With neither, it changes nothing. */
export function guardToolMethod(method: Method, owner: unknown, read: ReadCall, guard?: Guard): Method {
  const { original, own: earlier } = guardedMethods.get(method) ?? { original: method.bind(owner), own: [] };
  const own = guard ? [guard, ...earlier] : earlier;
  const guarded: Method = (...args) =>
    own.length === 0 && !insideGuardedRun() ? original(...args) : callTool(own, () => read(original, args));
  guardedMethods.set(guarded, { original, own });
  return guarded;
}

async function callTool(own: readonly Guard[], read: () => ToolRequest): Promise<unknown> {
  const request = read();
  const { name, context, report } = request;
  const forThisCall = (guard: Guard) => forCall(guard, context, request.runContext)[0];
  const guards = guardsFor("tool", own.map(forThisCall), forThisCall);
  const id = typeof request.id === "string" && request.id !== "" ? request.id : undefined;
  const call = new ToolCall(guards, name, id, { ...request, needsId: true, isReportable: report !== undefined });
  const parse = guards.some(enforces) ? request.parse : undefined;
  let shown = request.args;
  try {
    if (parse) shown = await parse(shown);
  } catch (misfit) {
    if (report === undefined) throw misfit;
    return report((misfit as Error).message);
  }
  // The tool parses its arguments again. Spelt out, a default that is made anew each time keeps its judged value.
  const spell = async (judged: unknown) => {
    const spelt = toJson(judged);
    if (stillEquals(await parse?.(spelt), spelt)) return spelt;
    if (judged === shown) return request.args;
    throw unusableTransform("pre_tool_call", "the tool's schema changes the transformed arguments");
  };
  try {
    return await call.run(shown, parse ? async (judged) => request.execute(await spell(judged)) : request.execute);
  } catch (error) {
    const text = call.report(error);
    return report?.(text);
  }
}

/** For a tool that takes its arguments as JSON text. Text that is not JSON is judged as it is. */
export function withParsedArguments(call: ToolRequest): ToolRequest {
  const text = call.args;
  if (typeof text !== "string") return call;
  let parsed: unknown;
  try {
    parsed = JSON.parse(text === "" ? "{}" : text);
  } catch {
    return call;
  }
  return { ...call, args: parsed, execute: (args) => call.execute(args === parsed ? text : encode(args)) };
}

export function insideGuardedRun(): boolean {
  return currentScope().guards.tool.length > 0;
}

/** Whether a run around this call would refuse a tool of this name that cannot be guarded. */
export function mustGuard(name: string, guards = currentScope().guards.tool): boolean {
  return guards.some((guard) => enforces(guard) && !guard.options.unguardedTools?.includes(name));
}

export function toolNameOf(tool: unknown, guard?: Guard): string {
  const name = guard?.options.toolName ?? member(tool, "name");
  if (typeof name !== "string" || name === "") throw new TypeError("the tool has no name; give the option toolName");
  return name;
}

/** Guards a function, or an object of no framework's class. Its other methods are refused. */
export function guardPlainTool<T extends object>(guard: Guard, tool: T): T {
  const name = toolNameOf(tool, guard);
  const read: ReadCall = (original, [args, ...rest]) => ({
    name,
    args,
    context: rest[0],
    execute: (judged) => original(judged, ...rest),
    report: (text) => text,
  });
  if (typeof tool === "function") {
    const guarded: object = guardToolMethod(tool, undefined, read, guard);
    return Object.defineProperty(guarded as T, "name", { value: name });
  }
  const routes = openRoutes(guard, []);
  for (const path of chosenMethods(tool, guard.options, ["execute", "call", "invoke", "handler"])) {
    routes.set(path, (original) => guardToolMethod(original, tool, read, guard));
  }
  return guardObject(tool, routes);
}
