// Holds a model's stream back until the whole response has been judged.
import { types } from "node:util";
import { toJson, typeName } from "./convert.js";
import { AgentControlBlockedError, StreamingUnsupportedError } from "./errors.js";
import { Flow, skipped } from "./flow.js";
import type { Execute } from "./flows.js";
import { DEFAULT_MAX_STREAM_BYTES, DEFAULT_MAX_STREAM_EVENTS, type StreamFormat } from "./generated.js";
import { type Evaluator, Host } from "./host.js";
import { JsonText, stringify } from "./json.js";
import { operate } from "./native.js";
import type { RunOptions } from "./options.js";
import { readResult, refusal, refusalFor, type WireResult } from "./results.js";
import type { InterventionPoint, InterventionPointResult, JsonObject, JsonValue, ModelRunResult } from "./types.js";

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

interface Limits {
  max_stream_bytes: number;
  max_stream_events: number;
}

/** One way to hold a stream: as SSE bytes, or as a client library's event objects. */
interface Carrier<Source, Held> {
  as: "sse" | "events";
  /** Reads the source, stopping just past a limit so that the library refuses it. Errors are the provider's. */
  collect(source: Source, limits: Limits): Promise<Collected<Held>>;
  read(synthesized: Synthesized): Held;
}

interface Collected<Held> {
  held: Held;
  /** The stream as the arguments of `stream_assemble`. It throws if the stream is not data. */
  members(): Record<string, unknown>;
}

interface Synthesized {
  sse: string;
  events: unknown[];
}

interface Refused {
  result: WireResult;
}

const UNLIMITED: Limits = { max_stream_bytes: Infinity, max_stream_events: Infinity };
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

const sseCarrier: Carrier<SseStream, Buffer> = {
  as: "sse",
  async collect(source, limits) {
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
      const part = copyUpTo(whole, limits.max_stream_bytes - size);
      parts.push(part);
      size += part.length;
      if (size > limits.max_stream_bytes) break;
    }
    const held = Buffer.concat(parts);
    return { held, members: () => sseMembers(held, limits) };
  },
  read: ({ sse }) => Buffer.from(sse),
};

function sseMembers(bytes: Buffer, limits: Limits): Record<string, unknown> {
  return { sse_base64: new JsonText(`"${bytes.subarray(0, limits.max_stream_bytes + 1).toString("base64")}"`) };
}

const eventCarrier: Carrier<Chunks<unknown>, unknown[]> = {
  as: "events",
  async collect(source, limits) {
    const held: unknown[] = [];
    const texts: string[] = [];
    let size = 0;
    let failure: { error: unknown } | undefined;
    for await (const event of iterable(source)) {
      try {
        // Copies are released, because client libraries go on changing the objects that they yield.
        const copy = toJson(event);
        const text = stringify(copy);
        held.push(copy);
        texts.push(text);
        size += text.length;
      } catch (error) {
        held.push(event);
        failure ??= { error };
      }
      if (size > limits.max_stream_bytes || held.length > limits.max_stream_events) break;
    }
    const members = () => {
      if (failure) throw failure.error;
      return { events: new JsonText(`[${texts.join(",")}]`) };
    };
    return { held, members };
  },
  read: ({ events }) => events,
};

function limitsOf(given: StreamingLimits, runtime: Readonly<Record<string, number>> = {}): Limits {
  const limits = {
    max_stream_bytes: given.maxStreamBytes ?? runtime.max_stream_bytes ?? DEFAULT_MAX_STREAM_BYTES,
    max_stream_events: given.maxStreamEvents ?? runtime.max_stream_events ?? DEFAULT_MAX_STREAM_EVENTS,
  };
  if (!Object.values(limits).every((limit) => Number.isSafeInteger(limit) && limit > 0)) {
    throw new TypeError("maxStreamBytes and maxStreamEvents must be positive integers");
  }
  return limits;
}

async function streamOperation<T extends object>(
  control: Evaluator,
  signal: AbortSignal | undefined,
  operation: string,
  members: () => Record<string, unknown>,
): Promise<T | { refused: InterventionPointResult }> {
  try {
    const answer = (await Host.of(control).operate(operation, members(), signal)) as T | Refused;
    return "result" in answer ? { refused: readResult(answer.result) } : answer;
  } catch (error) {
    signal?.throwIfAborted();
    return { refused: refusalFor(error) };
  }
}

