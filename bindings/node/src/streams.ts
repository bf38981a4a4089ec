// Holds a model's stream back until the whole response has been judged.
import { types } from "node:util";
import { toJson, typeName } from "./convert.js";
import { AgentControlBlockedError, StreamingUnsupportedError } from "./errors.js";
import { type Execute, summarize } from "./flows.js";
import { DEFAULT_MAX_STREAM_BYTES, type StreamFormat } from "./generated.js";
import { JsonText, stringify } from "./json.js";
import { type Passed, runFlow } from "./loop.js";
import type { Evaluator } from "./machine.js";
import { LibraryError, operate } from "./native.js";
import type { RunOptions } from "./options.js";
import { type FlowEvent, type Reading, valueEvent } from "./protocol.js";
import { refusal, type WireResult } from "./results.js";
import type { JsonObject, JsonValue, ModelRunResult } from "./types.js";

export interface StreamingLimits {
  maxStreamBytes?: number;
  maxStreamEvents?: number;
}

export interface StreamOptions extends RunOptions, StreamingLimits {
  /** The default is `openai_chat`. */
  format?: StreamFormat;
}

type Chunks<T> = Iterable<T> | AsyncIterable<T>;
type SseChunk = string | Uint8Array | ArrayBuffer;
export type SseStream = SseChunk | Chunks<SseChunk>;

/** `value` is the response after any transform. Both responses are null if evaluate_only let an unreadable stream pass. */
interface JudgedStream extends ModelRunResult {
  assembledResponse: JsonValue;
}

export interface ModelStreamRunResult extends JudgedStream {
  /** What to send on. */
  bytes: Uint8Array;
  originalBytes: Uint8Array;
}

export interface ModelEventsRunResult<Event> extends JudgedStream {
  /** What to send on. */
  events: Event[];
}

/** A stream that has been read to its end, or to just past a limit. */
interface Held<T> {
  original: T;
  /** Gives the `stream` of the machine's event. It throws if the stream is over a limit or is not data. */
  write(): JsonText;
}

const LAST_HIGH_SURROGATE = /[\ud800-\udbff]$/;

function notAStream(detail: string): AgentControlBlockedError {
  return new AgentControlBlockedError("post_model_call", refusal("streaming_unsupported", detail));
}

function iterable<T>(source: Chunks<T>): Chunks<T> {
  const given = Object(source) as object;
  if (Symbol.asyncIterator in given || Symbol.iterator in given) return source;
  throw notAStream(`the model call returned ${typeName(source)}, which is not a stream`);
}

function isSseChunk(value: unknown): value is SseChunk {
  return typeof value === "string" || types.isUint8Array(value) || types.isArrayBuffer(value);
}

/** A copy that stops once it is past `room` bytes, however large the chunk. */
function copyUpTo(chunk: SseChunk, room: number): Buffer {
  if (typeof chunk === "string") return Buffer.from(chunk.slice(0, room + 1));
  return Buffer.from((types.isUint8Array(chunk) ? chunk : new Uint8Array(chunk)).subarray(0, room + 1));
}

function overLimit(name: string, limit: number): LibraryError {
  const message = `the stream is over ${name} (${limit})`;
  return new LibraryError({ reason: "runtime_error:resource_limit_exceeded", message });
}

/** Errors of the source are the provider's, and pass unchanged. */
export async function holdSse(source: SseStream, { max_bytes: maxBytes = Infinity }: Reading): Promise<Held<Buffer>> {
  const parts: Buffer[] = [];
  let size = 0;
  // Text chunks can end in the middle of a surrogate pair.
  let halfCharacter = "";
  for await (const chunk of isSseChunk(source) ? [source] : iterable(source)) {
    if (!isSseChunk(chunk)) {
      throw notAStream("a stream's chunks must be bytes or text; use runModelEvents for a client library's objects");
    }
    let whole = chunk;
    if (typeof chunk === "string") {
      const text = halfCharacter + chunk;
      halfCharacter = LAST_HIGH_SURROGATE.test(text.slice(-1)) ? text.slice(-1) : "";
      whole = text.slice(0, text.length - halfCharacter.length);
    }
    const part = copyUpTo(whole, maxBytes - size);
    parts.push(part);
    size += part.length;
    if (size > maxBytes) break;
  }
  const original = Buffer.concat(parts);
  const write = () => {
    if (size > maxBytes) throw overLimit("max_stream_bytes", maxBytes);
    return new JsonText(`{"sse_base64":"${original.toString("base64")}"}`);
  };
  return { original, write };
}

