// A function tool of `@openai/agents`. A call is judged in `needsApproval` if it may pause, and otherwise in `invoke`.
import { defineMember, isPlainObject } from "../convert.js";
import { AgentControlBlockedError, misuse } from "../errors.js";
import type { Method } from "../proxy.js";
import { copyWith, forCall, type Guard, listOf, member, methodOf } from "./guard.js";
import { enforces } from "./kit/guard.js";
import { currentScope, guardsFor, inside } from "./kit/scope.js";
import { parsed } from "./kit/text.js";
import { type Approving, ToolCall, ToolPaused } from "./kit/tool-call.js";
import { parserOf, readArguments, type Reading, textFor } from "./openai-agents-arguments.js";
import { insideGuardedRun, mustGuard } from "./tools.js";

/** What one of our `invoke` functions stands in for. */
interface Target {
  tool: object;
  invoke: Method;
  /** The guards of `wrapOpenAITool`. */
  own: readonly Guard[];
  agent?: unknown;
}

interface Request {
  name: string;
  /** The name under which the runner keeps a person's answer. */
  key: string;
  id?: string;
  text: unknown;
  /** What the runner made of the text. */
  known?: unknown;
  outcome?: Outcome;
}

type Outcome = { call: ToolCall; text: unknown } | { refusal: string; waits?: boolean };

/** The calls of a model's last response. `needsApproval` is told neither a call's text nor its namespace. */
interface Turn {
  requests: Map<string, Request>;
  /** Tools with a call that cannot be read. The runner would pause for that if `needsApproval` were ours. */
  garbled: Set<unknown>;
}

const TURN = Symbol("turn");
const CANNOT_PAUSE =
  "Blocked by policy at pre_tool_call: approval_resolver_missing\nThe run cannot pause for this call.";
const DEFAULT_ERROR_TEXT = "An error occurred while running the tool.";
const targets = new WeakMap<object, Target>();
const replaced = new WeakMap<object, unknown>();
const knownAgentTools = new WeakSet<object>();

/** Only a tool that `asTool` made has `on`, which its copies share. */
export function noteAgentTool(tool: object): void {
  knownAgentTools.add(member(tool, "on") as object);
}

export function refuseUnguardableTools(tools: readonly unknown[]): void {
  const { model, tool: toolGuards } = currentScope().guards;
  const blind = [...model, ...toolGuards].filter(({ hooksClasses }) => !hooksClasses);
  for (const tool of tools) {
    const [name, on] = [String(member(tool, "name")), methodOf(tool, "on")];
    const refusal = (detail: string) => misuse("adapter_unsupported", detail, "pre_tool_call");
    if (member(tool, "type") !== "function" && mustGuard(name)) {
      throw refusal(`only function tools can be guarded; to use ${JSON.stringify(name)}, list it in unguardedTools`);
    }
    if (on && !knownAgentTools.has(on) && mustGuard(name, blind)) {
      throw refusal(
        `the agent inside ${JSON.stringify(name)} is out of reach; make the tool with nestedAgent(agent).asTool`,
      );
    }
  }
}

export function noteCalls(items: readonly unknown[]): void {
  const turn: Turn = { requests: new Map(), garbled: new Set() };
  for (const item of items.filter((each) => member(each, "type") === "function_call")) {
    const [id, text] = [String(member(item, "callId")), String(member(item, "arguments"))];
    if (turn.requests.has(id) || !isPlainObject(parsed(text))) turn.garbled.add(member(item, "name"));
    else turn.requests.set(id, { ...namesOf(item), id, text });
  }
  currentScope().notes.set(TURN, turn);
}

function namesOf(call: unknown, fallback?: unknown): Pick<Request, "name" | "key"> {
  const [space, name] = [member(call, "namespace") as string | undefined, String(member(call, "name") ?? fallback)];
  if (!space) return { name, key: name };
  if (space === name) return { name, key: JSON.stringify(["deferred_top_level", name]) };
  return { name: `${space}.${name}`, key: JSON.stringify(["namespaced", space, name]) };
}

