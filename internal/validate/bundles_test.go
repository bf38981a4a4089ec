package validate_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBundleWarnings(t *testing.T) {
	for _, tc := range []struct{ name, declared, file, text, want string }{
		{"a file that is not loaded", `{}`, "blocked.json", "[]", "policy/blocked.json:0 file_not_loaded"},
		{"a signature", `{}`, ".signatures.json", "{}", "policy/.signatures.json:0 signature_unverified"},
		{"a package outside the roots", `{"roots": ["p", "a/b"]}`, "a.rego", "package a", "policy/a.rego:1 outside_roots"},
		{"a package inside them", `{"roots": ["/p/", "a/b"]}`, "a.rego", "package a.b.c", ""},
		{"data outside the roots", `{"roots": ["p", "a/b"]}`, "data.json", `{"a": {"b": 1, "c": 1}}`, "policy/data.json:0 outside_roots"},
		{"data inside them", `{"roots": ["p", "a/b"]}`, "a/data.yaml", `b: {c: 1}`, ""},
		{"v0 declared as v1", `{"rego_version": 1}`, "a.rego", "package a\nx { true }", "policy/a.rego:0 rego_version_mismatch"},
		{"v1 declared as v2", `{"rego_version": 2}`, "a.rego", "package a\nx if { or := 1; or > 0 }", "policy/a.rego:0 rego_version_mismatch"},
		{"v0 declared as v0", `{"rego_version": 0}`, "a.rego", "package a\nx { true }", ""},
		{"v1 that imports rego.v1", `{"rego_version": 1}`, "a.rego", "package a\nimport rego.v1\nx if true", ""},
		{"the manifest as data", `{}`, "a.rego", "package a\nx := data.system.bundles.b.manifest.revision", "policy/a.rego:2 bundle_manifest_ignored"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			report := validateFiles(t, map[string]string{
				"manifest.yaml": manifestText, "policy/p.rego": "package p" + defaultRule, "policy/.manifest": tc.declared, "policy/" + tc.file: tc.text,
			})
			require.Empty(t, report.Diagnostics)
			got := ""
			for _, warning := range report.Warnings {
				got += fmt.Sprintf("%s:%d %s", warning.Source, warning.Line, warning.Code)
			}
			assert.Equal(t, tc.want, got)
		})
	}
}
