import { encodeMembers } from "./json.js";
import { type Manifest, manifestText } from "./native-client.js";
import { addon, readAnswer } from "./native.js";

export interface ValidationDiagnostic {
  component: string;
  code: string;
  message: string;
  source: string;
  path?: string;
  line?: number;
  column?: number;
  snippet?: string;
}

export interface ArtifactValidationResult {
  valid: boolean;
  diagnostics: ValidationDiagnostic[];
  /** Likely mistakes that do not affect `valid`. */
  warnings?: ValidationDiagnostic[];
}

/**
 * Reports the problems of a manifest and its Rego, without loading them. `rego` maps
 * file names to sources; a string is `policy.rego`. Without it, only the manifest is checked.
 */
export function validateArtifacts(
  manifest: Manifest,
  rego?: string | Readonly<Record<string, string>>,
  /** Ignored: OPA is built in. */
  opaPath?: string,
): Promise<ArtifactValidationResult>;
export async function validateArtifacts(
  manifest: Manifest,
  rego?: string | Readonly<Record<string, string>>,
): Promise<ArtifactValidationResult> {
  const members = { manifest: manifestText(manifest), rego: typeof rego === "string" ? { "policy.rego": rego } : rego };
  return readAnswer(
    await addon().callInBackground(undefined, "validate", encodeMembers(members)),
  ) as ArtifactValidationResult;
}
