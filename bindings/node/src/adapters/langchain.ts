// LangChain's runnables: chains, chat models, agents and LangGraph's graphs.
import type { Evaluator } from "../machine.js";
import { mergeOptions } from "../options.js";
import { guardObject, type Method } from "../proxy.js";
import { chosenMethods, type FrameworkOptions, type Guard, member, newGuard, openRoutes } from "./guard.js";
import { invokeModel } from "./langchain-model.js";
import { WrappedRun } from "./langchain-run.js";
import { streamGraph } from "./langchain-stream.js";
import { guardLangChainTool } from "./langchain-tools.js";

const HARMLESS = [
  ...["getName", "toJSON", "_llmType", "_modelType"],
  ...["getGraph", "getGraphAsync", "drawMermaid", "getState", "getStateHistory", "updateState"],
];
/** The result of these is guarded like the original, so that a block starts no retry or fallback. */
const CONFIGURING = ["withConfig", "bindTools", "withStructuredOutput", "withRetry", "withFallbacks"];
/** These build a runnable around this one. They are given the guarded one. */
const COMPOSING = ["pipe", "pick", "assign", "asTool"];

function guardRunnable<T extends object>(guard: Guard, runnable: T): T {
  const routes = openRoutes(guard, HARMLESS);
  for (const name of chosenMethods(runnable, guard.options, ["invoke", "ainvoke"])) {
    routes.set(name, (invoke) => async (input, config) => {
      const relayed = name === "invoke" ? invokeModel(guard, runnable, input, config) : undefined;
      return relayed ?? (await WrappedRun.open(guard, runnable, config)).invoke(invoke, input);
    });
  }
  if (member(member(runnable, "graph") ?? runnable, "lg_is_pregel") === true && !routes.has("stream")) {
    routes.set("stream", (stream) => (input, config) => streamGraph(guard, runnable, stream, input, config));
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

/** Guards `invoke`, a graph's `stream`, and the tools that are called during them. `batch` and the rest are refused. */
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
