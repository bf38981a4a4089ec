// LangChain's tools, guarded after their schema has parsed the arguments, and before callbacks hear the result.
import { AsyncLocalStorage } from "node:async_hooks";
import { types } from "node:util";
import { defineMember, isPlainObject, stillEquals, toJson } from "../convert.js";
import { unsupportedRoute } from "../errors.js";
import type { Evaluator } from "../machine.js";
import type { Method } from "../proxy.js";
import { copyWith, type FrameworkOptions, type Guard, member, methodOf, newGuard, unusableTransform } from "./guard.js";
import { enforces } from "./kit/guard.js";
import { guardsFor } from "./kit/scope.js";
import { coerceArguments, ToolCall, ToolPaused } from "./kit/tool-call.js";
import { forConfig, inheritedConfig, Interrupts } from "./langchain-config.js";
import { withClasses } from "./langchain-values.js";
import { guardPlainTool, mustGuard, toolNameOf } from "./tools.js";

interface Hook {
  tool: object;
  method: Method;
  own: readonly Guard[];
  isAlone?: boolean;
}

const hooks = new WeakMap<object, Hook>();
const searched = new WeakSet<object>();
/** The guarded call that LangChain is about to announce to callbacks, and then the id that it gave it. */
const announced = new AsyncLocalStorage<{ runId?: unknown } | undefined>();

/** Whether every way to run a tool passes `call`, which parses the arguments and then runs `_call`. */
function hasBody(tool: object): boolean {
  let invokes = 0;
  for (let owner: unknown = tool; owner !== null; owner = Object.getPrototypeOf(owner)) {
    if (Object.hasOwn(owner as object, "invoke")) invokes++;
  }
  return invokes === 1 && methodOf(tool, "_call") !== undefined && methodOf(tool, "call") !== undefined;
}

/** One call of a tool, under the guards that cover it. */
class Attempt {
  readonly call: ToolCall;
  readonly #interrupts: Interrupts;
  isBlocked = false;

  constructor({ tool, isAlone = false }: Hook, guards: readonly Guard[], config: object) {
    const given = member(config, "toolCall", "id");
    const [name, id] = [toolNameOf(tool), typeof given === "string" && given !== "" ? given : undefined];
    this.#interrupts = new Interrupts(config, isAlone, (error) => {
      for (const { latch } of guards) latch?.abort(error);
      throw error;
    });
    // Without a call from a model, nobody is there to be told of a block.
    const settings = { needsId: true, isReportable: id !== undefined };
    this.call = new ToolCall(guards, name, id, { ...settings, approval: this.#interrupts.approval });
  }

  async run(args: unknown, execute: (args: unknown) => unknown): Promise<unknown> {
    let output: unknown;
    try {
      const judged = await this.call.run(args, async (permitted) => (output = await finished(execute(permitted))));
      return withClasses("post_tool_call", judged, output);
    } catch (error) {
      if (error instanceof ToolPaused) throw this.#interrupts.pause;
      return this.report(error);
    }
  }

  report(error: unknown): string {
    const text = this.call.report(error);
    this.isBlocked = true;
    return text;
  }
}

/** What a generator yields on its way to a result would reach callbacks unjudged, so it is dropped. */
async function finished(pending: unknown): Promise<unknown> {
  const result = await pending;
  if (!types.isGeneratorObject(result) || !(Symbol.asyncIterator in result)) return result;
  for (;;) {
    const step = await (result as unknown as AsyncGenerator<unknown, unknown>).next();
    if (step.done) return step.value;
  }
}

async function runAtBody({ tool, method }: Hook, attempt: Attempt, isEnforced: boolean, args: unknown[]) {
  const schema = member(tool, "schema");
  const told = (text: unknown) =>
    member(tool, "responseFormat") === "content_and_artifact" ? [text, undefined] : text;
  const state = { wasReached: false };
  const body = async (parsed: unknown, ...rest: unknown[]) => {
    state.wasReached = true;
    // LangChain only checks a JSON Schema, and leaves its defaults to the function or to a server.
    const given =
      isEnforced && isPlainObject(schema) && !("~standard" in schema) ? coerceArguments(schema, parsed) : parsed;
    const execute = (judged: unknown) =>
      announced.run(undefined, () => methodOf(tool, "_call")?.call(tool, judged, ...rest));
    const result = await attempt.run(given, execute);
    return attempt.isBlocked ? told(result) : result;
  };
  const callWith = (members: Record<string, unknown>) =>
    announced.run({}, () => method.apply(copyWith(tool, members), args));
  let output: unknown;
  try {
    output = await callWith({ _call: body });
  } catch (error) {
    if (state.wasReached) throw error;
    // The schema's complaint goes to the model too, and can quote anything.
    const failure = await attempt.call.judgeException(error, args[0]).catch((block: unknown) => {
      output = attempt.report(block);
    });
    if (!attempt.isBlocked) throw failure;
    state.wasReached = true;
    const text = output;
    output = await callWith({ schema: {}, _call: () => told(text) });
  }
  if (!state.wasReached && isEnforced)
    throw unsupportedRoute(`${toolNameOf(tool)} answered without its _call`, "pre_tool_call");
  if (attempt.isBlocked) defineMember(output as object, "status", "error");
  return output;
}

