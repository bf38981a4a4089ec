// A run of `@openai/agents`, from its input to its final output.
import { misuse } from "../errors.js";
import type { Method } from "../proxy.js";
import { listOf, member, methodOf } from "./guard.js";
import type { Run } from "./kit/run.js";
import { inside, type Scope } from "./kit/scope.js";
import { requireHooks, unsupportedVersion } from "./kit/versions.js";
import { isRunner, isRunState, prepareRun } from "./openai-agents-hooks.js";
import { MODEL_WAS_REACHED } from "./openai-agents-model.js";
import { FRAMEWORK, requireAnnouncedTools } from "./openai-agents-rehearsal.js";
import { concludeStream, replaceFinalOutput } from "./openai-agents-result.js";

/** One call of a runner's method. `input` may be a `RunState`. */
export class RunCall {
  constructor(
    readonly runner: unknown,
    readonly method: Method,
    readonly agent: unknown,
    readonly input: unknown,
    public options: unknown,
  ) {
    if (!isRunState(input)) return;
    // A state shows its live context and its input in no other way.
    requireHooks(FRAMEWORK, input, "_context", "_originalInput");
    if (listOf(input, "pendingInput").length > 0) {
      throw misuse("adapter_unsupported", "input that was added to a RunState cannot be guarded");
    }
  }

  get originalInput(): unknown {
    return isRunState(this.input) ? member(this.input, "_originalInput") : this.input;
  }

  /** The application's own. The runner ignores the option when it resumes a state. */
  get context(): unknown {
    const given = isRunState(this.input) ? member(this.input, "_context") : member(this.options, "context");
    return (methodOf(given, "isToolApproved") ? member(given, "context") : given) ?? {};
  }

  /** A session may have to ask a server for its id. */
  async conversationId(): Promise<unknown> {
    const session = member(this.options, "session");
    return (
      (await methodOf(session, "getSessionId")?.call(session)) ??
      member(this.options, "conversationId") ??
      member(this.input, "_conversationId") ??
      member(this.runner, "config", "groupId")
    );
  }

  /** Starts the framework's run on an input that has been judged. */
  async make(run: Run, scope: Scope, judged: unknown): Promise<unknown> {
    const { runner, method, agent, input } = this;
    if (isRunner(runner)) requireHooks(FRAMEWORK, agent, "getAllTools", "on");
    if (scope.guards.tool.length > 0 && methodOf(agent, "getAllTools")) await requireAnnouncedTools(agent);
    if (isRunState(input) && judged !== this.originalInput) Reflect.set(input, "_originalInput", judged);
    const options = { ...(this.options as object), signal: run.signal };
    try {
      return await inside(scope, () => {
        prepareRun(runner, agent, input);
        return method(agent, isRunState(input) ? input : judged, options);
      });
    } finally {
      // The runner puts what a tool throws inside an error of its own, or tells the model.
      if (!member(options, "stream")) run.throwIfStopped();
    }
  }

  /** As `make`, with `output` judged as a model gives its text, and so before the framework's session keeps it. */
  async makeSpeaking(run: Run, scope: Scope): Promise<unknown> {
    const result = (await this.make(run, scope, run.input)) as object;
    const requireModel = () => {
      if (scope.notes.has(MODEL_WAS_REACHED) || isRunState(this.input)) return;
      run.stop(unsupportedVersion(FRAMEWORK, "called a model that the adapter was not asked for"));
    };
    // A model's answer has passed already, so this judges what a tool or an error handler gave.
    const conclude = async (readOutput: () => unknown) => {
      if (listOf(result, "rawResponses").length > 0) requireModel();
      if (listOf(result, "interruptions").length > 0) return;
      const output = readOutput();
      const judged = output === undefined ? output : await run.judgeOutput(output);
      replaceFinalOutput(result, output, judged);
    };
    if (member(this.options, "stream")) concludeStream(result, run, requireModel, conclude);
    else await conclude(() => member(result, "finalOutput"));
    return result;
  }
}