function currentTurn(): Turn | undefined {
  return currentScope().notes.get(TURN) as Turn | undefined;
}

/** Sees through a hook that a guarded run has put in the place of a tool's member. */
function hostsOwn(hook: unknown): unknown {
  return replaced.get(Object(hook) as object) ?? hook;
}

function targetOf(tool: object): Target {
  const invoke = member(tool, "invoke") as Method;
  return { invoke, own: [], ...targets.get(invoke), tool };
}

/** A tool's `needsApproval` as a guarded run must have it. `agent` is any agent of the run. */
export function guardedQuestion(given: unknown, tool: object, agent: unknown): unknown {
  const own = hostsOwn(given);
  const name = String(member(tool, "name"));
  if (!mustGuard(name) || currentTurn()?.garbled.has(name) !== false) return own;
  const needsApproval = async (context: unknown, args: unknown, id: string) => {
    const request = currentTurn()?.requests.get(id);
    const target = { ...targetOf(tool), agent };
    // The runner finds a parser only for the tool's own `invoke`.
    if (request && target.invoke === member(tool, "invoke")) request.known = args;
    if (typeof own === "function" && (await own.call(tool, context, args, id))) return true;
    const pauses = currentScope().guards.tool.some(({ options }) => options.pauseForApproval);
    if (!request || !pauses || answerFor(request, context) === true) return false;
    const outcome = await judge(target, request, context, undefined, { approval: () => undefined });
    if ("refusal" in outcome && outcome.waits) return true;
    request.outcome = outcome;
    return false;
  };
  replaced.set(needsApproval, own);
  return needsApproval;
}

function answerFor({ key, id }: Request, context: unknown, agent?: unknown): boolean | undefined {
  const answer = methodOf(context, "isToolApproved")?.call(context, { toolName: key, callId: id, agent });
  return typeof answer === "boolean" ? answer : undefined;
}

/**
 * Guards the call that the runner has just announced. The tool has its own `invoke` at all other times, since
 * the runner finds its parser and its MCP server by that.
 */
export function guardStartingTool(tool: object, agent: unknown): void {
  const before = hostsOwn(member(tool, "invoke"));
  const target = { ...targetOf(tool), agent };
  const isJudged = insideGuardedRun() || target.own.length > 0;
  const guarded: Method = isJudged ? guardedInvoke(target) : (...args) => invokeNested(target, ...args);
  const restore = () => {
    if (member(tool, "invoke") === invoke) defineMember(tool, "invoke", before);
  };
  const invoke: Method = (...args) => {
    restore();
    return guarded(...args);
  };
  targets.set(invoke, target);
  replaced.set(invoke, before);
  defineMember(tool, "invoke", invoke);
  // A call that a guardrail has rejected is announced too.
  queueMicrotask(restore);
}

/** A copy that is guarded in any run, and outside one. */
export function withOwnGuard<T extends object>(tool: T, guard: Guard): T {
  const { own, ...rest } = targetOf(tool);
  const target: Target = { ...rest, own: [guard, ...own] };
  const wasEnabled = member(tool, "isEnabled");
  // In a run that is not guarded, only this hook meets an agent.
  const isEnabled = (context: unknown, agent: unknown): unknown => {
    target.agent = agent;
    return typeof wasEnabled === "function" ? (wasEnabled as Method)(context, agent) : (wasEnabled ?? true);
  };
  return copyWith(tool, { invoke: guardedInvoke(target), isEnabled });
}

/** An agent that a tool runs speaks to the model, and not to the caller. */
function invokeNested({ tool, invoke }: Target, ...args: unknown[]): unknown {
  return inside({ guards: currentScope().guards, notes: new Map() }, () => {
    const saved = member(args[2], "resumeState");
    const waiting = typeof saved === "string" ? listOf(parsed(saved), "currentStep", "data", "interruptions") : [];
    noteCalls(waiting.map((item) => member(item, "rawItem")));
    return invoke.apply(tool, args);
  });
}

