// One call of `generateText`, `streamText` or an agent, as a run of the kit.
import { rebuilding } from "../adapters/kit/model-call.js";
import type { Adapter, Run } from "../adapters/kit/run.js";
import { guardedModel, withBase64 } from "./ai-model.js";
import { Tools } from "./ai-tools.js";
import type { Message, Part, Sdk, Settings, Step } from "./ai-types.js";

const fromUser = (messages: readonly Message[]) => messages.filter(({ role }) => role === "user");

export class Generation {
  readonly #sdk: Sdk;
  readonly #adapter: Adapter;
  readonly #signal: AbortSignal | undefined;
  #run: Run | undefined;
  /** The user's messages that the call was given, as `input` changed them. */
  #redacted: Message[] | undefined;

  constructor(sdk: Sdk, adapter: Adapter, signal: AbortSignal | undefined) {
    [this.#sdk, this.#adapter, this.#signal] = [sdk, adapter, signal];
  }

  /** Returns settings whose every step is guarded. `streamText` cannot wait, so the first hook starts the run. */
  guard(settings: Settings): Settings {
    let starting: Promise<Run> | undefined;
    const started = () => (starting ??= this.#start(settings, tools));
    const tools: Tools = new Tools(this.#sdk, settings, started);
    const prepareStep = async (given: Step) => {
      const run = await started();
      run.throwIfStopped();
      tools.isResuming = false;
      const step = await this.#withJudgedInput(run, given);
      const own = await settings.prepareStep?.(step);
      const model = guardedModel(this.#sdk, run, own?.model ?? step.model);
      return { ...own, model, messages: own?.messages ?? step.messages };
    };
    return { ...settings, ...tools.settings, prepareStep };
  }

  /** The SDK hands a tool's exception to the model, and puts the error of a second attempt inside its own. */
  async ending<T>(generate: () => Promise<T>): Promise<T> {
    try {
      return await generate();
    } finally {
      this.#run?.throwIfStopped();
    }
  }

  /** Likewise for a stream, in which a block that ends the run is a part of type `error`. */
  showingBlocks(call: Settings): Settings {
    let isShown = false;
    const transform = (part: Part, stream: TransformStreamDefaultController<Part>) => {
      const error: unknown = this.#run?.guard.latch.signal.reason;
      if (part.type === "finish" && error !== undefined && !isShown) stream.enqueue({ type: "error", error });
      isShown ||= part.type === "error" && part.error === error;
      stream.enqueue(part);
    };
    const own = [call.experimental_transform ?? []].flat();
    return { ...call, experimental_transform: [() => new TransformStream({ transform }), ...own] };
  }

  /** The application keeps the history and sends it all again, so `input` sees each of the user's messages. */
  async #start({ prompt, messages, runtimeContext }: Settings, tools: Tools): Promise<Run> {
    const run = (this.#run = await this.#adapter.start(runtimeContext ?? {}, undefined, this.#signal));
    tools.requireGuardable(run);
    if (typeof prompt !== "string") this.#redacted = await judgeMessages(run, fromUser(prompt ?? messages ?? []));
    else if ((await run.judgeInput(prompt)) !== prompt) this.#redacted = [{ role: "user", content: run.input }];
    return run;
  }

  /** The SDK carries a step's messages on to the next, so a replacement lasts. */
  async #withJudgedInput(run: Run, step: Step): Promise<Step> {
    const steering = step.experimental_steeringMessages ?? [];
    const steered = steering.length > 0 ? await judgeMessages(run, steering) : undefined;
    if (this.#redacted === undefined && steered === undefined) return step;
    const judged = new Map([
      ...fromUser(step.initialMessages).map((message, index) => [message, this.#redacted?.[index]] as const),
      ...steering.map((message, index) => [message, steered?.[index]] as const),
    ]);
    const replace = (messages: Message[]) => messages.map((message) => judged.get(message) ?? message);
    const lists = { messages: replace(step.messages), initialMessages: replace(step.initialMessages) };
    return { ...step, ...lists, ...(steered && { experimental_steeringMessages: steered }) };
  }
}

/** Returns nothing if they pass unchanged. */
async function judgeMessages(run: Run, messages: Message[]): Promise<Message[] | undefined> {
  const shown = withBase64(messages);
  const judged = await run.judgeInput(shown);
  if (judged === shown) return undefined;
  return rebuilding("input", () => {
    if (judged.length !== shown.length || fromUser(judged).length !== shown.length) throw new RangeError();
    return judged;
  });
}
