// LangChain's runnables: chains, chat models, agents and LangGraph's graphs.
import type { Evaluator } from "../machine.js";
import { mergeOptions } from "../options.js";
import { guardObject, type Method } from "../proxy.js";
import { chosenMethods, forCall, type FrameworkOptions, type Guard, listOf, member } from "./guard.js";
import { newGuard, openRoutes, passTurn } from "./guard.js";
import { guardLangChainTool, withToolsInReach } from "./langchain-tools.js";
import { withClasses } from "./langchain-values.js";
import { withGuardedTools } from "./tools.js";

const HARMLESS = [
  ...["getName", "toJSON", "_llmType", "_modelType"],
  ...["getGraph", "getGraphAsync", "drawMermaid", "getState", "getStateHistory", "updateState"],
];
/** The result of these is guarded like the original, so that a block starts no retry or fallback. */
const CONFIGURING = ["withConfig", "bindTools", "withStructuredOutput", "withRetry", "withFallbacks"];
/** These build a runnable around this one. They are given the guarded one. */
const COMPOSING = ["pipe", "pick", "assign", "asTool"];

async function invokeGuarded(base: Guard, runnable: object, invoke: Method, input: unknown, given: unknown) {
  const [guard, config] = forCall(base, given);
  const { flow } = guard.options;
  let output: unknown;
  const judged = await passTurn(guard, input, async (request) => {
    const value = withClasses(flow === "model" ? "pre_model_call" : "input", request, input);
    output = await withGuardedTools(guard, (signal) => {
      if (member(runnable, "lc_runnable") !== true && member(runnable, "graph") === undefined) {
        return invoke(value, config);
      }
      // The tag keeps a model's tokens out of the stream of a graph around it.
      const quiet = { ...(config as object), tags: [...listOf(config, "tags"), "nostream"] };
      if (signal === undefined) return invoke(value, quiet);
      const start = (callbacks: unknown) => invoke(value, { ...quiet, signal, callbacks });
      return withToolsInReach(runnable, member(config, "callbacks"), start);
    });
    return output;
  });
  return withClasses(flow === "model" ? "post_model_call" : "output", judged, output);
}

function guardRunnable<T extends object>(guard: Guard, runnable: T): T {
  const routes = openRoutes(guard, HARMLESS);
  for (const name of chosenMethods(runnable, guard.options, ["invoke", "ainvoke"])) {
    routes.set(name, (invoke) => (input, config) => invokeGuarded(guard, runnable, invoke, input, config));
  }
  for (const name of CONFIGURING) {
    routes.set(name, (original) => {
      return (...args) => guardRunnable(guard, original(...args) as object);
    });
  }
  for (const name of COMPOSING) {
    routes.set(name, () => (member(runnable, name) as Method).bind(guarded));
  }
  const guarded: T = guardObject(runnable, routes);
  return guarded;
}

/** Guards `invoke`, and the tools that are called during it. `stream`, `batch` and their kin are refused. */
export function guardLangChainRunnable<T extends object>(
  control: Evaluator,
  runnable: T,
  options: FrameworkOptions = {},
): T {
  return guardRunnable(newGuard(control, options), runnable);
}

interface Invokable<Input, Output> {
  invoke(input: Input, config?: never): Output;
}

/** Makes one guarded call of `invoke`. */
export async function runLangChainRunnable<Input, Output>(
  control: Evaluator,
  runnable: Invokable<Input, Output>,
  input: Input,
  config?: object,
  options: FrameworkOptions = {},
): Promise<Awaited<Output>> {
  const [name = "invoke"] = chosenMethods(runnable, options, ["invoke", "ainvoke"]);
  const invoke = member(guardLangChainRunnable(control, runnable, options), name) as Method;
  return (await invoke(input, config)) as Awaited<Output>;
}

export function createLangChainAdapter(control: Evaluator, defaults: FrameworkOptions = {}) {
  const merge = (given?: FrameworkOptions) => mergeOptions(defaults, given);
  const guard = <T extends object>(runnable: T, options?: FrameworkOptions) =>
    guardLangChainRunnable(control, runnable, merge(options));
  const guardTool = <T extends object>(tool: T, options?: FrameworkOptions) =>
    guardLangChainTool(control, tool, merge(options));
  return {
    guard,
    guardAgent: guard,
    wrapRunnable: guard,
    guardTool,
    wrapTool: guardTool,
    invoke: <Input, Output>(
      runnable: Invokable<Input, Output>,
      input: Input,
      config?: object,
      options?: FrameworkOptions,
    ) => runLangChainRunnable(control, runnable, input, config, merge(options)),
  };
}
