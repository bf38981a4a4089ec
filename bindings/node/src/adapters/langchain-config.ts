// What a run's config tells an adapter: the application's context, the thread, and a person's answers.
import { isPlainObject } from "../convert.js";
import { misuse, pausesFramework } from "../errors.js";
import { forCall, type Guard, member, methodOf } from "./guard.js";
import type { Approval } from "./kit/tool-call.js";

/** Returns the application's `context`, or else `configurable`, and the thread's id. */
export function runContext(config: unknown): [unknown, unknown] {
  const configurable = member(config, "configurable");
  return [member(config, "context") ?? configurable ?? {}, member(configurable, "thread_id")];
}

/** Adds what a call inherits from the graph around it, and the `configurable` of its own `withConfig`. */
export function inheritedConfig(runnable: object, given: unknown): object {
  const owner = member(runnable, "graph") ?? runnable;
  const ensured = member(methodOf(owner, "_getOptionsList")?.call(owner, given ?? {}, 1), "0") ?? given;
  const configurables = [member(owner, "config", "configurable"), member(ensured, "configurable")];
  return { ...(ensured as object), configurable: Object.assign({}, ...configurables) as object };
}

export function forConfig(guard: Guard, config: unknown, inherited = config): [Guard, unknown] {
  return forCall(guard, config, ...runContext(inherited));
}

/** Keeps values for as long as a graph's run lasts. LangGraph makes one `writer` for each run. */
export class PerRun<T> {
  readonly #runs = new WeakMap<object, Map<string, T>>();

  of(config: unknown): Map<string, T> {
    const run = methodOf(config, "writer") ?? {};
    const values = this.#runs.get(run) ?? new Map<string, T>();
    this.#runs.set(run, values);
    return values;
  }
}

/** They outlive a retry, which must not ask again: after another pause, the first answer would be read for the second. */
const answers = new PerRun<unknown>();

/**
 * Asks through LangGraph's `interrupt`, which hands out a task's answers by their order alone, and gives one that has
 * no key to every task. So an answer must name its call, unless no other can be waiting.
 */
export class Interrupts {
  /** What to throw if a call has to wait. */
  pause: unknown;
  /** Undefined outside a graph. */
  readonly approval: Approval | undefined;

  constructor(config: unknown, isAlone: boolean, stop: (error: Error) => never) {
    const interrupt = methodOf(config, "interrupt");
    const keyOf = (id: unknown) => JSON.stringify([member(config, "configurable", "checkpoint_ns"), id]);
    const given = answers.of(config);
    const ask = (question: Parameters<Approval>[0]): unknown => {
      const { id } = question.tool_call;
      const isNamed = member(config, "toolCall", "id") === id;
      while (!given.has(keyOf(id))) {
        const answer = interrupt?.(isAlone || !isNamed ? question : { ...question, answer_needs_id: true });
        given.set(keyOf(member(answer, "id") ?? (isAlone || !isNamed ? id : undefined)), answer);
      }
      return given.get(keyOf(id));
    };
    this.approval =
      interrupt &&
      ((question) => {
        try {
          return ask(question) as ReturnType<Approval>;
        } catch (error) {
          if (member(error, "lc_error_code") === "MISSING_CHECKPOINTER") stop(cannotPause());
          if (!pausesFramework(error)) throw error;
          this.pause = error;
          return undefined;
        }
      });
  }
}

function cannotPause(): Error {
  const advice = "give the graph one, or set pauseForApproval to false";
  return misuse("adapter_unsupported", `a pause for approval needs a checkpointer; ${advice}`, "pre_tool_call");
}

/** Whether a graph's input only answers such questions. It then lacks the shape that a policy on `input` expects. */
export function onlyAnswers(input: unknown): boolean {
  const resume = member(input, "resume");
  const steers = member(input, "update") !== undefined || [member(input, "goto") ?? []].flat().length > 0;
  if (member(input, "lg_name") !== "Command" || steers || !isPlainObject(resume)) return false;
  const isAnswer = (answer: unknown) =>
    isPlainObject(answer) &&
    typeof answer.approved === "boolean" &&
    Object.keys(answer).every((name) => ["approved", "approver", "id"].includes(name));
  return isAnswer(resume) || Object.values(resume).every(isAnswer);
}
