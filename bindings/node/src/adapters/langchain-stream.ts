// A guarded graph's `stream`.
import { misuse } from "../errors.js";
import type { Method } from "../proxy.js";
import { type Guard, listOf, member } from "./guard.js";
import { boundPoints, enforces } from "./kit/guard.js";
import { type Item, Outlet } from "./langchain-outlet.js";
import { WrappedRun } from "./langchain-run.js";

const JUDGED_MODES = ["values", "updates", "messages", "custom"];

export async function streamGraph(guard: Guard, graph: object, stream: Method, given: unknown, config: unknown) {
  const wrapped = await WrappedRun.open(guard, graph, config);
  const asked = member(config, "streamMode");
  const modes = [asked ?? member(member(graph, "graph") ?? graph, "streamMode")].flat() as string[];
  const points = enforces(wrapped.guard) ? wrapped.after.filter(await boundPoints(guard, "output")) : [];
  const options = ["encoding", "version", "outputKeys"].filter((name) => member(config, name) !== undefined);
  const [unreadable] = [...options, ...modes.filter((mode) => points.length > 0 && !JUDGED_MODES.includes(mode))];
  if (unreadable !== undefined)
    throw misuse("adapter_unsupported", `a stream with ${unreadable} cannot be judged`, "output");

  const input = await wrapped.begin(given);
  const outlet = new Outlet(wrapped, modes, points);
  const cancelled = new AbortController();
  const hasNamespaces = Boolean(member(config, "subgraphs"));
  const formatted = ([namespace, mode, data]: Item) => {
    const head = [...(hasNamespaces ? [namespace] : []), ...(Array.isArray(asked) ? [mode] : [])];
    return head.length > 0 ? [...head, data] : data;
  };
  const handleLLMEnd = (result: unknown) => {
    outlet.noteFinished(
      listOf(result, "generations")
        .flat()
        .map((generation) => member(generation, "message")),
    );
  };

  async function* permitted() {
    // The outlet needs the state, and to know when a step begins.
    const more = { streamMode: [...new Set([...modes, "values", "tasks"])], signal: cancelled.signal };
    try {
      const source = await wrapped.start(stream, input, more, { handleLLMEnd });
      for await (const item of source as AsyncIterable<unknown[]>) {
        wrapped.run.throwIfStopped();
        const released = await outlet.take((hasNamespaces ? item : [[], ...item]) as Item);
        wrapped.run.throwIfStopped();
        yield* released.map(formatted);
      }
      wrapped.run.throwIfStopped();
      yield* (await outlet.end()).map(formatted);
    } catch (error) {
      wrapped.run.throwIfStopped();
      throw error;
    } finally {
      cancelled.abort();
      await wrapped.abandon();
    }
  }
  return readable(permitted(), cancelled);
}

/** LangGraph's streams are also their own iterators. */
function readable(items: AsyncGenerator, cancelled: AbortController): ReadableStream {
  const stream = new ReadableStream(
    {
      async pull(controller) {
        const step = await items.next();
        if (step.done) controller.close();
        else controller.enqueue(step.value);
      },
      async cancel() {
        cancelled.abort();
        await items.return(undefined);
      },
    },
    { highWaterMark: 0 },
  );
  let iterator: AsyncIterator<unknown> | undefined;
  const own = () => (iterator ??= stream.values());
  return Object.assign(stream, {
    next: () => own().next(),
    return: () => own().return?.(),
    [Symbol.asyncIterator]: () => stream,
  });
}
