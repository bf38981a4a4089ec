package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/libacs/libacs/internal/suggest"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// DefaultManifest is the file that commands read when none is named.
const DefaultManifest = "manifest.yaml"

// ManifestArgument returns the source that a command's first argument names, or
// the default one.
func ManifestArgument(args []string) (wire.Source, error) {
	if len(args) > 0 {
		return ManifestSource(args[0])
	}
	if _, err := os.Stat(DefaultManifest); errors.Is(err, fs.ErrNotExist) {
		return wire.Source{}, fmt.Errorf("there is no %s in this folder; name a manifest, or make one with 'acs init'", DefaultManifest)
	}
	return wire.Source{Path: DefaultManifest}, nil
}

// ManifestSource reads a name as a file, a folder with a manifest.yaml, or an
// HTTPS URL that may end in #sha256=<hex>.
func ManifestSource(name string) (wire.Source, error) {
	if strings.HasPrefix(name, "https://") || strings.HasPrefix(name, "http://") {
		url, pin, _ := strings.Cut(name, "#sha256=")
		return wire.Source{URL: url, SHA256: pin}, nil
	}
	info, err := os.Stat(name)
	if err == nil && info.IsDir() {
		name = filepath.Join(name, DefaultManifest)
		_, err = os.Stat(name)
	}
	if err != nil {
		return wire.Source{}, fmt.Errorf("cannot read the manifest: %w", err)
	}
	if extension := filepath.Ext(name); extension == ".rego" || extension == ".cedar" {
		return wire.Source{}, fmt.Errorf("%s is a policy; name the manifest that uses it", name)
	}
	return wire.Source{Path: name}, nil
}

// HostFlags are the host options that a command line can set.
type HostFlags struct {
	limits               map[string]int64
	allowBuiltins        []string
	strictBuiltinErrors  bool
	disableFastPaths     bool
	concurrentAnnotators bool
	// verification is nil unless one of its flags was given, even with an empty value.
	verification *wire.BundleVerification
}

// AddHostFlags gives a command the flags that set host options.
func AddHostFlags(cmd *cobra.Command) *HostFlags {
	h, flags := &HostFlags{}, cmd.Flags()
	flags.StringToInt64Var(&h.limits, "limit", nil, "set a limit as `name=number`, such as policy_timeout_ms=500 (repeatable)")
	flags.Lookup("limit").DefValue = ""
	flags.StringSliceVar(&h.allowBuiltins, "allow-builtin", nil, "let policies call a `built-in` that reaches the network or the environment (repeatable)")
	flags.BoolVar(&h.strictBuiltinErrors, "strict-builtin-errors", true, "deny when a Rego built-in fails; with =false it is undefined, as in OPA")
	flags.BoolVar(&h.disableFastPaths, "disable-fast-paths", false, "give Rego the whole input and OPA's own built-ins; slower, with the same verdicts")
	flags.BoolVar(&h.concurrentAnnotators, "concurrent-annotators", true, "call a point's annotators together; with =false, one at a time")
	flags.Func("bundle-key", "load only Rego bundles that are signed with the public key or secret in this `file`", func(name string) error {
		key, err := os.ReadFile(name)
		h.verify().Key = string(key)
		return err
	})
	flags.Func("bundle-algorithm", "the `algorithm` of --bundle-key, such as ES256 or HS256 (default RS256)", func(algorithm string) error {
		h.verify().Algorithm = algorithm
		return nil
	})
	flags.Func("bundle-scope", "the `scope` that a bundle's signature must claim", func(scope string) error {
		h.verify().Scope = scope
		return nil
	})
	return h
}

func (h *HostFlags) verify() *wire.BundleVerification {
	h.verification = cmp.Or(h.verification, &wire.BundleVerification{})
	return h.verification
}

// Options returns the host options, once the flags have been parsed.
func (h *HostFlags) Options() (wire.Options, error) {
	options := wire.Options{
		AllowBuiltins: h.allowBuiltins, StrictBuiltinErrors: &h.strictBuiltinErrors,
		DisableFastPaths: h.disableFastPaths, BundleVerification: h.verification, ConcurrentAnnotators: &h.concurrentAnnotators,
	}
	defaults, err := value.From(wire.Limits{}.WithDefaults())
	if err != nil {
		return options, err
	}
	var known []string
	for name := range defaults.Members() {
		known = append(known, name)
	}
	limits := map[string]value.Value{}
	for _, name := range slices.Sorted(maps.Keys(h.limits)) {
		if !slices.Contains(known, name) {
			return options, fmt.Errorf("--limit: there is no limit %q%s\nThe limits are %s",
				name, suggest.Hint(name, known), strings.Join(known, ", "))
		}
		limits[name] = value.Int(h.limits[name])
	}
	err = value.Object(limits).Decode(&options.Limits)
	return options, err
}

// AddJSONFlag gives a command the flag --json.
func AddJSONFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "print the report as JSON")
}
