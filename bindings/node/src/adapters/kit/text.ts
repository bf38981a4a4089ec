// A flow that is told of its last value's text as that grows.
import { encode } from "../../json.js";
import { Flow } from "../../loop.js";
import { Machine } from "../../machine.js";
import { releaseMembers } from "../../options.js";
import type { FlowEvent } from "../../protocol.js";
import { flowOptions, type Guard } from "./guard.js";
import { pass } from "./passage.js";

/** Stands in a frame where the text goes. */
export const TEXT = "$text";

const LAST_HIGH_SURROGATE = /[\ud800-\udbff]$/;

export function asText(value: unknown): string {
  return typeof value === "string" ? value : encode(value);
}

/** JSON text can say more than was parsed from it, as under a key that it has twice. */
export function asJudged(text: string, data: unknown): string {
  const spelt = data === text ? text : encode(data);
  return text.replace(/\s/g, "") === spelt.replace(/\s/g, "") ? text : spelt;
}

/** Reads JSON text. Anything else is judged as it is. */
export function parsed(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

export class TextFlow extends Flow {
  readonly guard: Guard;
  /** What the last call let go. */
  released = "";
  /** Whether a policy objected to a value that was `unfinished`. */
  withheld = false;
  readonly #textOf: (data: unknown) => string;
  #held = "";
  #hasFrame = false;
  /** How much text the next step needs. It is undefined if none can leave before the end. */
  #step: number | undefined;

  /** `textOf` reads a finished value, and `earlier` is text that has left before this one. */
  constructor(guard: Guard, kind: "model" | "output", textOf = asText, earlier = "") {
    const machine = Machine.of(guard.control);
    const stream = { format: "text", ...releaseMembers(machine.options, guard.options), earlier: earlier || undefined };
    super(machine, { kind, settings: { stream } }, flowOptions(guard));
    [this.guard, this.#textOf] = [guard, textOf];
    this.#step = stream.release === "incremental" ? 0 : undefined;
  }

  /** Takes more text, and returns what may leave. */
  async add(more: string, frame: unknown): Promise<string> {
    if (this.#step === undefined || more === "") return "";
    this.#held += more;
    // Half of an emoji has no JSON form until its other half comes.
    if (this.#held.length < this.#step || LAST_HIGH_SURROGATE.test(more.slice(-1))) return "";
    const members = { text: this.#held, frame: this.#hasFrame ? undefined : frame };
    [this.#held, this.#hasFrame] = ["", true];
    const { reading } = (await this.#send({ type: "text", write: () => members })).answer;
    this.#step = reading?.incremental ? (reading.step_bytes ?? 0) : undefined;
    return this.released;
  }

  /** Judges the finished value. One that is `unfinished` has more of the run's text to follow it. */
  async end<T>(value: T, unfinished = false): Promise<T> {
    const beside = (data: unknown) => ({ text: this.#readText(data), unfinished: unfinished || undefined });
    const passed = await this.#send({ type: "value", value, beside });
    this.withheld = passed.answer.action === "release";
    return passed.value as T;
  }

  async #send(event: FlowEvent) {
    const passed = await pass(this, event);
    this.released = passed.answer.text ?? "";
    return passed;
  }

  #readText(data: unknown): string {
    try {
      return this.#textOf(data);
    } catch {
      // A transform has given it another shape, and is refused for that.
      return "";
    }
  }
}
