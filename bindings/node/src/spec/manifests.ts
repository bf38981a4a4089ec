// Checks manifests without activating them.
import type { JsonObject } from "../types.js";
import { MANIFEST_VERSIONS } from "./generated.js";
import { checkedText, ManifestInvalidError, run } from "./operations.js";
import type { RegoBundle, ValidationDiagnostic } from "./types.js";

function diagnose(operation: string, members: Record<string, unknown>): ValidationDiagnostic[] {
  return (run(operation, members) as { diagnostics: ValidationDiagnostic[] }).diagnostics;
}

function throwAny([first]: ValidationDiagnostic[]): void {
  if (first) throw new ManifestInvalidError(`${first.code}: ${first.message}`);
}

export function supportedManifestVersions(): string[] {
  return [...MANIFEST_VERSIONS];
}

/** Returns one diagnostic that lists the manifest's mistakes, or none. It reads no file. */
export function validateManifestDetailed(source: string): ValidationDiagnostic[] {
  return diagnose("validate_0_4", { manifest: checkedText(source, "source") });
}

/** Throws `ManifestInvalidError` for a mistake, and another error if there is an `extends`. */
export function validateManifest(source: string): void {
  throwAny(validateManifestDetailed(source));
}

/** Validates a manifest with its parents. It reads no policy. */
export function validateManifestFile(path: string): void {
  throwAny(diagnose("validate_0_4", { manifest_path: checkedText(path, "path") }));
}

/** Also compiles the policies, as `ActivatedPolicy.activateFromMemory` would. */
export function validateArtifacts(source: string, bundles?: Record<string, RegoBundle>): ValidationDiagnostic[] {
  return diagnose("compile_0_4", { manifest: checkedText(source, "source"), bundles: bundles ?? {} });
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
