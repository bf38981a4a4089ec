// The wrappers promise to find agents that no public member leads to, such as one inside a tool. So they, and only
// they, hook two public methods of the framework's classes. Outside a guarded run each only passes the call on.
import { methodOf } from "./guard.js";
import { currentScope, inside } from "./kit/scope.js";
import { hook, hookToolListing, isRunner, prepareRun } from "./openai-agents-hooks.js";
import { definersOf } from "./openai-agents-rehearsal.js";

const RUNNER_HAS_STARTED = Symbol("runner has started");

export function hookClasses(runner: unknown, agent: unknown): void {
  if (methodOf(agent, "on")) for (const owner of definersOf(agent, "getAllTools")) hookToolListing(owner);
  if (!isRunner(runner)) return;
  hook(definersOf(runner, "run").at(-1), "run", (self, proceed, [starting, input]) => {
    const scope = currentScope();
    const isNested = scope.notes.has(RUNNER_HAS_STARTED);
    return inside(isNested ? { guards: scope.guards, notes: new Map() } : scope, () => {
      currentScope().notes.set(RUNNER_HAS_STARTED, true);
      prepareRun(self, starting, input);
      return proceed();
    });
  });
}
