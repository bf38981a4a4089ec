// Loads the addon on first use, and calls the operations that need no runtime.
import { constants } from "node:os";
import { join } from "node:path";
import { decode, decodeOrNothing, encodeMembers } from "./json.js";
import type { Diagnostic } from "./types.js";

declare const opaque: unique symbol;
export interface RuntimeHandle {
  readonly [opaque]: true;
}

export interface Addon {
  /** Returns a string only on failure: the error's JSON. */
  open(config: string): RuntimeHandle | string;
  close(runtime: RuntimeHandle): void;
  call(runtime: RuntimeHandle | undefined, operation: string, text: string): string;
  callInBackground(runtime: RuntimeHandle | undefined, operation: string, text: string): Promise<string>;
  guardSignals(): void;
}

let loaded: Addon | undefined;

export function addon(): Addon {
  return (loaded ??= load());
}

/** False where only a remote runtime can be used, as on musl. */
export function canLoad(): boolean {
  try {
    addon();
    return true;
  } catch {
    return false;
  }
}

function load(): Addon {
  const platform = `${process.platform}-${process.arch}`;
  const module = { exports: {} as Addon };
  try {
    process.dlopen(module, join(__dirname, "..", "prebuilds", platform, "acs.node"));
  } catch (cause) {
    throw new LibraryError({
      reason: "runtime_error:policy_invocation_failed",
      message:
        `libacs cannot load its library for ${platform} (${String(cause)}). Install the package that was ` +
        "built for this platform; on musl, use HttpRuntimeClient with `acs serve`.",
    });
  }
  // Node's own listener runs first and installs the handler that addon/signals.c must move.
  process.on("newListener", (event) => {
    if (event in constants.signals) module.exports.guardSignals();
  });
  return module.exports;
}

interface Failure {
  reason: string;
  message: string;
  diagnostics?: Diagnostic[];
}

/** The library refused to load a manifest or to run an operation. */
export class LibraryError extends Error {
  readonly reason: string;
  readonly diagnostics: Diagnostic[];

  constructor(failure: Failure) {
    super(failure.message);
    this.reason = failure.reason;
    this.diagnostics = failure.diagnostics ?? [];
  }
}

/** The error that an answer is, if it is one. */
export function errorIn(text: string): LibraryError | undefined {
  if (!text.startsWith('{"error":')) return undefined;
  const { error } = Object(decodeOrNothing(text)) as { error?: Failure };
  return /^runtime_error:\w+$/.test(String(error?.reason)) ? new LibraryError(error as Failure) : undefined;
}

export function unusableAnswer(operation: string): LibraryError {
  const message = `the answer is not one of the ${operation} operation`;
  return new LibraryError({ reason: "runtime_error:policy_invocation_failed", message });
}

/** Decodes an operation's answer, and throws if it is an error. */
export function readAnswer(text: string): unknown {
  const answer = decode(text) as { error?: Failure };
  if (answer.error !== undefined) throw new LibraryError(answer.error);
  return answer;
}

/** Runs an operation of docs/reference/host-operations.md. */
export function operate(operation: string, members: Readonly<Record<string, unknown>>): unknown {
  return readAnswer(addon().call(undefined, operation, encodeMembers(members)));
}
