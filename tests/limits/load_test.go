//go:build unix && !race

package limits_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/wire"
)

func TestHostileFilesAreRefusedAtLoad(t *testing.T) {
	const rule = "package other\nr := "
	bundled := strings.Replace(manifest, "{type: rego}", "{type: rego, bundle: policy}", 1)
	for _, tc := range []struct{ name, file, text, explanation string }{
		{"manifest aliases", "manifest.yaml", bundled + aliasBlowUp, "over its limit"},
		{"manifest aliased text", "manifest.yaml", bundled + longTextAliased(), "over its limit"},
		{"manifest alias cycle", "manifest.yaml", bundled + "metadata: &a [*a]", "nested"},
		{"manifest nesting", "manifest.yaml", bundled + "metadata: " + nested("[", "", "]", 100_000), "depth"},
		{"JSON manifest nesting", "manifest.yaml", nested(`{"a":`, "1", "}", 100_000), "depth"},
		{"Rego brackets", "policy/other.rego", rule + nested(`{"a":`, "1", "}", 100_000), "brackets are nested"},
		{"Rego comprehensions", "policy/other.rego", rule + nested("[1 | ", "true", "]", 40), "comprehensions"},
		{"Rego comprehension heads", "policy/other.rego", rule + nested("[", "1", " | true]", 40), "comprehensions"},
		{"Rego operators", "policy/other.rego", rule + repeat("1 + ", 20_000) + "1", "chain"},
		{"Rego else", "policy/other.rego", rule + "1 if false" + repeat(" else := 1 if false", 20_000), "chain"},
		{"data aliases", "policy/data.yaml", aliasBlowUp, "aliases expanded"},
		{"data aliased text", "policy/data.yaml", longTextAliased(), "aliases expanded"},
		{"YAML data nesting", "policy/data.yaml", "a: " + nested("[", "", "]", 100_000), "depth"},
		{"JSON data nesting", "policy/data.json", nested(`{"a":`, "1", "}", 100_000), "depth"},
		{"data exponent", "policy/data.json", `{"a": 1e999999999}`, "number too big"},
	} {
		underCap(t, tc.name, func(t *testing.T) {
			folder := t.TempDir()
			require.NoError(t, os.Mkdir(filepath.Join(folder, "policy"), 0o700))
			save := func(name, text string) {
				require.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600))
			}
			save("manifest.yaml", bundled)
			save(tc.file, tc.text)
			modules := module(allowAfter("true"))
			_, err := tryLoad(t, object{"manifest_path": filepath.Join(folder, "manifest.yaml"), "modules": modules})
			require.Contains(t, []string{wire.ManifestInvalid, wire.ResourceLimitExceeded}, fault.From(err, "").Reason)
			require.ErrorContains(t, err, tc.explanation)
			requireHealthy(t, load(t, object{"manifest": manifest, "modules": modules}))
		})
	}
}
