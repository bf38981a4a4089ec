// Reaches the models and tools of a run of `@openai/agents` through the public members and events of its agents.
// Agents and tools are changed in place, since results and saved states know them by identity. Outside a guarded
// run, each hook only passes the call on.
import { defineMember } from "../convert.js";
import type { Method } from "../proxy.js";
import { listOf, member, methodOf } from "./guard.js";
import { currentScope } from "./kit/scope.js";
import { guardedModel, guardedProvider, isInGuardedRun, TOOLS_WERE_LISTED } from "./openai-agents-model.js";
import { definersOf } from "./openai-agents-rehearsal.js";
import { guardedQuestion, guardStartingTool, noteCalls, refuseUnguardableTools } from "./openai-agents-tool.js";
import { insideGuardedRun } from "./tools.js";

const hooks = new WeakSet<object>();
const hookedAgents = new WeakSet<object>();

export function isRunState(input: unknown): input is object {
  return methodOf(input, "getInterruptions") !== undefined;
}

export function isRunner(runner: unknown): boolean {
  return methodOf(runner, "config", "modelProvider", "getModel") !== undefined && definersOf(runner, "run").length > 0;
}

/** Call it inside the run's scope. */
export function prepareRun(runner: unknown, agent: unknown, input: unknown): void {
  if (isRunner(runner)) hookConfig(member(runner, "config") as object);
  hookAgent(agent);
  if (!isRunState(input)) return;
  const current = member(input, "currentAgent") ?? agent;
  hookAgent(current);
  // A resumed run has looked up the tools of its calls already. Those that no person has answered must wait on.
  const pending = listOf(input, "_lastProcessedResponse", "functions").map((call) => member(call, "tool"));
  enlist(current, [...listOf(current, "tools"), ...pending]);
  const waiting = methodOf(input, "getInterruptions")?.call(input) as unknown[];
  noteCalls(waiting.map((item) => member(item, "rawItem")));
}

export function hookConfig(config: object): void {
  if ("model" in config) overlay(config, "model", (own) => guardedModel(own));
  if (member(config, "modelProvider")) overlay(config, "modelProvider", guardedProvider);
}

export function hookAgent(agent: unknown): void {
  const on = methodOf(agent, "on")?.bind(agent);
  if (on === undefined || hookedAgents.has(agent as object)) return;
  hookedAgents.add(agent as object);
  hookToolListing(agent as object);
  overlay(agent as object, "model", (own) => guardedModel(own));
  on("agent_handoff", (_: unknown, next: unknown) => {
    if (isInGuardedRun()) hookAgent(next);
  });
  on("agent_tool_start", (_: unknown, tool: object) => {
    if (isInGuardedRun() && member(tool, "type") === "function") guardStartingTool(tool, agent);
  });
}

/** `owner` is an agent, or a prototype of agents. */
export function hookToolListing(owner: object): void {
  hook(owner, "getAllTools", async (agent, proceed) => {
    const tools = (await proceed()) as unknown[];
    hookAgent(agent);
    enlist(agent, tools);
    return tools;
  });
}

function enlist(agent: unknown, tools: readonly unknown[]): void {
  refuseUnguardableTools(tools);
  currentScope().notes.set(TOOLS_WERE_LISTED, true);
  for (const tool of tools.filter((each) => insideGuardedRun() && member(each, "type") === "function")) {
    overlay(tool as object, "needsApproval", (own, self) => guardedQuestion(own, self, agent));
  }
}

export function hook(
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
