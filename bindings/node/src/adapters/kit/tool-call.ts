// One tool call of an agent, from its arguments to its result or its error.
import { types } from "node:util";
import { isPlainObject } from "../../convert.js";
import { AgentControlBlockedError, AgentControlInterruptionError, pausesFramework } from "../../errors.js";
import { type Execute, toolAction } from "../../flows.js";
import type { Action, Flow } from "../../loop.js";
import { operate } from "../../native.js";
import { ApprovalResolution, type Awaitable, type InterventionPointResult, type JsonValue } from "../../types.js";
import { type Guard, withSnapshot } from "./guard.js";
import { openFlow, pass, Passage } from "./passage.js";
import { asText } from "./text.js";

/** What a person is asked. Its members are spelt as in every SDK, since a saved run can hold it. */
export interface Question {
  tool_call: { name: string; id?: string; args: JsonValue };
  reason: string | null;
  message: string | null;
}

/** Gives nothing until a person has answered. */
export type Approval = (
  question: Question,
) => Awaitable<boolean | { approved: boolean; approver?: string } | undefined>;

export interface Approving {
  /** Looks for the framework's answer. Without it, a call cannot pause. */
  approval?: Approval;
  /** Says that the framework has had this very call approved for a reason of its own. */
  confirmed?: boolean;
}

/** How a framework's own failures differ from a tool's. */
export interface Failures {
  /** Whether an exception is the framework's way to steer a run. It is then neither judged nor a failure. */
  passes?: (error: unknown) => boolean;
  /** @internal Whether the framework made this result out of the tool's exception. */
  isHandledError?: (result: unknown) => boolean;
}

interface Settings extends Approving {
  /** Set if the result must stay a result of the Model Context Protocol. */
  mcp?: boolean;
  /** Has an id made up if neither the framework nor the options give one. */
  needsId?: boolean;
  /** False if no model is there to be told of a block. */
  isReportable?: boolean;
}

let unnamedCalls = 0;

/** A call waits for a person. The adapter pauses its framework, and shows the `question`. */
export class ToolPaused extends AgentControlInterruptionError {
  override name = "ToolPaused";
  declare readonly question: Question;

  constructor(question: Question, result: InterventionPointResult) {
    super("Agent Control Specification paused pre_tool_call pending approval.", "pre_tool_call", result);
    // Loggers print an error's enumerable members, and this one holds the arguments.
    Object.defineProperty(this, "question", { value: question });
  }
}

export class ToolCall {
  readonly #guards: readonly Guard[];
  readonly #actionOf: (guard: Guard) => Action;
  readonly #settings: Settings;
  readonly #passage: Passage;
  #question: Question | undefined;
  #hasArguments = false;

