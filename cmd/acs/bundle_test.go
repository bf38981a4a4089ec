package main

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/testfile"
	"github.com/libacs/libacs/wire/value"
)

func TestASignedBundleNeedsItsKeyToPassStrictValidation(t *testing.T) {
	text, err := os.ReadFile("../../tests/golden/bundles.json")
	require.NoError(t, err)
	var signed value.Value
	for _, c := range value.MustParse(string(text)).Elements() {
		if c.Get("name").Str() == "a bundle signed with ES256 and a scope" {
			signed = c
		}
	}
	key := signed.Get("options").Get("bundle_verification").Get("key")
	t.Chdir(t.TempDir())
	for name, text := range signed.Get("files").With("manifest.yaml", signed.Get("manifest")).With("key.pem", key).Members() {
		testfile.Write(t, ".", name, text.Str())
	}
	got := runACS(t, "", "validate", "--strict")
	require.Equal(t, 1, got.code)
	require.Contains(t, got.stdout, ".signatures.json: warning: this signature is not checked")
	require.Zero(t, runACS(t, "", "validate", "--strict", "--bundle-key", "key.pem", "--bundle-algorithm", "ES256", "--bundle-scope", "live").code)

	require.Equal(t, 2, runACS(t, "", "validate", "--bundle-key", "").code)
	require.Contains(t, runACS(t, "", "validate", "--bundle-scope", "live").stdout, "has an empty key")
}
