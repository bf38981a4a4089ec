// What a guarded graph streams to its caller. Each part is judged as an unfinished result, in the shape of the state.
import { isPlainObject, stillEquals, toJson } from "../convert.js";
import { AgentControlBlockedError, misuse } from "../errors.js";
import { Machine } from "../machine.js";
import { releaseMembers } from "../options.js";
import { valueEvent } from "../protocol.js";
import type { InterventionPoint } from "../types.js";
import { type Guard, listOf, member } from "./guard.js";
import { withSnapshot } from "./kit/guard.js";
import { rebuilding } from "./kit/model-call.js";
import { openFlow, pass } from "./kit/passage.js";
import { TextFlow } from "./kit/text.js";
import { changedReply, type Fields, fieldsOf, frameMessage, lastChunk, type Message } from "./langchain-messages.js";
import { messageLike, textOf } from "./langchain-messages.js";
import type { WrappedRun } from "./langchain-run.js";
import { withClasses } from "./langchain-values.js";

/** A subgraph's namespace, a stream mode and its data. */
export type Item = [string[], string, unknown];

const INTERRUPT = "__interrupt__";
const WITHHELD = Symbol("withheld");

/** An item that waits. If a policy objected to it, only a final verdict that has seen all it `says` lets it go. */
interface Held {
  item: Item;
  says?: unknown;
}

/** A message that is arriving in chunks. */
interface Arriving {
  place: [string[], unknown];
  whole: Message;
  gates: TextFlow[];
  released: string;
}

/** The end of a step waits for the next to begin, since only then was it not the run's end. */
export class Outlet {
  readonly #wrapped: WrappedRun;
  readonly #guard: Guard;
  readonly #modes: readonly string[];
  readonly #points: readonly InterventionPoint[];
  readonly #isIncremental: boolean;
  readonly #arriving = new Map<string, Arriving>();
  readonly #keys = new WeakMap<object, string>();
  /** The text of each message that is known to be finished, by its id. */
  readonly #finished = new Map<unknown, string>();
  #state: unknown;
  #held: Held[] = [];

