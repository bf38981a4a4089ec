// The Vercel AI SDK. Its functions are guarded whole, so that no call can have guarded tools and a bare model.
import type { AgentAdapterOptions } from "../adapters/kit/guard.js";
import { Adapter } from "../adapters/kit/run.js";
import { requireHooks, unsupportedVersion } from "../adapters/kit/versions.js";
import type { AgentControl } from "../control.js";
import { Generation } from "./ai-generation.js";
import type { Agent, Sdk, Settings } from "./ai-types.js";

type Guarded = "generateText" | "streamText" | "ToolLoopAgent";

/**
 * Takes the module `ai`, and returns its `generateText`, `streamText` and `ToolLoopAgent` under the policy.
 * The options `session` and `snapshot` are given a call's `runtimeContext`.
 */
// eslint-disable-next-line @typescript-eslint/no-explicit-any -- Only the application knows its context's type.
export function guardAI<Module extends Record<Guarded, unknown>, Context = any>(
  control: AgentControl,
  ai: Module,
  options: AgentAdapterOptions<Context> = {},
): Pick<Module, Guarded> {
  const sdk = checked(ai);
  const adapter = new Adapter(control, options) as Adapter;
  const begin = (call: Settings) => new Generation(sdk, adapter, call.abortSignal);

  class ToolLoopAgent extends sdk.ToolLoopAgent {
    readonly #settings: Settings;

    constructor(settings: Settings) {
      super(settings);
      this.#settings = { ...settings };
    }

    override generate(call: Settings): Promise<unknown> {
      const generation = begin(call);
      return generation.ending(() => this.#agentFor(generation).generate(call));
    }

    override stream(call: Settings): Promise<unknown> {
      const generation = begin(call);
      return this.#agentFor(generation).stream(generation.showingBlocks(call));
    }

    /** The guard comes last, since `prepareCall` can replace the model and the tools. */
    #agentFor(generation: Generation): Agent {
      const own = this.#settings.prepareCall;
      const prepareCall = async (given: Settings) => generation.guard((await own?.(given)) ?? given);
      return new sdk.ToolLoopAgent({ ...this.#settings, prepareCall });
    }
  }

  return {
    ToolLoopAgent,
    generateText(call: Settings) {
      const generation = begin(call);
      return generation.ending(() => sdk.generateText(generation.guard(call)));
    },
    streamText(call: Settings) {
      const generation = begin(call);
      return sdk.streamText(generation.showingBlocks(generation.guard(call)));
    },
  };
}

function checked(ai: unknown): Sdk {
  if (!("generateText" in Object(ai))) throw new TypeError('give guardAI the module, from: import * as ai from "ai"');
  requireHooks("ai", ai, "streamText", "ToolLoopAgent", "wrapLanguageModel", "asSchema", "gateway");
  const sdk = ai as Sdk;
  // The model interface changes with each major version, and only the one with "v4" has `toolApproval`.
  const version = sdk.wrapLanguageModel({ model: { specificationVersion: "v3" }, middleware: {} }).specificationVersion;
  if (version !== "v4") throw unsupportedVersion("ai", `has the model interface ${version} and not the v4 of ai 7`);
  return sdk;
}
