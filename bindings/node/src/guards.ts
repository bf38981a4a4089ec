// Wrappers for any framework: a call's first argument is the value, and the policy also sees the others.
import { isPlainObject } from "./convert.js";
import { misuse, unsupportedRoute } from "./errors.js";
import { around, checkToolCallId, type Execute, passAlone, runModel, toolAction } from "./flows.js";
import type { Action } from "./loop.js";
import { type Evaluator, Machine } from "./machine.js";
import { checkMode, mergeCallOptions, type MergedOptions, mergeOptions } from "./options.js";
import type { RunOptions, ToolRunOptions } from "./options.js";
import { guardObject, type Method, type Route, unguarded } from "./proxy.js";
import type { InterventionPointResult, ModelRunResult } from "./types.js";

export interface AdapterOptions extends ToolRunOptions {
  toolName?: string;
  /** The request that `postModelCall` shows the policy beside the response. */
  modelRequest?: unknown;
  model_request?: unknown;
  /** The one method to guard, in place of the usual ones. */
  methodName?: string;
  /** The methods to guard, in place of the usual ones. A nested one is written `chat.create`. */
  methods?: readonly string[];
  /** Methods that reach no model or tool, and so may be called as they are. */
  unguardedMethods?: readonly string[];
}

type Guarded<Args extends unknown[], Out> = (...args: Args) => Promise<Awaited<Out>>;

const MODEL_METHODS = ["invoke", "call", "complete", "generate", "create"];

/** Splits a framework's options argument into this package's per-call options and what to pass on. */
export function takeCallOptions<T extends MergedOptions>(defaults: T, argument: unknown): [T, unknown] {
  if (!isPlainObject(argument)) return [defaults, argument];
  const { agentControl, agent_control: alias, ...rest } = argument;
  const nested = isPlainObject(argument.configurable) ? argument.configurable.agentControl : undefined;
  const given = (agentControl ?? alias ?? nested) as Partial<T> | undefined;
  if (given === undefined) return [defaults, argument];
  return [mergeCallOptions(defaults, given), rest];
}

function route(control: Evaluator, options: AdapterOptions, describe: (options: AdapterOptions) => Action): Route {
  Machine.of(control);
  checkMode(options.mode);
  return (original) =>
    async function (this: unknown, first, ...otherArguments) {
      const [merged, passedOn] = takeCallOptions(options, otherArguments[0]);
      if (otherArguments.length > 0) otherArguments[0] = passedOn;
      const execute = (value: unknown) => original.call(this, value, ...otherArguments);
      return (await around(control, { ...describe(merged), otherArguments }, first, execute, merged)).value;
    };
}

function runRoute(control: Evaluator, options: AdapterOptions): Route {
  return route(control, options, () => ({ kind: "run" }));
}

function modelRoute(control: Evaluator, options: AdapterOptions): Route {
  return route(control, options, () => ({ kind: "model" }));
}

/** Wraps a function in `input` and `output`. */
export function guardRun<Args extends unknown[], Out>(
  control: Evaluator,
  execute: (...args: Args) => Out,
  options: AdapterOptions = {},
): Guarded<Args, Out> {
  return runRoute(control, options)(execute as Method) as Guarded<Args, Out>;
}

/** Wraps a function in `pre_model_call` and `post_model_call`. */
export function guardModelCall<Args extends unknown[], Out>(
  control: Evaluator,
  execute: (...args: Args) => Out,
  options: AdapterOptions = {},
): Guarded<Args, Out> {
  return modelRoute(control, options)(execute as Method) as Guarded<Args, Out>;
}

/** Wraps a function in `pre_tool_call` and `post_tool_call`. */
export function guardTool<Args extends unknown[], Out>(
  control: Evaluator,
  toolName: string,
  execute: (...args: Args) => Out,
  options: AdapterOptions = {},
): Guarded<Args, Out> {
  checkToolCallId(options.toolCallId);
  const toolRoute = route(control, options, (merged) => toolAction(toolName, merged));
  return toolRoute(execute as Method) as Guarded<Args, Out>;
}