  /** `points` are those that the stream must pass. */
  constructor(wrapped: WrappedRun, modes: readonly string[], points: readonly InterventionPoint[]) {
    const [guard, input] = [wrapped.guard, wrapped.run.input];
    [this.#wrapped, this.#modes, this.#points] = [wrapped, modes, points];
    this.#guard = withSnapshot(guard, {
      input,
      ...(wrapped.after.includes("post_model_call") && { model_request: input }),
    });
    const { release } = releaseMembers(Machine.of(guard.control).options, guard.options);
    this.#isIncremental = release === "incremental" && points.includes("output");
  }

  noteFinished(messages: unknown[]): void {
    for (const message of messages as (Message | undefined)[]) {
      if (message?.type === "ai") this.#finished.set(message.id, textOf(message));
    }
  }

  /** Returns the items that may leave now. */
  async take([namespace, mode, given]: Item): Promise<Item[]> {
    const data = mode === "values" ? this.#wrapped.shown(given) : given;
    const isPause = mode === "values" && Object.keys(Object(data) as object).join() === INTERRUPT;
    if (mode === "values" && namespace.length === 0) {
      const pauses = [...listOf(this.#state, INTERRUPT), ...listOf(data, INTERRUPT)];
      this.#state = isPause ? { ...(this.#state as object), [INTERRUPT]: pauses } : data;
      this.noteFinished(listOf(data, "messages"));
    }
    const isWanted = this.#modes.includes(mode);
    if (this.#points.length === 0) return isWanted ? [[namespace, mode, data]] : [];
    const [message, source] = (mode === "messages" ? data : []) as [Message?, object?];
    if (message?.type === "ai" && message.concat && source) return this.#takeChunk(namespace, message, source);

    // Chunks come by a slower way than the other items, so a message is closed only once all its text is here.
    for (const [key, { whole }] of this.#arriving) {
      if (this.#finished.get(whole.id) === textOf(whole)) await this.#close(key);
    }
    if (mode === "tasks") return "result" in Object(data) ? [] : this.#beginStep();
    if (!isWanted) return [];
    if (message) {
      const judged = await this.#judgeMessage(message);
      this.#hold([namespace, mode, data], judged === WITHHELD ? judged : [judged, source], fieldsOf(message));
    } else if (mode === "updates" || isPause) {
      const judged: Record<string, unknown> = {};
      for (const [node, update] of Object.entries(data as object)) judged[node] = await this.#judgeUpdate(node, update);
      this.#hold(
        [namespace, mode, data],
        Object.values(judged).includes(WITHHELD) ? WITHHELD : judged,
        Object.values(data as object),
      );
    } else {
      const judged = await this.#judge(data);
      if (mode === "custom" && judged !== WITHHELD) return this.#atOnce([namespace, mode, judged]);
      this.#hold([namespace, mode, data], judged, data);
    }
    return [];
  }

  /** Takes the state to the final verdict, and returns the items that are left. */
  async end(): Promise<Item[]> {
    for (const key of this.#arriving.keys()) await this.#close(key);
    const state = this.#state;
    const final = await this.#wrapped.finish(state);
    if (final !== state) {
      const asPart = await this.#judge(state);
      if (asPart === WITHHELD || !stillEquals(final, toJson(asPart))) {
        const detail = "the policy changes the finished output in another way than its parts; use invoke";
        throw misuse("streaming_unsupported", detail, "output");
      }
    }
    const seen = new Set(this.#held.some(({ says }) => says !== undefined) ? textsIn(toJson(final)) : []);
    const isPermitted = ({ says }: Held) => says === undefined || textsIn(toJson(says)).every((text) => seen.has(text));
    return this.#held.filter(isPermitted).map(({ item }) => item);
  }

  #beginStep(): Item[] {
    this.#held = this.#held.filter(({ says }) => says === undefined);
    return this.#isIncremental ? this.#held.splice(0).map(({ item }) => item) : [];
  }

  #atOnce(item: Item): Item[] {
    if (this.#isIncremental) return [item];
    this.#held.push({ item });
    return [];
  }

  #hold(item: Item, judged: unknown, says: unknown): void {
    this.#held.push(judged === WITHHELD ? { item, says: says ?? null } : { item: [item[0], item[1], judged] });
  }

  async #judge(given: unknown, output?: TextFlow): Promise<unknown> {
    let value = this.#points.includes("post_model_call") ? await this.#judgeAsResponse(given) : given;
    if (value !== WITHHELD && this.#points.includes("output")) {
      const flow = output ?? new TextFlow(this.#guard, "output", () => "");
      value = await flow.end(value, true);
      if (flow.withheld) return WITHHELD;
    }
    return value === WITHHELD ? value : withClasses("output", value, given);
  }

  /** The machine takes no unfinished value at this point. So nobody is asked, and an objection only withholds. */
  async #judgeAsResponse(value: unknown): Promise<unknown> {
    const flow = openFlow(this.#guard, {
      kind: "post_model_call",
      settings: { has_resolver: undefined, resolvers: undefined },
    });
    try {
      return (await pass(flow, valueEvent(value))).value;
    } catch (error) {
      if (error instanceof AgentControlBlockedError) return WITHHELD;
      throw error;
    }
  }

  /** A policy is written for the whole state, so it sees an update laid over that. */
  async #judgeUpdate(node: string, update: unknown): Promise<unknown> {
    if (update === undefined || update === null) return update;
    if (Array.isArray(update) && node !== INTERRUPT) {
      const parts = [];
      for (const part of update) parts.push(await this.#judgeUpdate(node, part));
      return parts.includes(WITHHELD) ? WITHHELD : parts;
    }
    const members = node === INTERRUPT ? { [node]: update } : this.#wrapped.shown(update);
    if (!isPlainObject(members) || !isPlainObject(this.#state)) return this.#judge(update);
    const whole = { ...this.#state, ...members, ...("messages" in members && { messages: [members.messages].flat() }) };
    const judged = await this.#judge(whole);
    if (judged === WITHHELD) return judged;
    const kept =
      judged === whole ? members : Object.fromEntries(Object.keys(members).map((name) => [name, member(judged, name)]));
    return node === INTERRUPT ? kept[node] : kept;
  }

  async #judgeMessage(message: Message, output?: TextFlow): Promise<Message | typeof WITHHELD> {
    const shown = message.concat ? messageLike(message, fieldsOf(message)) : message;
    const given = { ...(isPlainObject(this.#state) && this.#state), messages: [shown] };
    const judged = await this.#judge(given, output);
    if (judged === WITHHELD) return judged;
    const changed = listOf(judged, "messages").at(-1) as Message;
    if (changed === shown) return message;
    return rebuilding("output", () => (changed.type === "ai" ? changedReply(message, changed) : changed));
  }

  async #takeChunk(namespace: string[], chunk: Message, source: object): Promise<Item[]> {
    // Some providers change the id in the middle of a message.
    const key = this.#keys.get(source) ?? JSON.stringify([member(source, "langgraph_checkpoint_ns"), chunk.id]);
    this.#keys.set(source, key);
    const earlier = this.#arriving.get(key);
    const lastText = (state: unknown) => textOf(member(listOf(state, "messages").at(-1), "kwargs") as Fields);
    const message = earlier ?? {
      place: [namespace, source],
      whole: chunk,
      gates: this.#points.map((point) => new TextFlow(this.#guard, point as "output", lastText)),
      released: "",
    };
    this.#arriving.set(key, message);
    if (earlier) earlier.whole = earlier.whole.concat?.(chunk) ?? chunk;
    let text = this.#isIncremental ? textOf(chunk) : "";
    for (const gate of message.gates) text = await gate.add(text, { messages: [frameMessage(chunk)] });
    message.released += text;
    return text === ""
      ? []
      : [[namespace, "messages", [messageLike(chunk, { id: message.whole.id, content: text }), source]]];
  }

  async #close(key: string): Promise<void> {
    const { place, whole, gates, released } = this.#arriving.get(key) as Arriving;
    const [namespace, source] = place;
    this.#arriving.delete(key);
    this.#keys.delete(source as object);
    const output = gates.at(-1);
    const judged = await this.#judgeMessage(whole, output);
    const ending = (reply: Message, rest: string | undefined) => [
      lastChunk(whole, reply, released ? rest : undefined),
      source,
    ];
    const text = textOf(whole);
    // What has left may have been redacted, and the original cannot follow that.
    if (judged === WITHHELD && !text.startsWith(released)) return;
    const item: Item = [namespace, "messages", ending(whole, text.slice(released.length))];
    this.#hold(item, judged === WITHHELD ? judged : ending(judged, output?.released), [
      whole.content,
      whole.tool_calls,
    ]);
  }
}

function textsIn(data: unknown): unknown[] {
  return typeof data === "object" && data !== null ? Object.values(data).flatMap(textsIn) : data === null ? [] : [data];
}
