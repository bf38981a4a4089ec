// The API of the ACS 0.4 SDK, on libacs. docs/acs-0.4.md describes it.
export { DEFAULT_LIMITS } from "./generated.js";
export {
  mergeManifests,
  parseManifest,
  supportedManifestVersions,
  validateArtifacts,
  validateManifest,
  validateManifestDetailed,
  validateManifestFile,
} from "./manifests.js";
export { ManifestInvalidError } from "./operations.js";
export { AcsInterceptor, ActivatedPolicy } from "./policy.js";
export { StreamSession } from "./stream.js";
export type * from "./types.js";
