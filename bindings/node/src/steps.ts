// Opens a runtime in this process, and reads the steps at which its evaluations pause.
import { encode, encodeMembers } from "./json.js";
import { addon, readAnswer, type RuntimeHandle } from "./native.js";
import type { JsonObject } from "./types.js";

export type Question =
  | { need: "annotator"; timeout_ms: number; name: string; config: JsonObject; input: JsonObject }
  | { need: "policy"; timeout_ms: number; name?: undefined; invocation: JsonObject };

export type DispatchStep = Question & { id: number; ahead?: Question[]; was_ahead?: true };

export interface IoStep {
  need: "io";
  id: number;
  env: string[];
}

export function openRuntime(config: Record<string, unknown>): RuntimeHandle {
  // A worker's process.env is not the C environment.
  const env = { ACS_OPA_TIMEOUT_MS: process.env.ACS_OPA_TIMEOUT_MS ?? "" };
  const opened = addon().open(encodeMembers(config, { env }));
  return typeof opened === "string" ? (readAnswer(opened) as never) : opened;
}

export const isPaused = (answer: string): boolean => answer.startsWith('{"need":');

export function envAnswer(step: IoStep): string {
  return encode({ id: step.id, env: Object.fromEntries(step.env.map((name) => [name, process.env[name]])) });
}