function guardedInvoke(target: Target): Method {
  const invoke: Method = async (context, text, details) => {
    const given = member(details, "toolCall");
    const id = member(given, "callId") as string | undefined;
    const names = namesOf(given, member(target.tool, "name"));
    const noted = currentTurn()?.requests.get(String(id));
    currentTurn()?.requests.delete(String(id));
    const request = noted?.key === names.key && noted.text === text ? noted : { ...names, id, text };
    const outcome = request.outcome ?? (await judge(target, request, context, details));
    if ("refusal" in outcome) return outcome.refusal;

    const watched = watchForFailure(details);
    // The runner hides the arguments that its parser has rejected.
    const isRejected = member(given, "arguments") === "" && outcome.text === text;
    const isHandledError = (result: unknown) =>
      isRejected || watched.hasFailed || (typeof result === "string" && result.startsWith(DEFAULT_ERROR_TEXT));
    const execute = (judged: unknown) => invokeNested(target, context, judged, watched.details);
    return outcome.call
      .finish(outcome.text, execute, { isHandledError })
      .catch((error: unknown) => outcome.call.report(error));
  };
  targets.set(invoke, target);
  return invoke;
}

async function judge(
  target: Target,
  request: Request,
  context: unknown,
  details: unknown,
  approving?: Approving,
): Promise<Outcome> {
  const { tool, invoke, own, agent } = target;
  const forThisCall = (guard: Guard) => forCall(guard, details, member(context, "context") ?? {})[0];
  const guards = guardsFor("tool", own.map(forThisCall), forThisCall);
  const isEnforced = guards.some(enforces);
  const exact = parserOf(invoke, agent);
  const parse = mustGuard(request.name, guards) ? exact : (text: string) => exact(text).catch(() => parsed(text));
  let reading: Reading;
  try {
    reading = await readArguments(request.text, isEnforced && member(tool, "parameters"), parse, request.known);
  } catch (misfit) {
    if (!(misfit instanceof TypeError)) throw misfit;
    return { refusal: misfit.message };
  }
  const settings = approving ?? (await answered(target, request, context, reading.args));
  const call = new ToolCall(guards, request.name, request.id === "" ? undefined : request.id, {
    ...settings,
    needsId: true,
  });
  try {
    const judged = await call.judgeArguments(reading.args);
    return { call, text: isEnforced ? await textFor(judged, reading, parse) : request.text };
  } catch (error) {
    if (error instanceof ToolPaused) return { refusal: CANNOT_PAUSE, waits: true };
    await call.reportFailure();
    // The runner would put it inside an error of its own.
    if (error instanceof AgentControlBlockedError && !call.reports(error))
      for (const { latch } of guards) latch?.abort(error);
    return { refusal: call.report(error) };
  }
}

/** A call that is about to start can no longer pause, and a person may have approved it. */
async function answered(
  { tool, agent }: Target,
  request: Request,
  context: unknown,
  args: unknown,
): Promise<Approving> {
  if (currentScope().guards.tool.length === 0) return {};
  const answer = answerFor(request, context, agent);
  const own = hostsOwn(member(tool, "needsApproval"));
  const isStanding = answerFor({ ...request, id: `not ${String(request.id)}` }, context, agent);
  const confirmed =
    answer === true &&
    !isStanding &&
    typeof own === "function" &&
    Boolean(await own.call(tool, context, args, request.id));
  return { approval: () => answer, confirmed };
}

/**
 * A tool turns its exception into a result. If it has an `errorFunction`, the one sign of that is that it
 * looks up whether to trace the error. Should the sign go, the error's text is still judged, as a result.
 */
function watchForFailure(details: unknown): { details: unknown; hasFailed: boolean } {
  const watched = { details, hasFailed: false };
  const keys = isPlainObject(details) ? Object.getOwnPropertySymbols(details) : [];
  const key = keys.find(({ description }) => description === "functionToolTraceIncludeSensitiveData");
  if (key === undefined) return watched;
  const get = (): unknown => {
    watched.hasFailed = true;
    return Reflect.get(details as object, key);
  };
  watched.details = Object.defineProperties({}, { ...Object.getOwnPropertyDescriptors(details), [key]: { get } });
  return watched;
}