/** For what `runnable.asTool()` makes, and a class with an `invoke` of its own. They parse the arguments again. */
async function runAtInvoke({ tool, method }: Hook, attempt: Attempt, _isEnforced: boolean, [input, config]: unknown[]) {
  const isCall = member(input, "type") === "tool_call";
  const given = isCall ? member(input, "args") : input;
  const isStructured = methodOf(tool, "_call") !== undefined;
  const validate = isCall || isStructured ? methodOf(tool, "schema", "~standard", "validate") : undefined;
  const parse = async (args: unknown) => {
    const outcome = await validate?.(args);
    return outcome === undefined || member(outcome, "issues") ? args : member(outcome, "value");
  };
  const parsed = await parse(given);
  return attempt.run(parsed, async (judged) => {
    if (judged !== parsed && !stillEquals(await parse(judged), toJson(judged))) {
      throw unusableTransform("pre_tool_call", "the tool's schema would change the transformed arguments");
    }
    const args = judged === parsed ? given : judged;
    const invoke = () => method.call(tool, isCall ? { ...(input as object), args } : args, config);
    return announced.run(isStructured ? {} : undefined, invoke);
  });
}

/** The member through which all of a tool's calls pass. It answers to `own`, and to the runs around each call. */
function hookFor(tool: object, own: readonly Guard[], isAlone?: boolean): Record<string, Method> {
  const [name, run] = hasBody(tool) ? ["call", runAtBody] : ["invoke", runAtInvoke];
  const method = member(tool, name) as Method;
  const earlier = hooks.get(method) ?? { tool, method, own: [] };
  const hook = { ...earlier, own: [...own, ...earlier.own], isAlone };
  const guarded: Method = async (...args) => {
    if (hook.own.length === 0 && guardsFor("tool").length === 0) return hook.method.apply(hook.tool, args);
    const inherited = inheritedConfig(hook.tool, args[1]);
    const toolCall = member(args[0], "type") === "tool_call" ? args[0] : member(args[1], "toolCall");
    const forThisCall = (guard: Guard) => forConfig(guard, args[1], inherited)[0];
    const guards = guardsFor("tool", hook.own.map(forThisCall), forThisCall);
    return run(hook, new Attempt(hook, guards, { ...inherited, toolCall }), guards.some(enforces), args);
  };
  hooks.set(guarded, hook);
  return { [name]: guarded };
}

/** Returns a copy of a runnable tool whose every way of being run is guarded or refused. */
export function guardedCopy<T extends object>(tool: T, guards: readonly Guard[], isAlone = false): T {
  const hook = hookFor(tool, guards, isAlone);
  const others = ["call", "bound", "batch", "stream", "transform", "streamEvents", "streamLog", "_streamIterator"];
  const builders = ["withConfig", "withRetry", "withListeners"];
  const refused = ["func", "_call", ...("call" in hook ? [] : [...others, ...builders])].filter((name) => name in tool);
  const refuser = (name: string) => () => {
    throw unsupportedRoute(`the tool's ${name} is not guarded; use invoke`, "pre_tool_call");
  };
  return copyWith(tool, { ...Object.fromEntries(refused.map((name) => [name, refuser(name)])), ...hook });
}

/** Returns a copy of a tool whose every way of being run is guarded. It also takes a function or a plain object. */
export function guardLangChainTool<T extends object>(control: Evaluator, tool: T, options: FrameworkOptions = {}): T {
  const guard = newGuard(control, options);
  return member(tool, "lc_runnable") === true ? guardedCopy(tool, [guard]) : guardPlainTool(guard, tool);
}

/** Makes the tools that a graph, agent or chain holds answer to guarded runs. Frameworks know them by identity. */
export function enlistToolsIn(runnable: object): void {
  if (searched.has(runnable)) return;
  searched.add(runnable);
  const found = new Set<unknown>([runnable]);
  for (const value of found as Set<object>) {
    if (["call", "invoke"].some((name) => hooks.has(Object(member(value, name)) as object))) continue;
    if (member(value, "lc_runnable") === true && "schema" in value && ("_call" in value || "bound" in value)) {
      for (const [name, method] of Object.entries(hookFor(value, []))) {
        Object.defineProperty(value, name, { value: method, writable: true, configurable: true });
      }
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

/** For a callback. It stops a tool that `enlistToolsIn` could not find, such as one that a closure holds. */
export function refuseHiddenTool(runId: unknown, runName: unknown): void {
  const expected = announced.getStore();
  if (expected && (expected.runId ??= runId) === runId) return;
  const name = typeof runName === "string" ? runName : "a tool";
  if (mustGuard(name)) {
    throw unsupportedRoute(`${name} is out of the adapter's reach; wrap it with guardLangChainTool`, "pre_tool_call");
  }
}
