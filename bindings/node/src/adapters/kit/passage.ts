// The way of one action through each guard that covers it.
import { AgentControlInterruptionError } from "../../errors.js";
import type { Execute } from "../../flows.js";
import { type Action, Flow, type Passed } from "../../loop.js";
import { Machine } from "../../machine.js";
import { type FlowEvent, valueEvent } from "../../protocol.js";
import { flowOptions, type Guard } from "./guard.js";

export function openFlow(guard: Guard, action: Action): Flow {
  return new Flow(Machine.of(guard.control), action, flowOptions(guard));
}

/** Takes an event as far as the next work of the host's. */
export async function pass(flow: Flow, event: FlowEvent): Promise<Passed> {
  return (await flow.run(event)).at(-1) as Passed;
}

export class Passage<F extends Flow = Flow> {
  /** The outermost guard's comes first. */
  readonly flows: readonly F[];
  /** What stopped this action, unless that was the end of its run. */
  stop: AgentControlInterruptionError | undefined;
  readonly #guards: readonly Guard[];
  readonly #endsRun: (stop: AgentControlInterruptionError) => boolean;

  constructor(
    guards: readonly Guard[],
    open: (guard: Guard) => F,
    endsRun: (stop: AgentControlInterruptionError) => boolean = () => true,
  ) {
    [this.#guards, this.#endsRun] = [guards, endsRun];
    this.flows = guards.map(open);
  }

  /** Judges what goes into the action, and returns it after any transform. */
  enter<T>(subject: T): Promise<T> {
    return this.#through(this.flows, subject);
  }

  /** Judges what comes out of it. */
  leave<T>(outcome: T): Promise<T> {
    return this.#through(this.flows.toReversed(), outcome);
  }

  async around<In, Out>(subject: In, execute: Execute<In, Out>): Promise<Out> {
    const permitted = await this.enter(subject);
    return this.leave(await this.acting(() => execute(permitted)));
  }

  /** Surrounds the action, to report its failure. */
  async acting<T>(action: () => T | PromiseLike<T>): Promise<T> {
    try {
      return await action();
    } catch (error) {
      await this.reportFailure();
      throw error;
    }
  }

  /** Surrounds a judgement. It refuses one in a run that has ended, and ends the run on a block. */
  async judging<T>(judge: () => Promise<T>): Promise<T> {
    try {
      for (const { latch } of this.#guards) latch?.signal.throwIfAborted();
      return await judge();
    } catch (error) {
      if (error instanceof AgentControlInterruptionError) {
        this.stop = this.#guards.some(({ latch }) => latch?.signal.aborted) ? undefined : error;
        if (this.#endsRun(error)) for (const { latch } of this.#guards) latch?.abort(error);
      }
      // To a guard further out, that is how the action ended.
      await this.reportFailure();
      throw error;
    }
  }

  /** Tells the sessions and audits that the action failed or was given up, unless its end is known. */
  async reportFailure(): Promise<void> {
    for (const flow of this.flows) await flow.giveUp();
  }

  #through<T>(flows: readonly Flow[], given: T): Promise<T> {
    return this.judging(async () => {
      let value = given;
      for (const flow of flows) value = (await pass(flow, valueEvent(value))).value as T;
      return value;
    });
  }
}
