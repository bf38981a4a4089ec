// A runner for the OpenAI Agents SDK. It imports nothing of the framework: loading a second copy of that
// would reset the host's tracing, and its classes would not be those of the host's agents.
import { anySignal, listOf, member } from "../adapters/guard.js";
import type { AgentAdapterOptions } from "../adapters/kit/guard.js";
import { Adapter } from "../adapters/kit/run.js";
import { scopeOf } from "../adapters/kit/scope.js";
import { hookAgent, hookConfig, isRunner, isRunState } from "../adapters/openai-agents-hooks.js";
import { RunCall } from "../adapters/openai-agents-run.js";
import { noteAgentTool } from "../adapters/openai-agents-tool.js";
import type { AgentControl } from "../control.js";
import type { Method } from "../proxy.js";

interface AnyRunner {
  run(agent: never, input: never, options?: never): Promise<unknown>;
}

/** Guards the runs that it starts on the host's `Runner`. Those that the host starts itself are left alone. */
// eslint-disable-next-line @typescript-eslint/no-explicit-any -- Only the application knows its context's type.
export class AcsRunner<Runner extends AnyRunner = AnyRunner, Context = any> {
  /** As `Runner.run`. A blocked input rejects it, and a later block of a streamed run fails the stream. */
  readonly run: Runner["run"];

  constructor(control: AgentControl, runner: Runner, options: AgentAdapterOptions<Context> = {}) {
    if (!isRunner(runner)) throw new TypeError("pass a Runner of @openai/agents, such as new Runner()");
    const adapter = new Adapter(control, options);
    this.run = async (agent: unknown, input: unknown, runOptions?: unknown) => {
      const call = new RunCall(runner, (runner.run as Method).bind(runner), agent, input, runOptions);
      const conversationId = options.session ? await call.conversationId() : undefined;
      const run = await adapter.start(call.context as Context, conversationId, anySignal(member(runOptions, "signal")));
      const hasBegun = isRunState(input) && listOf(input, "_modelResponses").length > 0;
      run.input = hasBegun ? call.originalInput : await run.judgeInput(call.originalInput);
      return call.makeSpeaking(run, scopeOf(run, { speaks: true }));
    };
  }
}

/** Returns the agent. An `AcsRunner` guards its calls inside each tool that its `asTool` makes from now on. */
export function nestedAgent<Agent extends { asTool(options: never): object }>(agent: Agent): Agent {
  hookAgent(agent);
  const { asTool } = Object.getPrototypeOf(agent) as { asTool: Method };
  const value = (options: object) => {
    const runConfig = { ...(member(options, "runConfig") as object) };
    hookConfig(runConfig);
    const tool = asTool.call(agent, { ...options, runConfig }) as object;
    noteAgentTool(tool);
    return tool;
  };
  return Object.defineProperty(agent, "asTool", { value, writable: true, configurable: true });
}
