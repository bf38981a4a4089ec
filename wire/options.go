package wire

import (
	"cmp"

	"github.com/libacs/libacs/wire/value"
)

// Source says where a manifest comes from. Exactly one of its fields is set,
// apart from SHA256, which pins URL.
type Source struct {
	// Text is one YAML or JSON manifest. Its paths are relative to the working directory.
	Text string `json:"manifest,omitempty"`
	// Path names a manifest file.
	Path string `json:"manifest_path,omitempty"`
	// URL names a manifest served over HTTPS.
	URL    string `json:"manifest_url,omitempty"`
	SHA256 string `json:"manifest_sha256,omitempty"`
	// Chain holds manifest texts to merge in order.
	Chain []string `json:"manifest_chain,omitempty"`
}

// Options are the host's settings. A manifest cannot change them.
type Options struct {
	Limits
	// DispatchTypes narrows a host policy dispatcher to these policy types. Nil
	// gives it every policy.
	DispatchTypes []string `json:"dispatch_types,omitempty"`
	// ConcurrentAnnotators says whether a point's annotators run together where none needs
	// another. If it is nil, the bundled ones do and the host's do not.
	ConcurrentAnnotators *bool `json:"concurrent_annotators,omitempty"`
	// StrictBuiltinErrors set to false makes a failing Rego built-in undefined,
	// as in OPA, instead of a deny.
	StrictBuiltinErrors *bool `json:"strict_builtin_errors,omitempty"`
	// DisableFastPaths gives Rego the whole input, and OPA's own built-ins in place of
	// quicker ones. It is slower and gives the same verdicts.
	DisableFastPaths bool `json:"disable_fast_paths,omitempty"`
	// AllowBuiltins names Rego built-ins that may reach the network or the environment.
	AllowBuiltins []string `json:"allow_builtins,omitempty"`
	// Modules (name to Rego source) and Data (an object) join every Rego policy.
	Modules map[string]string `json:"modules,omitempty"`
	Data    value.Value       `json:"data,omitzero"`
	// BundleVerification refuses every Rego bundle that is not signed with its key.
	BundleVerification *BundleVerification `json:"bundle_verification,omitempty"`
}

// BundleVerification checks the signatures that `opa build` and `opa sign` make.
type BundleVerification struct {
	// Key is a public key or certificate as PEM text, or the secret of an HS algorithm.
	Key string `json:"key"`
	// Algorithm is RS, PS, ES or HS followed by 256, 384 or 512. The default is RS256.
	Algorithm string `json:"algorithm,omitempty"`
	// Scope must equal the signature's scope claim.
	Scope string `json:"scope,omitempty"`
}

// Limits bound what one load or evaluation may cost. Zero selects the default.
// Sizes are of canonical JSON.
type Limits struct {
	MaxSnapshotBytes        int `json:"max_snapshot_bytes,omitempty"`
	MaxPolicyOutputBytes    int `json:"max_policy_output_bytes,omitempty"`
	MaxPolicyInputDepth     int `json:"max_policy_input_depth,omitempty"`
	MaxAnnotatorsPerPoint   int `json:"max_annotators_per_point,omitempty"`
	MaxAnnotatorOutputBytes int `json:"max_annotator_output_bytes,omitempty"`
	MaxExtendsDepth         int `json:"max_extends_depth,omitempty"`
	MaxMergedManifestBytes  int `json:"max_merged_manifest_bytes,omitempty"`
	MaxManifestURLBytes     int `json:"max_manifest_url_bytes,omitempty"`
	ManifestURLTimeoutMS    int `json:"manifest_url_timeout_ms,omitempty"`
	// MaxManifestURLRedirects is a pointer because zero redirects is a real choice.
	MaxManifestURLRedirects *int `json:"max_manifest_url_redirects,omitempty"`
	PolicyTimeoutMS         int  `json:"policy_timeout_ms,omitempty"`
	AnnotatorTimeoutMS      int  `json:"annotator_timeout_ms,omitempty"`
	MaxStreamBytes          int  `json:"max_stream_bytes,omitempty"`
	MaxStreamEvents         int  `json:"max_stream_events,omitempty"`
	SessionTTLSeconds       int  `json:"session_ttl_seconds,omitempty"`
	SessionTimeoutMS        int  `json:"session_timeout_ms,omitempty"`
	MaxSessionHistoryBytes  int  `json:"max_session_history_bytes,omitempty"`
	MaxSessionMemoryBytes   int  `json:"max_session_memory_bytes,omitempty"`
}

// WithDefaults returns l with every unset limit filled in.
func (l Limits) WithDefaults() Limits {
	const kib, mib = 1 << 10, 1 << 20
	return Limits{
		MaxSnapshotBytes:        cmp.Or(l.MaxSnapshotBytes, 16*mib),
		MaxPolicyOutputBytes:    cmp.Or(l.MaxPolicyOutputBytes, 16*mib),
		MaxPolicyInputDepth:     cmp.Or(l.MaxPolicyInputDepth, 64),
		MaxAnnotatorsPerPoint:   cmp.Or(l.MaxAnnotatorsPerPoint, 16),
		MaxAnnotatorOutputBytes: cmp.Or(l.MaxAnnotatorOutputBytes, 256*kib),
		MaxExtendsDepth:         cmp.Or(l.MaxExtendsDepth, 16),
		MaxMergedManifestBytes:  cmp.Or(l.MaxMergedManifestBytes, mib),
		MaxManifestURLBytes:     cmp.Or(l.MaxManifestURLBytes, mib),
		ManifestURLTimeoutMS:    cmp.Or(l.ManifestURLTimeoutMS, 30_000),
		MaxManifestURLRedirects: cmp.Or(l.MaxManifestURLRedirects, new(5)),
		PolicyTimeoutMS:         cmp.Or(l.PolicyTimeoutMS, 5_000),
		AnnotatorTimeoutMS:      cmp.Or(l.AnnotatorTimeoutMS, 30_000),
		MaxStreamBytes:          cmp.Or(l.MaxStreamBytes, 64*mib),
		MaxStreamEvents:         cmp.Or(l.MaxStreamEvents, 1_000_000),
		SessionTTLSeconds:       cmp.Or(l.SessionTTLSeconds, 24*3600),
		SessionTimeoutMS:        cmp.Or(l.SessionTimeoutMS, 10_000),
		MaxSessionHistoryBytes:  cmp.Or(l.MaxSessionHistoryBytes, 8*mib),
		MaxSessionMemoryBytes:   cmp.Or(l.MaxSessionMemoryBytes, 1024*mib),
	}
}
