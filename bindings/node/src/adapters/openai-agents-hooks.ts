// Reaches the models and tools of a run of `@openai/agents`. Nothing public leads from a tool to the agent
// inside it, so three public methods of the classes get a hook. Each only passes the call on outside a guarded run.
import { defineMember } from "../convert.js";
import type { Method } from "../proxy.js";
import { listOf, member, methodOf } from "./guard.js";
import { currentScope, inside } from "./kit/scope.js";
import { guardedModel, guardedProvider, isInGuardedRun } from "./openai-agents-model.js";
import { definersOf } from "./openai-agents-rehearsal.js";
import { guardedQuestion, guardStartingTool, noteCalls, refuseUnguardableTools } from "./openai-agents-tool.js";
import { insideGuardedRun } from "./tools.js";

const RUNNER_HAS_STARTED = Symbol("runner has started");
const hooks = new WeakSet<object>();

export function isRunState(input: unknown): input is object {
  return methodOf(input, "getInterruptions") !== undefined;
}

export function isRunner(runner: unknown): boolean {
  return methodOf(runner, "config", "modelProvider", "getModel") !== undefined && definersOf(runner, "run").length > 0;
}

/** Call it inside the run's scope. */
export function prepareRun(agent: unknown, input: unknown): void {
  hookAgentClass(agent);
  if (!isRunState(input)) return;
  const current = member(input, "currentAgent") ?? agent;
  hookAgentClass(current);
  // A resumed run has looked up the tools of its calls already. Those that no person has answered must wait on.
  const pending = listOf(input, "_lastProcessedResponse", "functions").map((call) => member(call, "tool"));
  enlist(current, [...listOf(current, "tools"), ...pending]);
  const waiting = methodOf(input, "getInterruptions")?.call(input) as unknown[];
  noteCalls(waiting.map((item) => member(item, "rawItem")));
}

/** An agent that is a tool has a runner of its own, and so may a tool or a guardrail. */
export function hookRunnerClass(runner: unknown): void {
  hook(definersOf(runner, "run").at(-1), "run", (self, proceed, [agent, input]) => {
    const scope = currentScope();
    const isNested = scope.notes.has(RUNNER_HAS_STARTED);
    return inside(isNested ? { guards: scope.guards, notes: new Map() } : scope, () => {
      currentScope().notes.set(RUNNER_HAS_STARTED, true);
      const config = member(self, "config") as object;
      overlay(config, "model", (own) => guardedModel(own));
      overlay(config, "modelProvider", guardedProvider);
      prepareRun(agent, input);
      return proceed();
    });
  });
}

function hookAgentClass(agent: unknown): void {
  const owners = definersOf(agent, "getAllTools");
  for (const owner of owners) {
    hook(owner, "getAllTools", async (self, proceed) => {
      const tools = (await proceed()) as unknown[];
      enlist(self, tools);
      return tools;
    });
  }
  hook(owners.at(-1), "emit", (self, proceed, [event, , tool]) => {
    const result = proceed();
    const isStart = event === "agent_tool_start" && member(tool, "type") === "function";
    if (isStart && insideGuardedRun()) guardStartingTool(tool as object, self);
    return result;
  });
}

/** Agents and tools are changed in place, since results and saved states know them by identity. */
function enlist(agent: unknown, tools: readonly unknown[]): void {
  refuseUnguardableTools(tools);
  overlay(agent as object, "model", (own) => guardedModel(own));
  for (const next of listOf(agent, "handoffs")) hookAgentClass(member(next, "agent") ?? next);
  for (const tool of tools.filter((each) => insideGuardedRun() && member(each, "type") === "function")) {
    overlay(tool as object, "needsApproval", (own, self) => guardedQuestion(own, self, agent));
  }
}

function hook(
  owner: object | undefined,
  name: string,
  around: (self: unknown, proceed: () => unknown, args: unknown[]) => unknown,
): void {
  const original = methodOf(owner, name);
  if (owner === undefined || original === undefined || (Object.hasOwn(owner, name) && hooks.has(original))) return;
  const value: Method = function (this: unknown, ...args) {
    return isInGuardedRun() ? around(this, () => original.apply(this, args), args) : original.apply(this, args);
  };
  hooks.add(value);
  Object.defineProperty(owner, name, { value, writable: true, configurable: true });
}

/** Makes a member read as `view` gives it, also after it is set again. */
function overlay(owner: object, name: string, view: (own: unknown, self: object) => unknown): void {
  const before: { get?: Method; set?: Method } = Object.getOwnPropertyDescriptor(owner, name) ?? {};
  if (before.get && hooks.has(before.get)) return;
  const value = member(owner, name);
  function get(this: object): unknown {
    return view(before.get ? before.get.call(this) : value, this);
  }
  function set(this: object, next: unknown): void {
    defineMember(this, name, next);
    overlay(this, name, view);
  }
  hooks.add(get);
  Object.defineProperty(owner, name, { get, set: before.set ?? set, enumerable: true, configurable: true });
}
