// The result of a run of `@openai/agents`, changed in place so that it stays of the framework's class.
import { Readable } from "node:stream";
import { defineMember, isPlainObject } from "../convert.js";
import { listOf, member } from "./guard.js";
import type { Run } from "./kit/run.js";
import { asText } from "./kit/text.js";

interface Streamed {
  completed: Promise<void>;
  cancelled: boolean;
  toStream(): ReadableStream<unknown>;
  toTextStream(): ReadableStream<unknown>;
}

/** The result's history and state repeat the final text, and a next turn is built from them. */
export function replaceFinalOutput(result: object, given: unknown, output: unknown): void {
  if (output === given) return;
  const step = member(result, "state", "_currentStep");
  const [before, after] = [member(step, "output"), asText(output)];
  const replaceIn = (container: unknown): void => {
    if (!Array.isArray(container) && !isPlainObject(container)) return;
    for (const [key, value] of Object.entries(container)) {
      if (value === before && ["text", "output", "output_text", "content"].includes(key)) {
        defineMember(container, key, after);
        // No policy saw these, and their tokens spell the text.
        for (const holder of [container, member(container, "providerData")]) {
          if (Array.isArray(member(holder, "logprobs"))) defineMember(holder as object, "logprobs", []);
        }
      } else replaceIn(value);
    }
  };
  if (typeof before === "string") {
    replaceIn([
      step,
      listOf(result, "rawResponses"),
      listOf(result, "newItems").map((item) => member(item, "rawItem")),
    ]);
  }
  defineMember(result, "finalOutput", output);
}

/** A streamed result ends only after `conclude`, and fails with the block that stopped its run. */
export function concludeStream(
  given: object,
  run: Run,
  beforeEvent: () => void,
  conclude: (readOutput: () => unknown) => Promise<void>,
): void {
  const result = given as Streamed;
  const inherited = (name: string): unknown => Reflect.get(Object.getPrototypeOf(result) as object, name, result);
  const [events, texts] = [result.toStream(), result.toTextStream.bind(result)];
  let [isJudged, failure]: [boolean, unknown] = [false, null];
  const completed = result.completed
    .finally(() => {
      run.throwIfStopped();
    })
    .then(async () => {
      await conclude(() => inherited("finalOutput"));
      isJudged = true;
    });
  completed.catch((error: unknown) => (failure = error));

  const concluding = (source: ReadableStream<unknown>) => {
    let reader: ReadableStreamDefaultReader<unknown> | undefined;
    const pull = async (controller: ReadableStreamDefaultController<unknown>) => {
      const next = await (reader ??= source.getReader()).read().catch(async (error: unknown) => {
        await completed;
        throw error;
      });
      if (next.done) {
        run.throwIfStopped();
        // A cancelled run ends its stream at once, whatever its tools are doing.
        if (!result.cancelled) await completed;
        controller.close();
      } else {
        beforeEvent();
        controller.enqueue(next.value);
      }
    };
    return new ReadableStream({ pull, cancel: (reason) => (reader ?? source).cancel(reason) }, { highWaterMark: 0 });
  };
  const stream = concluding(events);
  const toTextStream = ({ compatibleWithNodeStreams = false } = {}) =>
    compatibleWithNodeStreams ? Readable.fromWeb(concluding(texts())) : concluding(texts());
  Object.defineProperties(result, {
    completed: { value: completed },
    error: { get: () => failure ?? inherited("error") },
    finalOutput: { get: () => (isJudged ? inherited("finalOutput") : undefined), configurable: true },
    toStream: { value: () => stream },
    toTextStream: { value: toTextStream },
    [Symbol.asyncIterator]: { value: () => stream[Symbol.asyncIterator]() },
  });
}