async function guardStream<In, Source, Held>(
  carrier: Carrier<Source, Held>,
  control: Evaluator,
  request: In,
  execute: Execute<In, Source>,
  options: StreamOptions,
): Promise<JudgedStream & { original: Held; released: Held }> {
  const { format, signal } = options;
  const flow = await Flow.open(control, ["pre_model_call", "post_model_call"], options);
  const limits = limitsOf(options, flow.limits);
  const before = (await flow.pass("pre_model_call", request, (shown) => ({ model_request: shown })))();
  const mustJudge = flow.enforcing && !flow.skips("post_model_call");
  const stream = await carrier.collect(await execute(before.value), mustJudge ? limits : UNLIMITED);
  const unchanged = { preModelCallResult: before.result, original: stream.held, released: stream.held };

  const assembly = await streamOperation<{ response: JsonObject }>(control, signal, "stream_assemble", () => ({
    format,
    ...limits,
    ...stream.members(),
  }));
  if ("refused" in assembly) {
    const result = flow.skips("post_model_call") ? skipped() : flow.refuse("post_model_call", assembly.refused);
    return { ...unchanged, value: null, assembledResponse: null, postModelCallResult: result };
  }
  const { response } = assembly;
  const place = (shown: unknown) => ({ model_request: before.shown, model_response: shown });
  const after = (await flow.pass("post_model_call", response, place))();
  const judged = { ...unchanged, value: after.value, assembledResponse: response, postModelCallResult: after.result };
  if (after.result.verdict.decision !== "transform" || !mustJudge) return judged;

  const synthesis = await streamOperation<Synthesized>(control, signal, "stream_synthesize", () => ({
    format,
    response: after.value,
    template: response,
    as: carrier.as,
  }));
  if ("refused" in synthesis) throw new AgentControlBlockedError("post_model_call", synthesis.refused);
  return { ...judged, released: carrier.read(synthesis) };
}

/** Guards a model call that answers with server-sent events. No byte is returned before the verdict. */
export async function runModelStream<In>(
  control: Evaluator,
  request: In,
  execute: Execute<In, SseStream>,
  options: StreamOptions = {},
): Promise<ModelStreamRunResult> {
  const { original, released, ...judged } = await guardStream(sseCarrier, control, request, execute, options);
  return { ...judged, bytes: released, originalBytes: original };
}

/** As `runModelStream`, for the event objects that a provider's client library yields. */
export async function runModelEvents<In, Event>(
  control: Evaluator,
  request: In,
  execute: Execute<In, Chunks<Event>>,
  options: StreamOptions = {},
): Promise<ModelEventsRunResult<Event>> {
  const guarded = await guardStream(eventCarrier, control, request, execute, options);
  const { value, assembledResponse, preModelCallResult, postModelCallResult } = guarded;
  return { value, assembledResponse, preModelCallResult, postModelCallResult, events: guarded.released as Event[] };
}

/** As `synthesizeSseStream`, for an adapter: it works on a remote runtime, and blocks at `point` if it fails. */
export async function synthesizeOrBlock(
  control: Evaluator,
  point: InterventionPoint,
  response: unknown,
  template: unknown,
  { format, signal }: StreamOptions,
): Promise<Uint8Array> {
  const members = () => ({ format, response, template, as: "sse" });
  const synthesis = await streamOperation<Synthesized>(control, signal, "stream_synthesize", members);
  if ("refused" in synthesis) throw new AgentControlBlockedError(point, synthesis.refused);
  return sseCarrier.read(synthesis);
}

function operateOrThrow(operation: string, members: Record<string, unknown>): object {
  const answer = operate(operation, members) as object | Refused;
  if (!("result" in answer)) return answer;
  throw new StreamingUnsupportedError(answer.result.diagnostics?.map(({ message }) => message).join("; "));
}

/** Returns the whole response that a stream of server-sent events spells out. */
export function assembleSseStream(
  raw: SseChunk,
  options: StreamingLimits & { format?: StreamFormat } = {},
): JsonObject {
  const limits = limitsOf(options);
  const members = { format: options.format, ...limits, ...sseMembers(copyUpTo(raw, limits.max_stream_bytes), limits) };
  return (operateOrThrow("stream_assemble", members) as { response: JsonObject }).response;
}

/** Returns a stream that spells out `response`. `template` is the response as it was assembled. */
export function synthesizeSseStream(response: unknown, template?: unknown, format?: StreamFormat): Uint8Array {
  return sseCarrier.read(operateOrThrow("stream_synthesize", { format, response, template, as: "sse" }) as Synthesized);
}
