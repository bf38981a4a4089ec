package load_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/open-policy-agent/opa/v1/bundle"
	"github.com/open-policy-agent/opa/v1/util"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/load"
	"github.com/libacs/libacs/internal/testfile"
	"github.com/libacs/libacs/wire"
)

const secret = "a made-up secret of thirty-two bytes"

var (
	bySecret = bundle.NewSigningConfig(secret, "HS256", "")
	unsigned = files{
		"p.rego": "\uFEFFpackage p\r\n", "lists/data.yaml": "blocked: [a, 1.0, 010, yes, 2026-01-02]\n", "data.json": `{"n": 1.50}`,
		".manifest": `{"rego_version": 1}`, "README.md": "\xff",
	}
)

// signed adds what `opa sign` writes, with a prefix before each name.
func signed(t *testing.T, contents files, prefix string, config *bundle.SigningConfig) files {
	hasher, err := bundle.NewSignatureHasher(bundle.SHA256)
	require.NoError(t, err)
	var listed []bundle.FileInfo
	for name, text := range contents {
		var content any = []byte(text)
		if bundle.IsStructuredDoc(name) {
			content = nil
			require.NoError(t, util.Unmarshal([]byte(text), &content))
		}
		hash, err := hasher.HashFile(content)
		require.NoError(t, err)
		listed = append(listed, bundle.NewFile(prefix+name, hex.EncodeToString(hash), bundle.SHA256.String()))
	}
	token, err := bundle.GenerateSignedToken(listed, config, "")
	require.NoError(t, err)
	return with(contents, files{".signatures.json": fmt.Sprintf(`{"signatures": [%q]}`, token)})
}

func verifying(t *testing.T, key wire.BundleVerification) load.Options {
	options := defaults()
	var err error
	options.Verification, err = load.ResolveVerification(key)
	require.NoError(t, err)
	return options
}

func withSecret(t *testing.T) load.Options {
	return verifying(t, wire.BundleVerification{Key: secret, Algorithm: "HS256"})
}

func pemPair(t *testing.T, key crypto.Signer) (private, public string) {
	privateBytes, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	publicBytes, err := x509.MarshalPKIXPublicKey(key.Public())
	require.NoError(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: privateBytes})), string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: publicBytes}))
}

func loadsCleanly(t *testing.T, loaded *load.Package, err error) {
	require.NoError(t, err)
	assert.Empty(t, loaded.Warnings)
}

func failsWith(want string) func(*testing.T, *load.Package, error) {
	return func(t *testing.T, _ *load.Package, err error) { assert.ErrorContains(t, err, want) }
}

func TestSignaturesOfEachAlgorithm(t *testing.T) {
	rsaKey, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	ecKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	for algorithm, key := range map[string]crypto.Signer{"RS256": rsaKey, "PS384": rsaKey, "ES256": ecKey} {
		private, public := pemPair(t, key)
		options := verifying(t, wire.BundleVerification{Key: "\uFEFF" + strings.ReplaceAll(public, "\n", "\r\n"), Algorithm: algorithm})
		inEachForm(t, algorithm, signed(t, unsigned, "", bundle.NewSigningConfig(private, algorithm, "")), options, loadsCleanly)
		inEachForm(t, algorithm+" with the public key as a secret", signed(t, unsigned, "", bundle.NewSigningConfig(public, "HS256", "")), options,
			failsWith("it is signed with HS256, but the host's algorithm is "+algorithm))
	}
	inEachForm(t, "HS256", signed(t, unsigned, "", bySecret), withSecret(t), loadsCleanly)
	inEachForm(t, "another secret", signed(t, unsigned, "", bundle.NewSigningConfig(secret+"\n", "HS256", "")), withSecret(t), failsWith("does not fit the host's key"))
}

func TestAScopeMustMatch(t *testing.T) {
	claims := filepath.Join(write(t, files{"claims.json": `{"scope": "live"}`}), "claims.json")
	scoped := signed(t, unsigned, "", bundle.NewSigningConfig(secret, "HS256", claims))
	live := verifying(t, wire.BundleVerification{Key: secret, Algorithm: "HS256", Scope: "live"})
	inEachForm(t, "both", scoped, live, loadsCleanly)
	inEachForm(t, "only the bundle", scoped, withSecret(t), failsWith("scope mismatch"))
	inEachForm(t, "only the host", signed(t, unsigned, "", bySecret), live, failsWith("scope mismatch"))
}

