// The tool loops of the providers' client libraries.
import type { Method } from "../proxy.js";
import type { Guard } from "./guard.js";
import { guardForTools, guardToolMethod, type ReadCall } from "./tools.js";

export interface ToolLoop {
  /** For the loop's model calls, which fail once a tool call has ended the loop. */
  modelGuard: Guard;
  guardTool(method: Method, owner: unknown, read: ReadCall): Method;
}

const unguardedForms = new WeakMap<Method, Method>();

export function newToolLoop(guard: Guard): ToolLoop {
  const stopper = new AbortController();
  const stop = (error: Error) => {
    stopper.abort(error);
  };
  const signal = AbortSignal.any([stopper.signal, ...(guard.options.signal ? [guard.options.signal] : [])]);
  return {
    modelGuard: { ...guard, options: { ...guard.options, signal } },
    guardTool(given, owner, read) {
      // A loop's parameters can be read back and set again.
      const method = unguardedForms.get(given) ?? given;
      const guarded: Method = async (...args) => {
        const forTools = await guardForTools(guard);
        return guardToolMethod(method, owner, read, forTools && { ...forTools, stop })(...args);
      };
      unguardedForms.set(guarded, method);
      return guarded;
    },
  };
}
