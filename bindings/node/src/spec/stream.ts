// The count of a stream's cleared text. The library keeps it, in a state that this passes back.
import { checkedText, run } from "./operations.js";
import type {
  SegmentOutcome,
  StreamConfig,
  StreamEndReason,
  StreamSourceType,
  StreamTrack,
  StreamWatermark,
  Verdict,
} from "./types.js";

interface State {
  transformed: boolean;
  end_reason: StreamEndReason | null;
}

function offset(given: number): number {
  if (Number.isInteger(given) && given >= 0 && given < 2 ** 31) return given;
  throw new RangeError("an offset must be an integer from 0 to 2147483647");
}

/** Says how much of a stream may be released. It holds no text, and runs no policy. Offsets count code points. */
export class StreamSession {
  readonly #config: Required<StreamConfig>;
  #state: State | null = null;

  constructor(config: StreamConfig) {
    this.#config = {
      safetyLevel: config.safetyLevel,
      requestStartRuneOffset: offset(config.requestStartRuneOffset ?? 0),
      responseStartRuneOffset: offset(config.responseStartRuneOffset ?? 0),
      requestTasks: (config.requestTasks ?? []).map((task) => checkedText(task, "a task")),
      responseTasks: (config.responseTasks ?? []).map((task) => checkedText(task, "a task")),
    };
    this.#call("new", {
      config: {
        safety_level: this.#config.safetyLevel,
        request_start_rune_offset: this.#config.requestStartRuneOffset,
        response_start_rune_offset: this.#config.responseStartRuneOffset,
        request_tasks: this.#config.requestTasks,
        response_tasks: this.#config.responseTasks,
      },
    });
  }

  #call(method: string, members: Record<string, unknown> = {}): unknown {
    const answer = run("stream_0_4", { state: this.#state, method, ...members }) as {
      state: State | null;
      result: unknown;
      problem?: string;
    };
    this.#state = answer.state;
    if (answer.problem !== undefined) throw new Error(answer.problem);
    return answer.result;
  }

  /** Counts text that has arrived, and returns where its track now ends. */
  observe(sourceType: StreamSourceType, runes: number): number {
    return this.#call("observe", { source_type: sourceType, runes: offset(runes) }) as number;
  }

  observeText(sourceType: StreamSourceType, text: string): number {
    return this.observe(sourceType, Array.from(checkedText(text, "text")).length);
  }

  /** The outcomes "transformed" and "denied" end the session. */
  recordOutcome(task: string, sourceType: StreamSourceType, start: number, end: number, outcome: SegmentOutcome): void {
    this.#call("record_outcome", { task, source_type: sourceType, start: offset(start), end: offset(end), outcome });
  }

  recordVerdict(task: string, sourceType: StreamSourceType, start: number, end: number, verdict: Verdict): void {
    this.#call("record_verdict", { task, source_type: sourceType, start: offset(start), end: offset(end), verdict });
  }

  /** Moves the watermark to what every task has cleared. Returns null if it stays. */
  advance(track: StreamTrack): number | null {
    return this.#call("advance", { track }) as number | null;
  }

  /** How far text may be released. It is null once the session has ended. */
  safeOffset(track: StreamTrack): number | null {
    return this.#call("safe_offset", { track }) as number | null;
  }

  pending(track: StreamTrack): number {
    return this.#call("pending", { track }) as number;
  }

  watermark(track: StreamTrack): StreamWatermark {
    return this.#call("watermark", { track }) as StreamWatermark;
  }

  /** After this, more text fails the session. */
  endOfPayloads(): void {
    this.#call("end_of_payloads");
  }

  /** Ends the session, as a failure if any text was not cleared. It can be repeated. */
  finish(): { reason: StreamEndReason; transformed: boolean; isClean: boolean } {
    const done = this.#call("finish") as { reason: StreamEndReason; transformed: boolean; is_clean: boolean };
    return { reason: done.reason, transformed: done.transformed, isClean: done.is_clean };
  }

  isEnded(): boolean {
    return this.endReason() !== null;
  }

  endReason(): StreamEndReason | null {
    return structuredClone(this.#state?.end_reason ?? null);
  }

  isTransformed(): boolean {
    return this.#state?.transformed === true;
  }

  state(): { isEnded: boolean; transformed: boolean; endReason: StreamEndReason | null; config: StreamConfig } {
    const config = structuredClone(this.#config);
    return { isEnded: this.isEnded(), transformed: this.isTransformed(), endReason: this.endReason(), config };
  }
}
