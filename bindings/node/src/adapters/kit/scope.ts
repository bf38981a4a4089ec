// Tells a framework's own code that it is running inside a guarded run. Agents reach tools through closures,
// subgraphs and handoffs, which no wrapper around the agent can see. So what all those calls pass through asks here.
import { AsyncLocalStorage } from "node:async_hooks";
import { encode } from "../../json.js";
import { Machine } from "../../machine.js";
import { checkMode, mergeOptions } from "../../options.js";
import { anySignal, type Guard } from "./guard.js";
import type { Run } from "./run.js";

type Kind = "model" | "tool";

export interface Scope {
  /** Those of all the runs around. */
  readonly guards: Readonly<Record<Kind, readonly Guard[]>>;
  /** The run whose output a model's text is, if it is judged as the model gives it. */
  readonly speaker?: Run;
  /** What one hook of the run leaves for another. */
  readonly notes: Map<unknown, unknown>;
}

const active = new AsyncLocalStorage<Scope>();

export function currentScope(): Scope {
  return active.getStore() ?? { guards: { model: [], tool: [] }, notes: new Map() };
}

export function scopeOf(run: Run, { speaks = false } = {}): Scope {
  const guards = { model: guardsFor("model", run.guards.model), tool: guardsFor("tool", run.guards.tool) };
  return { guards, speaker: speaks ? run : undefined, notes: new Map() };
}

export function inside<T>(scope: Scope, work: () => T): T {
  return active.run(scope, work);
}

/** Returns the guards of the runs around this call, each as `adjust` gives it, and then the called object's own. */
export function guardsFor(kind: Kind, own: readonly Guard[] = [], adjust = (guard: Guard) => guard): readonly Guard[] {
  return own.reduce(join, currentScope().guards[kind].map(adjust));
}

/** A control that guards both a run and something in it judges each action once. */
function join(outer: readonly Guard[], inner: Guard): readonly Guard[] {
  const last = outer.at(-1);
  if (last === undefined || !judgeAlike(last, inner)) return [...outer, inner];
  const signal = anySignal(last.options.signal, inner.options.signal);
  const pauseForApproval = last.options.pauseForApproval === true || inner.options.pauseForApproval;
  const options = { ...mergeOptions(last.options, inner.options), signal, pauseForApproval };
  return [...outer.slice(0, -1), { ...(inner.origin ? inner : last), options, latch: last.latch ?? inner.latch }];
}

function judgeAlike(outer: Guard, inner: Guard): boolean {
  const sessionOf = ({ control }: Guard) => encode(Machine.of(control).session);
  return (
    (outer.origin ?? outer.control) === (inner.origin ?? inner.control) &&
    checkMode(outer.options.mode) === checkMode(inner.options.mode) &&
    !(outer.origin && inner.origin && sessionOf(outer) !== sessionOf(inner))
  );
}
