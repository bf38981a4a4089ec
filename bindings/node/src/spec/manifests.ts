// Checks manifests without activating them.
import type { JsonObject } from "../types.js";
import { MANIFEST_VERSIONS } from "./generated.js";
import { checkedText, ManifestInvalidError, run } from "./operations.js";
import type { RegoBundle, ValidationDiagnostic } from "./types.js";

interface Report {
  diagnostics: ValidationDiagnostic[];
  has_parents?: boolean;
}

const validated = (source: Record<string, string>) => run("validate_0_4", source) as Report;

function throwAny({ diagnostics: [first], has_parents }: Report): void {
  if (first) throw new (has_parents ? Error : ManifestInvalidError)(`${first.code}: ${first.message}`);
}

export function supportedManifestVersions(): string[] {
  return [...MANIFEST_VERSIONS];
}

/** Returns one diagnostic that lists the manifest's mistakes, or none. It reads no file. */
export function validateManifestDetailed(source: string): ValidationDiagnostic[] {
  return validated({ manifest: checkedText(source, "source") }).diagnostics;
}

/** Throws `ManifestInvalidError` for a mistake, and another error if there is an `extends`. */
export function validateManifest(source: string): void {
  throwAny(validated({ manifest: checkedText(source, "source") }));
}

/** Validates a manifest with its parents. It reads no policy. */
export function validateManifestFile(path: string): void {
  throwAny(validated({ manifest_path: checkedText(path, "path") }));
}

/** Also compiles the policies, as `ActivatedPolicy.activateFromMemory` would. */
export function validateArtifacts(source: string, bundles?: Record<string, RegoBundle>): ValidationDiagnostic[] {
  const members = { manifest: checkedText(source, "source"), bundles: bundles ?? {} };
  return (run("compile_0_4", members) as Report).diagnostics;
}

/** Returns a manifest as data. It checks keys and types, but not references or paths. */
export function parseManifest(source: string): JsonObject {
  return (run("parse_0_4", { manifest: checkedText(source, "source") }) as { manifest: JsonObject }).manifest;
}

/** Merges manifests, the base first, and validates the result. */
export function mergeManifests(sources: readonly string[]): JsonObject {
  const chain = sources.map((source) => checkedText(source, "each source"));
  return (run("merge_0_4", { manifest_chain: chain }) as { manifest: JsonObject }).manifest;
}
