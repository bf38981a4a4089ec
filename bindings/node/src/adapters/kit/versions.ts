// Refuses a framework that lacks a hook. It would take ours for an unknown option, and never call it.
import { type AgentControlBlockedError, misuse } from "../../errors.js";

export function requireHooks(framework: string, owner: unknown, ...hooks: string[]): void {
  const missing = hooks.find((hook) => !(hook in Object(owner)));
  if (missing !== undefined) throw unsupportedVersion(framework, `has no ${missing}`);
}

export function unsupportedVersion(framework: string, problem: string): AgentControlBlockedError {
  const advice = "docs/adapters.md lists the tested versions";
  return misuse("adapter_unsupported", `this version of ${framework} ${problem}, so it cannot be guarded; ${advice}`);
}