func TestAChangedBundleIsRefused(t *testing.T) {
	good := signed(t, unsigned, "", bySecret)
	without := func(name string) files {
		rest := with(good, nil)
		delete(rest, name)
		return rest
	}
	for name, tc := range map[string]struct {
		bundle files
		want   string
	}{
		"no signature":       {unsigned, "it has no .signatures.json"},
		"an empty signature": {with(good, files{".signatures.json": "{}"}), "must hold one signature"},
		"a broken signature": {with(good, files{".signatures.json": `{"signatures": ["a.b.c"]}`}), "does not fit"},
		"two signatures":     {with(good, files{"a/.signatures.json": good[".signatures.json"]}), "two signatures"},
		"a changed rule":     {with(good, files{"p.rego": module}), "p.rego is not as it was signed"},
		"other line endings": {with(good, files{"p.rego": "\uFEFFpackage p\n"}), "p.rego is not as it was signed"},
		"changed data":       {with(good, files{"data.json": `{"n": 2}`}), "data.json is not as it was signed"},
		"a repeated key":     {with(good, files{"data.json": `{"n": 2, "n": 1.50}`}), `"n"`},
		"a changed version":  {with(good, files{".manifest": `{"rego_version": 2}`}), ".manifest is not as it was signed"},
		"an added rule":      {with(good, files{"more.rego": module}), "more.rego is not in its signature"},
		"a removed rule":     {without("p.rego"), "p.rego is in its signature, but is missing"},
		"moved data":         {with(without("data.json"), files{"a/data.json": good["data.json"]}), "a/data.json is not in its signature"},
	} {
		inEachForm(t, name, tc.bundle, withSecret(t), failsWith(tc.want))
	}
	inEachForm(t, "data with the same value", with(good, files{"data.json": "\uFEFF{\r\n\"n\":1.50}"}), withSecret(t), loadsCleanly)
}

func signedFolder(t *testing.T, source, prefix string) string {
	directory := write(t, files{"manifest.yaml": withBundle(source), "extra/data.json": "{}"})
	for name, text := range signed(t, unsigned, prefix, bySecret) {
		testfile.Write(t, directory, "live/policy/"+name, text)
	}
	return directory
}

func TestSignedNamesMayStartWithTheFoldersOwnPath(t *testing.T) {
	for _, prefix := range []string{"./", "policy/", "../live/policy/"} {
		loaded, err := loadIn(signedFolder(t, "bundle: live/policy", prefix), withSecret(t))
		loadsCleanly(t, loaded, err)
	}
	_, err := loadIn(signedFolder(t, "bundle: live/policy", "team/"), withSecret(t))
	assert.ErrorContains(t, err, "signed in a folder named team")
}

func TestAKeyAdmitsNoLooseFiles(t *testing.T) {
	for _, loose := range []string{"data: extra", "data_paths: extra/data.json"} {
		_, err := loadIn(signedFolder(t, "bundle: live/policy, "+loose, ""), withSecret(t))
		assert.ErrorContains(t, err, "only signed tar.gz bundles", loose)
	}
}

func TestAKeyWarnsOfFilesThatItDoesNotCover(t *testing.T) {
	dispatched := withSecret(t)
	dispatched.BuiltinPolicy = func(string) bool { return false }
	for manifest, options := range map[string]load.Options{
		version + "policies: {p: {type: cedar, policy_path: p.cedar}}\n" + point: withSecret(t),
		withBundle("bundle: policy"): dispatched,
	} {
		loaded, err := loadIn(write(t, files{"manifest.yaml": manifest, "p.cedar": ""}), options)
		require.NoError(t, err)
		require.Len(t, loaded.Warnings, 1)
		assert.Contains(t, loaded.Warnings[0].Message, `the files of policy "p" are not verified`)
	}
}

func TestACaptureIsVerifiedAgain(t *testing.T) {
	directory, options := signedFolder(t, "bundle: live/policy", "policy/"), withSecret(t)
	first, err := loadIn(directory, options)
	require.NoError(t, err)
	unverified, err := loadIn(directory, defaults())
	require.NoError(t, err)
	assert.Equal(t, unverified.Digest, first.Digest)
	require.NoError(t, os.RemoveAll(directory))

	options.Captured = first.Capture()
	second, err := loadIn(directory, options)
	require.NoError(t, err)
	assert.Equal(t, first.Rego, second.Rego)
	options.Verification.Key += "x"
	_, err = loadIn(directory, options)
	assert.ErrorContains(t, err, "does not fit the host's key")
}

func TestUnusableKeysAreRefused(t *testing.T) {
	const public = "-----BEGIN PUBLIC KEY-----\nAAAA\n-----END PUBLIC KEY-----\n"
	for key, want := range map[wire.BundleVerification]string{
		{}:                                "empty key",
		{Key: "\n", Algorithm: "HS256"}:   "empty key",
		{Key: "keys/public.pem"}:          "as PEM text",
		{Key: public, Algorithm: "none"}:  `the algorithm "none"`,
		{Key: public, Algorithm: "HS256"}: "takes a shared secret",
	} {
		_, err := load.ResolveVerification(key)
		assert.ErrorContains(t, err, want)
	}
}
