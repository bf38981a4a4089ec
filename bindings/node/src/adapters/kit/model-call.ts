// One model call of an agent. Its text goes on to the caller, so that passes `output` too.
import { isPlainObject, stillEquals, toJson, typeName } from "../../convert.js";
import { applyEdits } from "../../edits.js";
import { valueEvent } from "../../protocol.js";
import type { InterventionPoint } from "../../types.js";
import { bindsAny, type Guard, unusableTransform } from "./guard.js";
import { openFlow, pass, Passage } from "./passage.js";
import type { Run } from "./run.js";
import { asJudged, asText, parsed, TEXT, TextFlow } from "./text.js";

type Members = Record<string, unknown>;

/** How to read a framework's response. Both functions get it as JSON data. */
// eslint-disable-next-line @typescript-eslint/no-explicit-any -- Only the adapter knows the response's type.
export interface ResponseShape<Data = any> {
  /** The places of the text that the caller is shown, in order. */
  texts(response: Data): (string | number)[][];
  callsTools(response: Data): boolean;
}

export interface ModelCallOptions {
  streamed?: boolean;
  /** Set if the answer is JSON text, which `output` then sees as data. */
  structured?: boolean;
}

export class ModelCall {
  /** Whether a stream's events must wait for a verdict. If not, they pass as they come. */
  holds = false;
  /** Whether the response that `judgeResponse` returned differs from the one it was given. */
  changed = false;
  /** The permitted text that `release` did not let go. */
  rest = "";
  readonly #shape: ResponseShape;
  readonly #options: ModelCallOptions;
  readonly #passage: Passage;
  readonly #run: Run | undefined;
  readonly #earlier: string;
  #output: TextFlow | undefined;
  #gates: TextFlow[] = [];
  #released = "";
  #failure: { error: unknown } | undefined;

  /** @internal With a `run`, the text passes its `output`. */
  constructor(guards: readonly Guard[], shape: ResponseShape, run?: Run, options: ModelCallOptions = {}) {
    [this.#shape, this.#options] = [shape, options];
    this.#run = run?.guards.run.length ? run : undefined;
    this.#earlier = run?.said && options.streamed && !options.structured ? `${run.said}\n` : "";
    const open = (guard: Guard) =>
      options.streamed
        ? new TextFlow(guard, "model", (data) => textOf(shape, data))
        : openFlow(guard, { kind: "model" });
    this.#passage = new Passage(guards, open);
  }

  /** The policy sees the members of both objects, and a transform can change only the `editable` ones. */
  async judgeRequest<Editable extends object>(editable: Editable, fixed: object = {}): Promise<Editable> {
    const given = { ...fixed, ...editable };
    const judged = await this.#passage.enter(given);
    await this.#passage.judging(async () => {
      requireFit("pre_model_call", judged, given, editable);
      if (this.#options.streamed) this.#output = this.#run?.openOutput(this.#earlier);
      for (const flow of this.#options.streamed ? [...this.#passage.flows.toReversed(), this.#output] : []) {
        if (flow instanceof TextFlow && flow.enforces && (await bindsAny(flow.guard, flow.point)))
          this.#gates.push(flow);
      }
    });
    this.holds = this.#gates.length > 0;
    return judged;
  }

  /** Surrounds the request to the provider, so that a session and an audit hear of its failure. */
  acting<T>(request: () => T | PromiseLike<T>): Promise<T> {
    return this.#passage.acting(request);
  }

  /** Tells them of a stream that failed or was given up. */
  reportFailure(): Promise<void> {
    return this.#passage.reportFailure();
  }

  /** Takes more text, and returns what may leave. `frame` is a response that says `TEXT`. */
  async release(more: string, frame: object): Promise<string> {
    // A part of a structured answer is nothing that a policy on `output` could read.
    if (this.#options.structured && this.#gates.some((gate) => gate === this.#output)) return "";
    let text = more;
    try {
      await this.#passage.judging(async () => {
        for (const gate of this.#gates) text = await gate.add(text, gate === this.#output ? TEXT : frame);
      });
    } catch (error) {
      this.#failure = { error };
      throw error;
    }
    this.#released += text;
    return text;
  }