  /** @internal */
  constructor(guards: readonly Guard[], name: string, id: string | undefined, settings: Settings = {}) {
    [this.#guards, this.#settings] = [guards, settings];
    const fallbackId = settings.needsId && id === undefined ? `acs-${name}-${++unnamedCalls}` : undefined;
    this.#actionOf = ({ options }) => ({
      ...toolAction(options.toolName ?? name, { toolCallId: id ?? options.toolCallId ?? fallbackId }),
      settings: { mcp: settings.mcp },
    });
    const endsRun = (stop: unknown) =>
      stop instanceof AgentControlBlockedError ? !this.reports(stop) : this.#question === undefined;
    this.#passage = new Passage(guards, (guard) => this.#open(guard), endsRun);
  }

  /** Judges the arguments, runs the tool, and judges its result or its exception. */
  async run<In, Out>(args: In, execute: Execute<In, Out>, failures?: Failures): Promise<Out> {
    return this.finish(await this.judgeArguments(args), execute, failures);
  }

  /** @internal Runs the tool on arguments that have been judged, and judges its result or its exception. */
  async finish<In, Out>(args: In, execute: Execute<In, Out>, failures: Failures = {}): Promise<Out> {
    let result: Out;
    try {
      result = await execute(args);
    } catch (error) {
      throw failures.passes?.(error) ? error : await this.judgeException(error);
    }
    return failures.isHandledError?.(result) ? this.judgeError(result) : this.judgeResult(result);
  }

  /** Returns the arguments to run with. It throws `ToolPaused` if a person has yet to answer. */
  async judgeArguments<T>(args: T): Promise<T> {
    this.#hasArguments = true;
    try {
      return await this.#passage.enter(args);
    } catch (error) {
      const { stop } = this.#passage;
      if (this.#question === undefined || stop === undefined || stop instanceof AgentControlBlockedError) throw error;
      throw new ToolPaused(this.#question, stop.result);
    }
  }

  judgeResult<T>(result: T): Promise<T> {
    return this.#passage.leave(result);
  }

  /**
   * Judges what the model would be told of a failure.
   * Give the model's `args` if the framework rejected them before they could be judged.
   */
  judgeError<T>(told: T, args: unknown = null): Promise<T> {
    const alone = (guard: Guard) => {
      const call = { tool_call: { ...this.#actionOf(guard).tool, args } };
      return openFlow(withSnapshot(guard, call), { kind: "post_tool_call" });
    };
    return this.#passage.judging(async () => {
      let value = told;
      for (const flow of (this.#hasArguments ? this.#passage.flows : this.#guards.map(alone)).toReversed()) {
        value = (await pass(flow, { type: "failed", value })).value as T;
      }
      return value;
    });
  }

  /** Returns the exception to throw in its place. */
  async judgeException(error: unknown, args?: unknown): Promise<unknown> {
    if (error instanceof AgentControlInterruptionError || pausesFramework(error)) {
      await this.#passage.reportFailure();
      return error;
    }
    const isError = error instanceof Error || types.isNativeError(error);
    const told = isError ? error.message : error;
    const judged = await this.judgeError(told, args);
    if (judged === told) return error;
    return isError ? saying(error, asText(judged)) : judged;
  }

  /** @internal Whether an error is this call's own block, and goes to the model as the tool's error. */
  reports(error: unknown): error is AgentControlBlockedError {
    const chosen = this.#guards.findLast(({ options }) => options.onBlockedTool)?.options.onBlockedTool;
    const isOwn = error === this.#passage.stop && error instanceof AgentControlBlockedError;
    return isOwn && chosen === "report" && this.#settings.isReportable !== false;
  }

  /** Returns what to tell the model of a block. It throws any other error, and a block that must end the run. */
  report(error: unknown): string {
    if (!this.reports(error)) throw error;
    // Diagnostics are for the host, so they are left out.
    const { reason, message } = error.result.verdict;
    return `Blocked by policy at ${error.interventionPoint}${reason ? `: ${reason}` : ""}${message ? `\n${message}` : ""}`;
  }

  /** Tells the session and the audit that a permitted call will have no result. */
  reportFailure(): Promise<void> {
    return this.#passage.reportFailure();
  }

  #open(guard: Guard): Flow {
    const { approval, confirmed } = this.#settings;
    const action = this.#actionOf(guard);
    if (!guard.options.pauseForApproval || approval === undefined) return openFlow(guard, action);
    return openFlow(guard, {
      ...action,
      settings: { ...action.settings, confirmed },
      pause: (escalation) => this.#ask(approval, escalation),
    });
  }

  async #ask(approval: Approval, { verdict, policyInput, actionIdentity }: InterventionPointResult) {
    const { snapshot } = Object(policyInput) as { snapshot?: Pick<Question, "tool_call"> };
    const shown = { tool_call: snapshot?.tool_call, reason: verdict.reason ?? null, message: verdict.message ?? null };
    const question = shown as Question;
    const answer: unknown = await approval(question);
    if (answer === undefined || answer === null) {
      this.#question = question;
      return ApprovalResolution.suspend(undefined, actionIdentity);
    }
    const { approved, approver } = (isPlainObject(answer) ? answer : { approved: answer }) as {
      approved: unknown;
      approver?: string;
    };
    if (approved === true) return ApprovalResolution.allow(actionIdentity, approver);
    return approved === false ? ApprovalResolution.deny(approver) : undefined;
  }
}

/** Gives arguments the types and defaults of a JSON Schema. If they cannot have them, its error is for the model. */
export function coerceArguments(schema: unknown, args: unknown): JsonValue {
  let answer: { arguments: JsonValue } | { problem: string };
  try {
    answer = operate("coerce_arguments", { schema, arguments: args }) as typeof answer;
  } catch {
    throw new TypeError("Invalid arguments: they are not JSON data");
  }
  if ("problem" in answer) throw new TypeError(`Invalid arguments: ${answer.problem}`);
  return answer.arguments;
}

/** Keeps the class, name and code, since a framework chooses what to do by them. Its other members could hold the text. */
function saying(original: Error, text: string): Error {
  const kept = (value: unknown) => ({ value, writable: true, configurable: true });
  const error = Object.setPrototypeOf(new Error(text), Object.getPrototypeOf(original) as object) as Error;
  const code: unknown = Reflect.get(original, "code");
  return Object.defineProperties(error, {
    name: kept(original.name),
    ...(typeof code === "number" && { code: kept(code) }),
  });
}
