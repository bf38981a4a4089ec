// One call of a wrapped runnable.
import { FLOWS } from "../generated.js";
import type { Method } from "../proxy.js";
import type { InterventionPoint } from "../types.js";
import { anySignal, type Guard, listOf, member, methodOf } from "./guard.js";
import { openFlow, Passage } from "./kit/passage.js";
import { type Run, startWrapped } from "./kit/run.js";
import { currentScope, inside, scopeOf } from "./kit/scope.js";
import { forConfig, inheritedConfig, onlyAnswers } from "./langchain-config.js";
import { enlistToolsIn, refuseHiddenTool } from "./langchain-tools.js";
import { withClasses } from "./langchain-values.js";

const ENCLOSING_RUN = Symbol("the run around a call");

/** A model's block ends the guarded run around it, and the model is not called in one that has ended. */
export function withinRun(guard: Guard): Guard {
  return { ...guard, latch: (currentScope().notes.get(ENCLOSING_RUN) as Run | undefined)?.guard.latch };
}

export class WrappedRun {
  /** The points that the result passes. */
  readonly after: readonly InterventionPoint[];
  readonly #runnable: object;
  readonly #passage: Passage;
  #isAnswer = false;

  private constructor(
    runnable: object,
    /** Unlike the run's, its signal does not abort on a block. */
    readonly guard: Guard,
    readonly run: Run,
    /** The caller's, without this package's options. */
    readonly config: unknown,
  ) {
    const kind = guard.options.flow ?? "turn";
    this.#runnable = runnable;
    this.after = FLOWS[kind].map(({ point }) => point).filter((point) => ["post_model_call", "output"].includes(point));
    this.#passage = new Passage([kind === "model" ? withinRun(guard) : guard], (each) => openFlow(each, { kind }));
  }

  static async open(base: Guard, runnable: object, given: unknown): Promise<WrappedRun> {
    const [guard, config] = forConfig(base, given, inheritedConfig(runnable, given));
    return new WrappedRun(runnable, guard, await startWrapped(guard), config);
  }

  async invoke(method: Method, given: unknown): Promise<unknown> {
    const input = await this.begin(given);
    // The tag keeps a model's tokens out of the stream of a graph around it.
    const tags = [...listOf(this.config, "tags"), "nostream"];
    const output = this.shown(await this.acting(() => this.start(method, input, { tags })));
    return this.finish(output);
  }

  /** Returns the input to run with. */
  async begin(given: unknown): Promise<unknown> {
    this.#isAnswer = this.guard.options.pauseForApproval === true && onlyAnswers(given);
    const point = this.guard.options.flow === "model" ? "pre_model_call" : "input";
    return (this.run.input = this.#isAnswer ? given : withClasses(point, await this.#passage.enter(given), given));
  }

  /** Calls the runnable with its tools guarded. `more` adds to its config, and `listeners` to the run's callback. */
  start(
    method: Method,
    input: unknown,
    more: { signal?: AbortSignal; tags?: unknown; streamMode?: unknown },
    listeners = {},
  ) {
    const { run, config } = this;
    const outer = scopeOf(run);
    const notes = new Map([[ENCLOSING_RUN, run]]);
    const scope = { guards: { ...outer.guards, model: currentScope().guards.model }, notes };
    if (member(this.#runnable, "lc_runnable") !== true && member(this.#runnable, "graph") === undefined) {
      return inside(scope, () => method(input, config));
    }
    if (scope.guards.tool.length > 0) enlistToolsIn(this.#runnable);
    // A retry or a fallback would take a block for a failure, and carry on.
    const refuseIfStopped = () => {
      run.throwIfStopped();
    };
    const watch = {
      name: "libacs",
      raiseError: true,
      awaitHandlers: true,
      handleChainStart: refuseIfStopped,
      handleChatModelStart: refuseIfStopped,
      handleToolStart: (...details: unknown[]) => {
        refuseHiddenTool(details[2], details[6]);
      },
      ...listeners,
    };
    const given = member(inheritedConfig(this.#runnable, config), "callbacks");
    const callbacks = methodOf(given, "copy")?.call(given, [watch], true) ?? [given ?? [], watch].flat();
    const signal = anySignal(run.signal, more.signal);
    return inside(scope, () => method(input, { ...(config as object), ...more, signal, callbacks }));
  }

  /** Whatever the runnable made of a block, the block is how the run ends. */
  acting<T>(work: () => T | PromiseLike<T>): Promise<T> {
    return this.#passage.acting(async () => {
      try {
        return await work();
      } finally {
        this.run.throwIfStopped();
      }
    });
  }

  abandon(): Promise<void> {
    return this.#passage.reportFailure();
  }

  /** Returns the result as the final verdict permits it. */
  async finish(output: unknown): Promise<unknown> {
    const alone = (kind: InterventionPoint) => new Passage([this.run.guard], (guard) => openFlow(guard, { kind }));
    let judged = output;
    for (const passage of this.#isAnswer ? this.after.map(alone) : [this.#passage])
      judged = await passage.leave(judged);
    return withClasses(this.after.at(-1) ?? "output", judged, output);
  }

  /** What the policy and the caller get of a graph's state. */
  shown(state: unknown): unknown {
    const messages = listOf(state, "messages");
    const lastTurn = messages.findLastIndex((message) => member(message, "type") === "human");
    if (this.guard.options.historyInOutput !== false || lastTurn < 0) return state;
    return { ...(state as object), messages: messages.slice(lastTurn + 1) };
  }
}
