import { defineMember } from "../convert.js";
import { unsupportedRoute } from "../errors.js";
import type { Evaluator } from "../machine.js";
import { mergeOptions } from "../options.js";
import type { Method } from "../proxy.js";
import { copyWith, type FrameworkOptions, listOf, member, methodOf, newGuard } from "./guard.js";
import { guardClient, type Provider } from "./provider-client.js";
import { newToolLoop } from "./tool-loop.js";
import { guardPlainTool, guardToolMethod, type ReadCall, toolNameOf } from "./tools.js";

const ANTHROPIC: Provider = {
  endpoints: { "/v1/messages": "anthropic_messages" },
  resources: ["messages", "beta.messages"],
  toolLoop: {
    path: "beta.messages.toolRunner",
    run(guard, start, [params, options]) {
      const loop = newToolLoop(guard);
      const guardTool = (tool: unknown) => {
        const run = methodOf(tool, "run");
        if (run === undefined) return tool;
        const name = member(tool, "name");
        if (typeof name !== "string") throw unsupportedRoute("the calls of a toolset are not guarded", "pre_tool_call");
        return copyWith(tool as object, { run: loop.guardTool(run, tool, readRun(name)) });
      };
      const guardParams = (given: unknown) => ({ ...(given as object), tools: listOf(given, "tools").map(guardTool) });
      const runner = start(loop.modelGuard)(guardParams(params), options) as object;
      const intercept = (name: string, change: (argument: unknown) => unknown) => {
        const original = methodOf(runner, name);
        if (original) defineMember(runner, name, (...args: unknown[]) => original.apply(runner, args.map(change)));
      };
      intercept("addTools", guardTool);
      intercept("setMessagesParams", (given) =>
        typeof given === "function" ? (old: unknown) => guardParams((given as Method)(old)) : guardParams(given),
      );
      return runner;
    },
  },
};

function readRun(name: string): ReadCall {
  return (original, [args, context]) => ({
    name,
    id: member(context, "toolUse", "id"),
    args,
    context,
    execute: (judged) => original(judged, context),
    // The runner marks a result as an error when the tool throws.
    report(text) {
      throw new Error(text);
    },
  });
}

/** Guards Messages, streamed or not and also under `beta`, and the tools of `toolRunner`. Other requests are refused. */
export function wrapAnthropicClient<T extends object>(
  control: Evaluator,
  client: T,
  options: FrameworkOptions = {},
): T {
  return guardClient(newGuard(control, options), client, ANTHROPIC);
}

/** Guards a runnable tool's `run`; or a function; or an object's `execute`, `call`, `invoke` and `handler`. */
export function wrapAnthropicTool<T extends object>(control: Evaluator, tool: T, options: FrameworkOptions = {}): T {
  const guard = newGuard(control, options);
  const run = methodOf(tool, "run");
  if (run === undefined || (options.methodName ?? options.methods) !== undefined) return guardPlainTool(guard, tool);
  return copyWith(tool, { run: guardToolMethod(run, tool, readRun(toolNameOf(tool, guard)), guard) });
}

interface MessagesClient<Request, Response> {
  messages: { create(request: Request, options?: never): Response };
}

/** `create` is overloaded, and only its last, widest signature can be inferred. */
type Answer<Request, Response> = Request extends { stream: true }
  ? Extract<Awaited<Response>, AsyncIterable<unknown>>
  : Exclude<Awaited<Response>, AsyncIterable<unknown>>;

/** Makes one guarded call of `messages.create`. */
export async function runAnthropicMessage<Params, Response, Request extends Params>(
  control: Evaluator,
  client: MessagesClient<Params, Response>,
  request: Request,
  requestOptions?: object,
  options?: FrameworkOptions,
): Promise<Answer<Request, Response>> {
  const { messages } = wrapAnthropicClient(control, client, options);
  return (await messages.create(request, requestOptions as never)) as Answer<Request, Response>;
}

export function createAnthropicAdapter(control: Evaluator, defaults: FrameworkOptions = {}) {
  const merge = (given?: FrameworkOptions) => mergeOptions(defaults, given);
  return {
    wrapClient: <T extends object>(client: T, options?: FrameworkOptions) =>
      wrapAnthropicClient(control, client, merge(options)),
    wrapTool: <T extends object>(tool: T, options?: FrameworkOptions) =>
      wrapAnthropicTool(control, tool, merge(options)),
    run: <Params, Response, Request extends Params>(
      client: MessagesClient<Params, Response>,
      request: Request,
      requestOptions?: object,
      options?: FrameworkOptions,
    ) => runAnthropicMessage(control, client, request, requestOptions, merge(options)),
  };
}
