// A model's stream of parts. Text leaves as the machine releases it, and all else waits for the final verdict.
import type { ModelCall } from "../adapters/kit/model-call.js";
import { TEXT } from "../adapters/kit/text.js";
import { AgentControlInterruptionError } from "../errors.js";
import type { Ending, Part } from "./ai-types.js";

type Judge = (content: Part[], ending: Ending) => Promise<Part[]>;

const FRAME = { content: [{ type: "text", text: TEXT }] };
/** These carry nothing that the model said. */
const WORDLESS = ["stream-start", "response-metadata", "ping"];
/** These are not content, or repeat other parts. */
const NOT_CONTENT = [...WORDLESS, "raw", "error", "finish", "tool-input-start", "tool-input-delta", "tool-input-end"];
const IN_PIECES = /^(text|reasoning)-(?:start|delta|end)$/;

/** The content that a stream's parts add up to. */
class Assembly {
  readonly content: Part[] = [];
  ending: (Part & Ending) | undefined;
  readonly #open = new Map<string, Part & { text: string }>();

  add(part: Part): void {
    if (part.type === "finish") this.ending = part;
    const type = IN_PIECES.exec(part.type)?.[1];
    if (type === undefined) {
      if (!NOT_CONTENT.includes(part.type)) this.content.push(part);
      return;
    }
    const key = `${type} ${String(part.id)}`;
    let whole = this.#open.get(key);
    if (whole === undefined) {
      this.#open.set(key, (whole = { type, text: "" }));
      this.content.push(whole);
    }
    whole.text += part.delta ?? "";
    whole.providerMetadata = part.providerMetadata ?? whole.providerMetadata;
    whole.citations = part.citations ?? whole.citations;
    if (part.type.endsWith("-end")) this.#open.delete(key);
  }
}

export function guardedStream(source: ReadableStream<Part>, call: ModelCall, judge: Judge): ReadableStream<Part> {
  const reader = source.getReader();
  const parts = (call.holds ? released : observed)(partsOf(reader), call, judge);
  const end = async (reason?: unknown) => {
    reader.cancel(reason).catch(() => undefined);
    await call.reportFailure();
  };
  const pull = async (stream: ReadableStreamDefaultController<Part>) => {
    try {
      const next = await parts.next();
      if (!next.done) {
        stream.enqueue(next.value);
        return;
      }
    } catch (error) {
      await end(error);
      if (!(error instanceof AgentControlInterruptionError)) throw error;
      // That is how the SDK's streams fail: it calls `onError`, and tells a UI.
      stream.enqueue({ type: "error", error });
    }
    await end();
    stream.close();
  };
  return new ReadableStream({ pull, cancel: end }, { highWaterMark: 0 });
}

async function* partsOf(reader: ReadableStreamDefaultReader<Part>): AsyncGenerator<Part> {
  for (let read = await reader.read(); !read.done; read = await reader.read()) yield read.value;
}

/** Nothing can change this stream. Its `finish` waits all the same, since that starts the tools. */
async function* observed(parts: AsyncIterable<Part>, _call: ModelCall, judge: Judge): AsyncGenerator<Part> {
  const assembly = new Assembly();
  for await (const part of parts) {
    assembly.add(part);
    if (part.type !== "finish") yield part;
  }
  await judge(assembly.content, assembly.ending ?? {});
  if (assembly.ending) yield assembly.ending;
}

async function* released(parts: AsyncIterable<Part>, call: ModelCall, judge: Judge): AsyncGenerator<Part> {
  const assembly = new Assembly();
  const held: Part[] = [];
  /** The ids of the parts that have started early. Reasoning starts before the text, to keep its place. */
  const begun = { text: [] as string[], reasoning: [] as string[] };
  for await (const part of parts) {
    // A response that failed has no verdict, so what is held stays here.
    if (part.type === "error") {
      yield part;
      return;
    }
    assembly.add(part);
    if (WORDLESS.includes(part.type)) yield part;
    else held.push(part);
    const delta = part.type === "text-delta" ? await call.release(part.delta ?? "", FRAME) : "";
    if (delta === "") continue;
    for (const [index, { type }] of begun.text.length === 0 ? assembly.content.entries() : []) {
      if ((type !== "text" && type !== "reasoning") || begun.text.length > 0) continue;
      begun[type].push(`begun-${index}`);
      yield { type: `${type}-start`, id: `begun-${index}` };
    }
    yield { type: "text-delta", id: begun.text[0], delta };
  }
  const { ending } = assembly;
  const content = await judge(assembly.content, ending ?? {});
  if (begun.text.length === 0 && !call.changed) return yield* held;
  yield* remainder(content, begun, call.rest);
  if (ending) yield call.changed ? { ...ending, providerMetadata: undefined } : ending;
}

/** The parts that spell out judged content. A text that has begun takes the `rest` of all the texts. */
function* remainder(content: Part[], begun: Record<"text" | "reasoning", string[]>, rest: string): Generator<Part> {
  const isTextBegun = begun.text.length > 0;
  for (const [index, part] of content.entries()) {
    const { type, providerMetadata, citations } = part;
    if (type !== "text" && type !== "reasoning") {
      yield part;
      continue;
    }
    const early = begun[type].shift();
    if (type === "text" && early === undefined && (isTextBegun || part.text === "")) continue;
    const [id, delta] = [early ?? `part-${index}`, type === "text" && isTextBegun ? rest : part.text];
    if (early === undefined) yield { type: `${type}-start`, id };
    if (delta) yield { type: `${type}-delta`, id, delta };
    yield { type: `${type}-end`, id, providerMetadata, citations };
  }
  for (const [type, ids] of Object.entries(begun)) for (const id of ids) yield { type: `${type}-end`, id };
}
