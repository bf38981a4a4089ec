// What the wrappers share: their options, and the points around a call of a model, agent or chain.
import { misuse } from "../errors.js";
import { checkToolCallId, type Execute } from "../flows.js";
import { type AdapterOptions, takeCallOptions } from "../guards.js";
import type { Evaluator } from "../machine.js";
import { type Method, type Route, unguarded } from "../proxy.js";
import { type AgentAdapterOptions, anySignal, checkedGuard, type Guard, inContext } from "./kit/guard.js";
import { openFlow, Passage } from "./kit/passage.js";

export { anySignal, bindsAny, type Guard, unusableTransform } from "./kit/guard.js";

export interface FrameworkOptions extends Omit<AdapterOptions, "snapshot">, AgentAdapterOptions {
  /** The points around a call: `input` and `output` (run), the two model points (model), or all four (turn). */
  flow?: "turn" | "run" | "model";
  /** Whether `output` sees a graph's whole state, which is the default, or only the messages that a run added. */
  historyInOutput?: boolean;
}

export function newGuard(control: Evaluator, options: FrameworkOptions): Guard {
  checkToolCallId(options.toolCallId);
  if (![undefined, "turn", "run", "model"].includes(options.flow)) {
    throw new TypeError('flow must be "turn", "run" or "model"');
  }
  return checkedGuard(control, options);
}

/**
 * The guard for one call, and what to pass on of the framework's options argument.
 * `context` and `conversationId` are for the options `session` and `snapshot`.
 */
export function forCall(
  guard: Guard,
  argument: unknown,
  context = argument,
  conversationId?: unknown,
): [Guard, unknown] {
  const [merged, passedOn] = takeCallOptions(guard.options, argument);
  const signal = anySignal(merged.signal, member(argument, "signal"));
  // A caller can name a session, and cannot leave one.
  const session = merged.session === false ? guard.options.session : merged.session;
  const options = { ...merged, flow: guard.options.flow, signal, session };
  return [inContext({ ...guard, options }, context, conversationId), passedOn];
}

/** Takes a call through all the points of its flow. */
export function passTurn(guard: Guard, input: unknown, execute: Execute<unknown, unknown>): Promise<unknown> {
  return new Passage([guard], () => openFlow(guard, { kind: guard.options.flow ?? "turn" })).around(input, execute);
}

/** Reads a member of something that may not be an object. */
export function member(owner: unknown, ...path: string[]): unknown {
  return path.reduce<unknown>((value, name) => Reflect.get(Object(value), name), owner);
}

export function methodOf(owner: unknown, ...path: string[]): Method | undefined {
  const found = member(owner, ...path);
  return typeof found === "function" ? (found as Method) : undefined;
}

export function listOf(owner: unknown, ...path: string[]): unknown[] {
  const found = member(owner, ...path);
  return Array.isArray(found) ? found : [];
}

/** The names that the options choose, or else the usual ones, as far as `target` has them. */
export function chosenMethods(target: unknown, options: FrameworkOptions, usual: readonly string[]): string[] {
  const names = options.methodName === undefined ? (options.methods ?? usual) : [options.methodName];
  const found = names.filter((name) => methodOf(target, name));
  if (found.length === 0) throw misuse("adapter_unsupported", `the object has none of the methods ${names.join(", ")}`);
  return found;
}

/** The routes that are left open: the adapter's harmless ones, and the host's. */
export function openRoutes({ options }: Guard, harmless: readonly string[]): Map<string, Route> {
  return new Map([...harmless, ...(options.unguardedMethods ?? [])].map((path) => [path, unguarded]));
}

/** A shallow copy that keeps the class, and members that are not enumerable. */
export function copyWith<T extends object>(original: T, changes: Record<string, unknown>): T {
  const members: PropertyDescriptorMap = Object.getOwnPropertyDescriptors(original);
  for (const [name, value] of Object.entries(changes)) {
    members[name] = { value, enumerable: members[name]?.enumerable ?? false, writable: true, configurable: true };
  }
  return Object.create(Object.getPrototypeOf(original) as object | null, members) as T;
}