function hasMethod(target: object, path: string): boolean {
  const names = path === "" ? [] : path.split(".");
  return typeof names.reduce<unknown>((value, name) => Reflect.get(Object(value), name), target) === "function";
}

function guardMethods<T extends object>(target: T, paths: readonly string[], guard: Route, options: AdapterOptions): T {
  const missing = paths.find((path) => !hasMethod(target, path));
  if (missing !== undefined) throw misuse("adapter_unsupported", `the object has no method ${missing}`);
  const routes = new Map((options.unguardedMethods ?? []).map((path) => [path, unguarded]));
  for (const path of paths) routes.set(path, guard);
  return guardObject(target, routes);
}

/** Wraps one method of an agent in `input` and `output`, and refuses its other methods. */
export function guardAgentMethod<T extends object>(
  control: Evaluator,
  agent: T,
  methodName: string,
  options: AdapterOptions = {},
): T {
  return guardMethods(agent, [methodName], runRoute(control, options), options);
}

/** Guards a model function, or an object's `invoke`, `call`, `complete`, `generate` and `create`. Others are refused. */
export function wrapModel<T extends object>(control: Evaluator, model: T, options: AdapterOptions = {}): T {
  const named = options.methodName === undefined ? options.methods : [options.methodName];
  const wanted = named ?? MODEL_METHODS;
  const paths = ["", ...wanted].filter((path) => hasMethod(model, path));
  if (paths.length === 0) throw misuse("adapter_unsupported", `the model has none of the methods ${wanted.join(", ")}`);
  return guardMethods(model, paths, modelRoute(control, options), options);
}

/** Returns a function that calls `runModel`. */
export function protectModel<In, Out>(
  control: Evaluator,
  execute: Execute<In, Out>,
  options: AdapterOptions = {},
): (request: In, options?: RunOptions) => Promise<ModelRunResult<Out>> {
  checkMode(options.mode);
  return async (request, given) => runModel(control, request, execute, mergeCallOptions(options, given));
}

export interface ModelMiddleware {
  /** Enforces the point and gives its result. Go on with `value`, which has any transform applied. */
  preModelCall<T>(request: T, options?: RunOptions): Promise<InterventionPointResult & { value: T }>;
  postModelCall<T>(response: T, options?: AdapterOptions): Promise<InterventionPointResult & { value: T }>;
  run<In, Out>(request: In, execute: Execute<In, Out>, options?: RunOptions): Promise<ModelRunResult<Out>>;
  wrap<T extends object>(model: T, options?: AdapterOptions): T;
}

/** For frameworks that have a hook before a model call and another after it. */
export function createModelMiddleware(control: Evaluator, defaults: AdapterOptions = {}): ModelMiddleware {
  const merge = (given?: AdapterOptions) => mergeOptions(defaults, given);
  return {
    async preModelCall(request, given) {
      const { result, value } = await passAlone(control, "pre_model_call", request, merge(given));
      return { ...result, value };
    },
    async postModelCall(response, given) {
      const merged = merge(given);
      const request = merged.modelRequest ?? merged.model_request;
      const options = request === undefined ? merged : mergeOptions(merged, { snapshot: { model_request: request } });
      const { result, value } = await passAlone(control, "post_model_call", response, options);
      return { ...result, value };
    },
    run: (request, execute, given) => runModel(control, request, execute, merge(given)),
    wrap: (model, given) => wrapModel(control, model, merge(given)),
  };
}

type UnsupportedAdapter = Record<"guard" | "guardAgent" | "wrapModel" | "wrapTool", (...args: unknown[]) => never>;

/** An adapter whose every method blocks, for a framework that cannot be guarded. */
export function createUnsupportedFrameworkAdapter(frameworkName: string): UnsupportedAdapter {
  const block = (): never => {
    throw unsupportedRoute(`there is no adapter for ${frameworkName}; use guardRun, guardModelCall or guardTool`);
  };
  return { guard: block, guardAgent: block, wrapModel: block, wrapTool: block };
}
