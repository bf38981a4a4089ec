// Has `@openai/agents` make one tool call on a model of ours, to learn what it would do in a real run.
// All it needs comes from one of the host's agents, since the framework may be loaded twice.
import type { Method } from "../proxy.js";
import { inside } from "./kit/scope.js";
import { unsupportedVersion } from "./kit/versions.js";

export const FRAMEWORK = "@openai/agents";

interface Agent {
  on(event: string, listener: () => void): void;
  asTool(options: object): { invoke: Method };
}

type AgentClass = new (config: object) => Agent;

const NAME = "rehearsal";
const checks = new WeakMap<AgentClass, Promise<void>>();

/** The prototypes of `object` that define a method, the framework's own last. */
export function definersOf(object: unknown, method: string): object[] {
  const found: object[] = [];
  for (let owner: unknown = Object.getPrototypeOf(Object(object)); owner; owner = Object.getPrototypeOf(owner)) {
    if (Object.hasOwn(owner, method)) found.push(owner);
  }
  return found;
}

function classOf(agent: unknown): AgentClass {
  const own = definersOf(agent, "asTool").at(-1);
  if (own === undefined) throw unsupportedVersion(FRAMEWORK, "has no Agent.asTool");
  return own.constructor as AgentClass;
}

export async function rehearse(like: unknown, hooks: object, text: string, onStart?: (tool: object) => void) {
  const tool = { type: "function", name: NAME, description: "", parameters: {}, strict: false, ...hooks };
  const output = [{ type: "function_call", name: NAME, callId: NAME, arguments: text }];
  const usage = { requests: 0, inputTokens: 0, outputTokens: 0, totalTokens: 0 };
  const model = { getResponse: () => Promise.resolve({ output, usage }) };
  const agent = new (classOf(like))({ name: NAME, model, tools: [tool], toolUseBehavior: "stop_on_first_tool" });
  agent.on("agent_tool_start", () => onStart?.(tool));
  const { invoke } = agent.asTool({ runConfig: { tracingDisabled: true }, customOutputExtractor: () => "" });
  await inside({ guards: { model: [], tool: [] }, notes: new Map() }, () => invoke(undefined, '{"input":""}'));
}

/** Tools are guarded between the announcement of their start and their call, so nothing may come between those. */
export function requireAnnouncedTools(agent: unknown): Promise<void> {
  const check = async () => {
    const heard: string[] = [];
    const saying = (word: string) => () => String(heard.push(word));
    await rehearse(agent, { invoke: saying("unannounced"), needsApproval: () => false }, "{}", (tool) => {
      Object.assign(tool, { invoke: saying("at once") });
      queueMicrotask(() => Object.assign(tool, { invoke: saying("later") }));
    });
    if (heard.join() !== "at once") throw unsupportedVersion(FRAMEWORK, "does not announce a tool just as it starts");
  };
  const kind = classOf(agent);
  const checked = checks.get(kind) ?? check();
  checks.set(kind, checked);
  return checked;
}
