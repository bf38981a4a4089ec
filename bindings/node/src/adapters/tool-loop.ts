// The tool loops of the providers' client libraries.
import type { Method } from "../proxy.js";
import { bindsAny, forRun, type Guard } from "./kit/guard.js";
import { guardToolMethod, type ReadCall } from "./tools.js";

export interface ToolLoop {
  /** For the loop's model calls, which fail once a tool call has ended the loop. */
  modelGuard: Guard;
  guardTool(method: Method, owner: unknown, read: ReadCall): Method;
}

const unguardedForms = new WeakMap<Method, Method>();

export function newToolLoop(given: Guard): ToolLoop {
  const guard = forRun(given);
  return {
    // The caller can go on with a loop after a blocked model call, so that ends nothing.
    modelGuard: { ...guard, latch: undefined },
    guardTool(tool, owner, read) {
      // A loop's parameters can be read back and set again.
      const method = unguardedForms.get(tool) ?? tool;
      const guarded: Method = async (...args) => {
        const isJudged = await bindsAny(guard, "pre_tool_call", "post_tool_call");
        return guardToolMethod(method, owner, read, isJudged ? guard : undefined)(...args);
      };
      unguardedForms.set(guarded, method);
      return guarded;
    },
  };
}