  /** As `judgeRequest`, for the whole response. */
  async judgeResponse<Editable extends object>(editable: Editable, fixed: object = {}): Promise<Editable> {
    if (this.#failure) throw this.#failure.error;
    const given = { ...fixed, ...editable };
    let judged = given;
    await this.#passage.judging(async () => {
      for (const flow of this.#passage.flows.toReversed()) {
        judged =
          flow instanceof TextFlow
            ? await flow.end(judged)
            : ((await pass(flow, valueEvent(judged))).value as typeof given);
      }
      requireFit("post_model_call", judged, given, editable);
      if (this.#run) judged = await this.#judgeOutput(this.#run, judged);
    });
    this.changed = judged !== given;
    const last = this.#gates.at(-1);
    // The machine would give a structured answer in its own spelling.
    if (last)
      this.rest =
        this.#options.structured && last === this.#output ? textOf(this.#shape, toJson(judged)) : last.released;
    return judged;
  }

  async #judgeOutput<T>(run: Run, response: T): Promise<T> {
    const [text, isAnswer] = rebuilding("post_model_call", () => {
      const data = toJson(response);
      return [textOf(this.#shape, data), !this.#shape.callsTools(data)] as const;
    });
    if (text === "" && !isAnswer && this.#released === "") {
      this.#gates = this.#gates.filter((gate) => gate !== this.#output);
      return response;
    }
    const output = this.#output ?? run.openOutput();
    const { structured } = this.#options;
    const value = structured && isAnswer ? parsed(text) : this.#earlier + text;
    const judged = await output.end(value, !isAnswer);
    let permitted = judged === value ? text : asText(judged).slice(this.#earlier.length);
    if (output.withheld) permitted = this.#released;
    else if (judged === value && structured && isAnswer && output.enforces) permitted = asJudged(text, value);
    run.noteSaid(permitted, isAnswer ? { value: structured ? judged : permitted } : undefined);
    return permitted === text
      ? response
      : rebuilding("post_model_call", () => withText(this.#shape, response, permitted));
  }
}

/** The text of a response that is given as JSON data. */
function textOf(shape: ResponseShape, data: unknown): string {
  const at = (path: (string | number)[]) => path.reduce((value, key) => (value as Members)[key], data);
  const texts = shape.texts(data).map(at);
  if (!texts.every((text) => typeof text === "string")) throw new TypeError("a response's text must be a string");
  return texts.join("");
}

/** A copy whose first text is `text`, and whose other texts are empty. */
function withText<T>(shape: ResponseShape, response: T, text: string): T {
  const edits = shape.texts(toJson(response)).map((path, index) => ({ path, value: index === 0 ? text : "" }));
  return applyEdits(response, edits) as T;
}

/** @internal Blocks if the framework's types do not accept a transformed value. */
export function rebuilding<T>(point: InterventionPoint, rebuild: () => T): T {
  try {
    return rebuild();
  } catch (error) {
    throw misfit(point, `rebuilding the value threw ${typeName(error)}`);
  }
}

/** Blocks a transform of more than the framework can take back. */
function requireFit(point: InterventionPoint, judged: unknown, whole: object, editable: object): void {
  const given = whole as Members;
  if (judged === given) return;
  const isKept = (name: string) =>
    Object.hasOwn(given, name) && (given[name] === undefined || name in (judged as Members));
  if (!isPlainObject(judged) || !Object.keys({ ...given, ...judged }).every(isKept)) {
    throw misfit(point, "it must keep the object's members");
  }
  const isChanged = (name: string) => judged[name] !== given[name] && !stillEquals(given[name], toJson(judged[name]));
  if (Object.keys(given).some((name) => !(name in editable) && isChanged(name))) {
    throw misfit(point, `it can change only ${Object.keys(editable).join(" and ")}`);
  }
}

function misfit(point: InterventionPoint, cause: string) {
  return unusableTransform(point, `the transform does not fit the framework: ${cause}`);
}
