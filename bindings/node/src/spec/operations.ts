// Arguments and errors on their way between the 0.4 API and the library.
import { LibraryError, operate } from "../native.js";

/** A manifest breaks the specification's rules. */
export class ManifestInvalidError extends Error {
  override readonly name = "ManifestInvalidError";
}

export function checkedText(given: unknown, name: string): string {
  if (typeof given !== "string" || /\p{Surrogate}/u.test(given)) {
    throw new TypeError(`${name} must be a string of whole characters`);
  }
  return given;
}

export function translated(error: unknown): unknown {
  const isInvalid = error instanceof LibraryError && error.reason === "runtime_error:manifest_invalid";
  return isInvalid ? new ManifestInvalidError(error.message) : error;
}

export function run(operation: string, members: Record<string, unknown>): unknown {
  try {
    return operate(operation, members);
  } catch (error) {
    throw translated(error);
  }
}