async function holdEvents(source: Chunks<unknown>, reading: Reading): Promise<Held<unknown[]>> {
  const { max_bytes: maxBytes = Infinity, max_events: maxEvents = Infinity } = reading;
  const original: unknown[] = [];
  const texts: string[] = [];
  let size = 0;
  let failure: { error: unknown } | undefined;
  for await (const event of iterable(source)) {
    try {
      // Copies are released, because client libraries go on changing the objects that they yield.
      const copy = toJson(event);
      const text = stringify(copy);
      original.push(copy);
      texts.push(text);
      size += text.length;
    } catch (error) {
      original.push(event);
      failure ??= { error };
    }
    if (size > maxBytes || original.length > maxEvents) break;
  }
  const write = () => {
    if (size > maxBytes) throw overLimit("max_stream_bytes", maxBytes);
    if (original.length > maxEvents) throw overLimit("max_stream_events", maxEvents);
    if (failure) throw failure.error;
    return new JsonText(`{"events":[${texts.join(",")}]}`);
  };
  return { original, write };
}

function checkLimits({ maxStreamBytes, maxStreamEvents }: StreamingLimits): void {
  if (![maxStreamBytes ?? 1, maxStreamEvents ?? 1].every((limit) => Number.isSafeInteger(limit) && limit > 0)) {
    throw new TypeError("maxStreamBytes and maxStreamEvents must be positive integers");
  }
}

/** Runs a flow whose model answers with a stream. `call` may give nothing, to hand the stream on as it arrives. */
export async function runStreamed<T>(
  control: Evaluator,
  kind: "model" | "turn",
  request: unknown,
  call: (request: unknown, reading: Reading) => Promise<Held<T> | undefined>,
  options: StreamOptions,
): Promise<{ original: T | undefined; points: Passed[] }> {
  checkLimits(options);
  const stream = { format: options.format, max_bytes: options.maxStreamBytes, max_events: options.maxStreamEvents };
  let original: T | undefined;
  const act = async ({ value, answer }: Passed): Promise<FlowEvent | undefined> => {
    const held = await call(value, answer.reading ?? {});
    original = held?.original;
    return held && { type: "stream", write: () => ({ stream: held.write() }) };
  };
  const points = await runFlow(control, { kind, settings: { stream }, act }, valueEvent(request), options);
  return { original, points };
}

async function judgeWhole<In, Source, T>(
  control: Evaluator,
  request: In,
  execute: Execute<In, Source>,
  hold: (source: Source, reading: Reading) => Promise<Held<T>>,
  options: StreamOptions,
) {
  const call = async (judged: unknown, reading: Reading) => hold(await execute(judged as In), reading);
  const { original, points } = await runStreamed(control, "model", request, call, options);
  const { value, answer } = points.at(-1) as Passed;
  const judged = { ...summarize(points), assembledResponse: answer.assembled ?? value } as JudgedStream;
  return { judged, original: original as T, rewritten: answer.stream };
}

/** Guards a model call that answers with server-sent events. No byte is returned before the verdict. */
export async function runModelStream<In>(
  control: Evaluator,
  request: In,
  execute: Execute<In, SseStream>,
  options: StreamOptions = {},
): Promise<ModelStreamRunResult> {
  const { judged, original, rewritten } = await judgeWhole(control, request, execute, holdSse, options);
  return { ...judged, bytes: rewritten ? Buffer.from(rewritten.sse ?? "") : original, originalBytes: original };
}

/** As `runModelStream`, for the event objects that a provider's client library yields. */
export async function runModelEvents<In, Event>(
  control: Evaluator,
  request: In,
  execute: Execute<In, Chunks<Event>>,
  options: StreamOptions = {},
): Promise<ModelEventsRunResult<Event>> {
  const { judged, original, rewritten } = await judgeWhole(control, request, execute, holdEvents, options);
  return { ...judged, events: (rewritten ? (rewritten.events ?? []) : original) as Event[] };
}

function operateOrThrow(operation: string, members: Record<string, unknown>): object {
  const answer = operate(operation, members) as { result?: WireResult };
  if (answer.result === undefined) return answer;
  throw new StreamingUnsupportedError(answer.result.diagnostics?.map(({ message }) => message).join("; "));
}

/** Returns the whole response that a stream of server-sent events spells out. */
export function assembleSseStream(
  raw: SseChunk,
  options: StreamingLimits & { format?: StreamFormat } = {},
): JsonObject {
  checkLimits(options);
  const maxBytes = options.maxStreamBytes ?? DEFAULT_MAX_STREAM_BYTES;
  const answer = operateOrThrow("stream_assemble", {
    format: options.format,
    max_stream_bytes: maxBytes,
    max_stream_events: options.maxStreamEvents,
    sse_base64: copyUpTo(raw, maxBytes).toString("base64", 0, maxBytes + 1),
  });
  return (answer as { response: JsonObject }).response;
}

/** Returns a stream that spells out `response`. `template` is the response as it was assembled. */
export function synthesizeSseStream(response: unknown, template?: unknown, format?: StreamFormat): Uint8Array {
  const answer = operateOrThrow("stream_synthesize", { format, response, template, as: "sse" });
  return Buffer.from((answer as { sse: string }).sse);
}
