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

/** Stands for any value of the wrong type, which may have no JSON form. The library reports it. */
const WRONG_TYPE = false;

function isObject(value: unknown): value is object {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function modulesOf(rego: unknown): unknown {
  if (typeof rego === "string") return { "policy.rego": rego };
  if (rego === undefined || rego === null) return undefined;
  const isSource = (source: unknown) => typeof source === "string" || source instanceof Uint8Array;
  return isObject(rego) && Object.values(rego).every(isSource) ? rego : WRONG_TYPE;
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
  const members = {
    manifest: typeof manifest === "string" || isObject(manifest) ? manifestText(manifest) : WRONG_TYPE,
    rego: modulesOf(rego),
  };
  const text = encodeMembers(members);
  // A background call is refused whole for a lone surrogate, so only a direct one can say where it is.
  const call = /\\ud[89a-f]/.test(text) ? "call" : "callInBackground";
  return readAnswer(await addon()[call](undefined, "validate", text)) as ArtifactValidationResult;
}
