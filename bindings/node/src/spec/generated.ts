// Names and numbers of the Go core. Written by `make generate`; do not edit.

export const DEFAULT_LIMITS = Object.freeze({
  max_snapshot_bytes: 1048576,
  max_policy_input_depth: 64,
  max_annotators_per_point: 16,
  max_annotator_output_bytes: 262144,
  max_policy_output_bytes: 262144,
  max_extends_depth: 16,
  max_merged_manifest_bytes: 1048576,
  max_manifest_depth: 64,
  max_manifest_nodes: 100000,
  max_manifest_events: 300000,
  max_manifest_aliases: 50000,
  max_manifest_anchors: 50000,
  max_manifest_anchor_events: 10000,
  max_manifest_url_bytes: 1048576,
  manifest_url_timeout_ms: 30000,
  max_manifest_url_redirects: 5,
});

export const MANIFEST_VERSIONS = ["0.4.0-alpha.1", "0.5.0-alpha.1"] as const;
