package core

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/load"
	"github.com/libacs/libacs/internal/manifest"
	"github.com/libacs/libacs/internal/rego"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

const (
	// Host operations wrap a policy input in a few more levels, and must still parse it.
	maxDepthLimit = 1000
	// Above this, sums of sizes and timeouts in nanoseconds could overflow.
	maxLimit = 1 << 40
)

// resolveOptions checks the host's options and fills in the defaults.
func resolveOptions(options wire.Options, getenv func(string) string) (wire.Options, error) {
	if timeout, err := strconv.Atoi(getenv("ACS_OPA_TIMEOUT_MS")); options.PolicyTimeoutMS == 0 && err == nil && timeout > 0 {
		options.PolicyTimeoutMS = min(timeout, maxLimit)
	}
	options.Limits = options.WithDefaults()

	var problems []wire.Diagnostic
	invalid := func(format string, args ...any) {
		problems = append(problems, wire.Diagnostic{Message: "host option " + fmt.Sprintf(format, args...)})
	}
	limits, err := value.From(options.Limits)
	if err != nil {
		return options, fault.From(err, wire.ManifestInvalid)
	}
	for name, limit := range limits.Members() {
		if n, _ := limit.AsInt(); n < 0 || n > maxLimit {
			invalid("%s must be between 0 and %d", name, maxLimit)
		}
	}
	if options.MaxPolicyInputDepth > maxDepthLimit {
		invalid("max_policy_input_depth must be at most %d", maxDepthLimit)
	}
	checkNames := func(option string, names, known []string) {
		for _, name := range names {
			if !slices.Contains(known, name) {
				invalid("%s has %q, which is not one of %q", option, name, known)
			}
		}
	}
	checkNames("dispatch_types", options.DispatchTypes, []string{manifest.Rego, manifest.Cedar, manifest.Custom, manifest.Test})
	checkNames("allow_builtins", options.AllowBuiltins, rego.AllowableBuiltins())
	if options.Data.IsSet() && options.Data.Kind() != value.KindObject {
		invalid("data must be an object")
	}
	if options.BundleVerification != nil {
		if options.BundleVerification, err = load.ResolveVerification(*options.BundleVerification); err != nil {
			invalid("bundle_verification %v", err)
		}
	}
	if len(problems) > 0 {
		return options, &wire.Error{Reason: wire.ManifestInvalid, Diagnostics: problems}
	}
	return options, nil
}
