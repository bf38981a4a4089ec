// Wrappers for the runner and tools of `@openai/agents`.
import { isPlainObject } from "../convert.js";
import { misuse } from "../errors.js";
import type { Evaluator } from "../machine.js";
import { mergeOptions } from "../options.js";
import { guardObject, type Method } from "../proxy.js";
import { chosenMethods, forCall, type FrameworkOptions, type Guard, listOf, member } from "./guard.js";
import { methodOf, newGuard, openRoutes, passTurn } from "./guard.js";
import { type Run, startWrapped } from "./kit/run.js";
import { guardsFor, type Scope, scopeOf } from "./kit/scope.js";
import { hookClasses } from "./openai-agents-classes.js";
import { isRunner } from "./openai-agents-hooks.js";
import { replaceFinalOutput } from "./openai-agents-result.js";
import { RunCall } from "./openai-agents-run.js";
import { withOwnGuard } from "./openai-agents-tool.js";
import { guardPlainTool, toolNameOf } from "./tools.js";

/** A run that streams, pauses or has a session needs each model call judged. Any other counts as one model call. */
async function runGuarded(base: Guard, call: RunCall): Promise<unknown> {
  const hasSession = base.options.session ?? member(call.options, "agentControl", "session");
  const [guard, options] = forCall(base, call.options, call.context, hasSession && (await call.conversationId()));
  call.options = options;
  const run = await startWrapped(guard);
  const needsModels = Boolean(member(options, "stream")) || guard.options.pauseForApproval === true;
  if (isRunner(call.runner) && (needsModels || guard.origin)) {
    await run.judgeInput(call.originalInput);
    const scope = scopeOf(run, { speaks: true });
    return call.makeSpeaking(run, guard.options.flow === "run" ? withoutModelPoints(scope) : scope);
  }
  if (needsModels) throw misuse("adapter_unsupported", "only a Runner shows its models; to stream or pause, wrap one");
  return runAsOneCall(guard, run, call);
}

function withoutModelPoints(scope: Scope): Scope {
  return { ...scope, guards: { ...scope.guards, model: guardsFor("model") } };
}

async function runAsOneCall(guard: Guard, run: Run, call: RunCall): Promise<unknown> {
  let result: unknown;
  let finalOutput: unknown;
  const output = await passTurn(guard, call.originalInput, async (judged) => {
    result = await call.make(run, withoutModelPoints(scopeOf(run)), judged);
    if (!isRunResult(result)) return result;
    finalOutput = listOf(result, "interruptions").length > 0 ? undefined : result.finalOutput;
    return finalOutput;
  });
  if (!isRunResult(result)) return output;
  replaceFinalOutput(result, finalOutput, output);
  return result;
}

/** The result of a stand-in for the runner is plain data, and is judged whole. */
function isRunResult(result: unknown): result is { finalOutput: unknown } {
  return !isPlainObject(result) && "finalOutput" in Object(result);
}

/** Guards a `Runner`, or the `run` function: the input, every function tool, and `finalOutput`. */
export function wrapOpenAIRunner<T extends object>(control: Evaluator, runner: T, options: FrameworkOptions = {}): T {
  const guard = { ...newGuard(control, options), hooksClasses: true };
  const routes = openRoutes(guard, ["on", "off", "once"]);
  for (const path of typeof runner === "function" ? [""] : chosenMethods(runner, options, ["run"])) {
    routes.set(path, (original) => async (agent, input, runOptions) => {
      hookClasses(runner, agent);
      const run = methodOf(runner, path)?.bind(runner) ?? original;
      return runGuarded(guard, new RunCall(runner, run, agent, input, runOptions));
    });
  }
  return guardObject(runner, routes);
}

type AnyRun<Result> = (agent: never, input: never, options?: never) => Result;
type AnyRunner<Result> = AnyRun<Result> | { run: AnyRun<Result> };

export async function runOpenAIAgent<Result>(
  control: Evaluator,
  runner: AnyRunner<Result>,
  agent: unknown,
  input: unknown,
  runOptions?: object,
  options?: FrameworkOptions,
): Promise<Awaited<Result>> {
  const wrapped = wrapOpenAIRunner(control, runner, options);
  const run = (typeof wrapped === "function" ? wrapped : wrapped.run) as Method;
  return (await run(agent, input, runOptions)) as Awaited<Result>;
}

export function guardOpenAIAgent<Agent, Result>(
  control: Evaluator,
  agent: Agent,
  runner: AnyRunner<Result>,
  options: FrameworkOptions = {},
): { agent: Agent; run(input: unknown, runOptions?: object): Promise<Awaited<Result>> } {
  newGuard(control, options);
  return { agent, run: (input, runOptions) => runOpenAIAgent(control, runner, agent, input, runOptions, options) };
}

/** Guards a function tool's `invoke`, in any run. */
export function wrapOpenAITool<T extends object>(control: Evaluator, tool: T, options: FrameworkOptions = {}): T {
  const guard = newGuard(control, options);
  if (methodOf(tool, "invoke") === undefined) return guardPlainTool(guard, tool);
  toolNameOf(tool, guard);
  return withOwnGuard(tool, guard);
}

export function createOpenAIAgentsAdapter(control: Evaluator, defaults: FrameworkOptions = {}) {
  const merge = (given?: FrameworkOptions) => mergeOptions(defaults, given);
  const wrapTool = <T extends object>(tool: T, options?: FrameworkOptions) =>
    wrapOpenAITool(control, tool, merge(options));
  return {
    wrapTool,
    guardTool: wrapTool,
    wrapRunner: <T extends object>(runner: T, options?: FrameworkOptions) =>
      wrapOpenAIRunner(control, runner, merge(options)),
    guardAgent: <Agent, Result>(agent: Agent, runner: AnyRunner<Result>, options?: FrameworkOptions) =>
      guardOpenAIAgent(control, agent, runner, merge(options)),
    run: <Result>(
      runner: AnyRunner<Result>,
      agent: unknown,
      input: unknown,
      runOptions?: object,
      options?: FrameworkOptions,
    ) => runOpenAIAgent(control, runner, agent, input, runOptions, merge(options)),
  };
}
