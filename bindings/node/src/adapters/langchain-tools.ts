// LangChain's tools, wrapped one by one or found inside a runnable.
import { AsyncLocalStorage } from "node:async_hooks";
import { types } from "node:util";
import { defineMember } from "../convert.js";
import { unsupportedRoute } from "../errors.js";
import type { Evaluator } from "../machine.js";
import type { Method } from "../proxy.js";
import { copyWith, type FrameworkOptions, member, methodOf, newGuard } from "./guard.js";
import { withClasses } from "./langchain-values.js";
import { enlist, guardPlainTool, guardToolMethod, mustGuard, type ReadCall, toolNameOf } from "./tools.js";

/** One `call` of a guarded tool. LangChain announces it to callbacks, and then runs the tool's `_call`. */
interface Attempt {
  started: boolean;
  blocked: boolean;
}

const attempts = new AsyncLocalStorage<Attempt | undefined>();
const enlisted = new WeakSet<object>();
const searched = new WeakSet<object>();

function isStructuredTool(value: unknown): boolean {
  return member(value, "lc_runnable") === true && "schema" in Object(value) && methodOf(value, "_call") !== undefined;
}

/** Judging `_call` shows the policy validated arguments, and shows callbacks and streams only the judged result. */
function readBody(tool: object): ReadCall {
  const hasArtifact = member(tool, "responseFormat") === "content_and_artifact";
  return (original, [args, runManager, config]) => {
    const id = member(config, "toolCall", "id");
    const attempt = attempts.getStore();
    if (attempt) attempt.started = true;
    let output: unknown;
    const report = (text: string) => {
      if (attempt) attempt.blocked = true;
      return hasArtifact ? [text, undefined] : text;
    };
    return {
      name: toolNameOf(tool),
      id,
      args,
      context: config,
      execute: async (judged) => (output = await original(judged, runManager, config)),
      deliver: (judged) => withClasses("post_tool_call", judged, output),
      // Without a call from a model, nobody is there to be told.
      report: id ? report : undefined,
    };
  };
}

/** For what `runnable.asTool()` makes, which has no `_call`. */
function readInvoke(tool: object): ReadCall {
  return (original, [input, config]) => {
    const isCall = member(input, "type") === "tool_call";
    let output: unknown;
    return {
      name: toolNameOf(tool),
      id: isCall ? member(input, "id") : undefined,
      args: isCall ? member(input, "args") : input,
      context: config,
      execute: async (args) => (output = await original(isCall ? { ...(input as object), args } : args, config)),
      deliver: (judged) => withClasses("post_tool_call", judged, output),
      report: isCall ? String : undefined,
    };
  };
}

function trackAttempts(tool: object): void {
  const call = methodOf(Object.getPrototypeOf(tool), "call");
  const value = async (...args: unknown[]) => {
    const attempt = { started: false, blocked: false };
    const output = await attempts.run(attempt, () => call?.apply(tool, args));
    if (attempt.blocked) defineMember(output as object, "status", "error");
    return output;
  };
  Object.defineProperty(tool, "call", { value, writable: true, configurable: true });
  enlisted.add(tool);
}

/** Enlists the tools that a graph, agent or chain holds in its members. */
function enlistToolsIn(runnable: object): void {
  const found = new Set<unknown>([runnable]);
  for (const value of found as Set<object>) {
    if (enlisted.has(value)) continue;
    if (isStructuredTool(value)) {
      enlist(value, "_call", readBody(value));
      trackAttempts(value);
    } else if (member(value, "lc_runnable") === true && "schema" in value && "bound" in value) {
      enlist(value, "invoke", readInvoke(value));
    }
    for (const child of childrenOf(value)) {
      if (typeof child === "object" && child !== null && !types.isProxy(child)) found.add(child);
    }
  }
}

/** These can be large, and hold no tools. */
const DATA_MEMBERS = new Set(["checkpointer", "store", "cache", "vectorStore", "client", "schema", "lc_kwargs"]);

function childrenOf(value: object): unknown[] {
  if (ArrayBuffer.isView(value)) return [];
  if (types.isMap(value) || types.isSet(value)) return [...value.values()];
  const own = Object.entries(Object.getOwnPropertyDescriptors(value));
  const children = own.filter(([name]) => !DATA_MEMBERS.has(name)).map(([, { value: child }]): unknown => child);
  // An agent keeps its graph in a private member.
  return methodOf(value, "invoke") ? [...children, member(value, "graph")] : children;
}

/** A callback that stops a tool which `enlistToolsIn` could not find, such as one that a closure holds. */
const refuseHiddenTools = {
  name: "libacs",
  raiseError: true,
  awaitHandlers: true,
  handleToolStart(...args: unknown[]): void {
    if (attempts.getStore()?.started === false) return;
    const runName = args[6];
    const name = typeof runName === "string" ? runName : "a tool";
    if (mustGuard(name)) {
      throw unsupportedRoute(`${name} is out of the adapter's reach; wrap it with guardLangChainTool`, "pre_tool_call");
    }
  },
};

/** Starts a guarded run of `runnable`. `given` and the argument of `start` are a list of callbacks, or their manager. */
export function withToolsInReach(runnable: object, given: unknown, start: (callbacks: unknown) => unknown): unknown {
  if (!searched.has(runnable)) enlistToolsIn(runnable);
  searched.add(runnable);
  const copy = methodOf(given, "copy");
  const added = [refuseHiddenTools];
  return attempts.run(undefined, start, copy ? copy.call(given, added, true) : [given ?? [], added].flat());
}

/** Returns a copy of a tool whose every way of being run is guarded. It also takes a function or a plain object. */
export function guardLangChainTool<T extends object>(control: Evaluator, tool: T, options: FrameworkOptions = {}): T {
  const guard = newGuard(control, options);
  const guardMethod = (name: string, read: ReadCall) =>
    guardToolMethod(member(tool, name) as Method, tool, read, guard);
  if (!isStructuredTool(tool)) {
    const isRunnable = member(tool, "lc_runnable") === true;
    return isRunnable ? runnableAsTool(tool, guardMethod("invoke", readInvoke(tool))) : guardPlainTool(guard, tool);
  }
  const copy = copyWith(tool, { _call: guardMethod("_call", readBody(tool)), ...refusing(tool, ["func"]) });
  trackAttempts(copy);
  return copy;
}

function runnableAsTool<T extends object>(tool: T, invoke: Method): T {
  const shortcuts = ["bound", "func", "batch", "stream", "transform", "streamEvents", "streamLog", "_streamIterator"];
  return copyWith(tool, { invoke, ...refusing(tool, [...shortcuts, "withConfig", "withRetry", "withListeners"]) });
}

function refusing(tool: object, names: readonly string[]): Record<string, Method> {
  const refuser = (name: string) => () => {
    throw unsupportedRoute(`the tool's ${name} is not guarded; use invoke`, "pre_tool_call");
  };
  return Object.fromEntries(names.filter((name) => name in tool).map((name) => [name, refuser(name)]));
}
