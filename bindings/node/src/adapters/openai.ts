import type { Evaluator } from "../machine.js";
import { copyWith, type FrameworkOptions, listOf, member, methodOf, newGuard } from "./guard.js";
import { guardClient, type Provider } from "./provider-client.js";
import { newToolLoop, type ToolLoop } from "./tool-loop.js";
import { type ReadCall, withParsedArguments } from "./tools.js";

const OPENAI: Provider = {
  endpoints: { "/chat/completions": "openai_chat", "/responses": "openai_responses" },
  resources: ["chat.completions", "responses", "beta.responses"],
  toolLoop: {
    path: "chat.completions.runTools",
    run(guard, start, [params, options]) {
      const loop = newToolLoop(guard);
      const tools = listOf(params, "tools").map((tool) => guardFunction(loop, tool as object));
      return start(loop.modelGuard)({ ...(params as object), tools }, options);
    },
  },
};

function guardFunction(loop: ToolLoop, tool: object): object {
  const definition = member(tool, "function") as object;
  const callback = methodOf(tool, "$callback");
  const method = callback ?? methodOf(definition, "function");
  if (method === undefined) return tool;
  const name = (member(definition, "name") as string | undefined) || method.name;
  const isParsed = callback !== undefined || methodOf(definition, "parse") !== undefined;
  const read: ReadCall = (original, [args, ...rest]) => {
    const call = { name, args, execute: (judged: unknown) => original(judged, ...rest), report: String };
    return isParsed ? call : withParsedArguments(call);
  };
  const guarded = loop.guardTool(method, definition, read);
  return copyWith(tool, callback ? { $callback: guarded } : { function: { ...definition, name, function: guarded } });
}

/** Guards chat completions and Responses, streamed or not, and the tools of `runTools`. Other requests are refused. */
export function wrapOpenAIClient<T extends object>(control: Evaluator, client: T, options: FrameworkOptions = {}): T {
  return guardClient(newGuard(control, { ...options, flow: options.flow ?? "model" }), client, OPENAI);
}
