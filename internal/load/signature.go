package load

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/bundle"
	"github.com/open-policy-agent/opa/v1/keys"

	"github.com/libacs/libacs/internal/document"
	"github.com/libacs/libacs/internal/manifest"
	"github.com/libacs/libacs/wire"
)

var errLooseData = errors.New("with bundle_verification, data and data_paths may name only signed tar.gz bundles; " +
	"move this into the bundle, or write the data in the manifest")

// ResolveVerification checks a host's key, and fills in the default algorithm.
func ResolveVerification(given wire.BundleVerification) (*wire.BundleVerification, error) {
	given.Algorithm = cmp.Or(given.Algorithm, "RS256")
	isSecret, text := strings.HasPrefix(given.Algorithm, "HS"), document.Normalize(given.Key)
	block, _ := pem.Decode([]byte(text))
	switch {
	case !keys.IsSupportedAlgorithm(given.Algorithm):
		return nil, fmt.Errorf("has the algorithm %q; it must be RS, PS, ES or HS followed by 256, 384 or 512", given.Algorithm)
	case strings.TrimSpace(text) == "":
		return nil, errors.New("has an empty key")
	case isSecret && strings.Contains(text, "-----BEGIN"):
		// Anyone who knew a public key could sign with it as the secret.
		return nil, fmt.Errorf("has a PEM key, but %s takes a shared secret", given.Algorithm)
	case !isSecret && block == nil:
		return nil, fmt.Errorf("needs a public key for %s as PEM text in UTF-8, from its BEGIN line to its END line; a shared secret needs an HS algorithm", given.Algorithm)
	case !isSecret:
		given.Key = text
	}
	return &given, nil
}

func (l *loader) warnUnverified(t tree) {
	for _, e := range t.named(bundle.IsSignaturesFile) {
		l.warn("signature_unverified", wire.Position{File: e.name},
			"this signature is not checked; give the host option bundle_verification, or --bundle-key")
	}
}

// warnIfUncovered tells a host that gave a key of a policy whose files it does not cover.
func (l *loader) warnIfUncovered(policy manifest.Policy) {
	isVerified := policy.Type == manifest.Rego && l.options.BuiltinPolicy(policy.Type)
	hasFiles := slices.ContainsFunc([]string{"bundle", "bundle_url", "policy_path", "entities_path"}, func(key string) bool { return policy.Fields[key].IsSet() })
	if l.options.Verification != nil && hasFiles && !isVerified {
		l.warn("signature_unverified", policy.Position, "the files of policy %q are not verified; bundle_verification covers only the Rego that libacs runs", policy.ID)
	}
}

// checkSignature requires, if the host gave a key, that a bundle has exactly the
// files that were signed.
func (l *loader) checkSignature(t tree) error {
	if l.options.Verification == nil {
		l.warnUnverified(t)
		return nil
	}
	signed, err := signedFiles(t, *l.options.Verification)
	if err != nil {
		return err
	}
	prefix := l.signedPrefix(t, signed)
	for _, e := range t.entries {
		if e.gap != "" || bundle.IsSignaturesFile(e.path) {
			continue
		}
		name := path.Join(prefix, e.path)
		if _, listed := signed[name]; !listed {
			return unsignedError(t, e, signed)
		}
		read := e.read
		if bundle.IsStructuredDoc(e.path) {
			read = e.asJSON
		}
		content, err := read()
		if err != nil {
			return err
		}
		// This takes the file off the list.
		if err := bundle.VerifyBundleFile(name, *bytes.NewBuffer(content), signed); err != nil {
			return fmt.Errorf("%s is not as it was signed: it was edited, or its line endings were converted (%w)", e.path, err)
		}
	}
	if len(signed) > 0 {
		return fmt.Errorf("%s is in its signature, but is missing", slices.Min(slices.Collect(maps.Keys(signed))))
	}
	return nil
}

// asJSON returns the value that libacs reads from a file. OPA signs the value of a
// data file and not its bytes, so if OPA parsed it for the check, a text that two
// parsers read differently could pass for the signed one.
func (e entry) asJSON() ([]byte, error) {
	file, err := e.file()
	if err != nil {
		return nil, err
	}
	content, err := file.Content()
	if err != nil {
		return nil, err
	}
	return json.Marshal(content)
}

// signedFiles returns the files that a bundle's signature lists, once it is known to be the key's.
func signedFiles(t tree, key wire.BundleVerification) (map[string]bundle.FileInfo, error) {
	found := t.named(bundle.IsSignaturesFile)
	if len(found) == 0 {
		return nil, errors.New("it has no .signatures.json, and bundle_verification admits only signed bundles")
	}
	if len(found) > 1 {
		return nil, fmt.Errorf("it has two signatures, %s and %s", found[0].path, found[1].path)
	}
	text, err := found[0].asJSON()
	if err != nil {
		return nil, err
	}
	var signatures bundle.SignaturesConfig
	if json.Unmarshal(text, &signatures) != nil || len(signatures.Signatures) != 1 {
		return nil, fmt.Errorf("%s must hold one signature, as opa sign writes it", found[0].path)
	}
	const id = "host"
	config := bundle.NewVerificationConfig(map[string]*bundle.KeyConfig{id: {Key: key.Key, Algorithm: key.Algorithm}}, id, key.Scope, nil)
	listed, err := bundle.VerifyBundleSignature(signatures, config)
	if err != nil {
		if used := claimedAlgorithm(signatures.Signatures[0]); used != key.Algorithm && keys.IsSupportedAlgorithm(used) {
			return nil, fmt.Errorf("it is signed with %s, but the host's algorithm is %s", used, key.Algorithm)
		}
		return nil, fmt.Errorf("%s does not fit the host's key and scope: %w", found[0].path, err)
	}
	signed := map[string]bundle.FileInfo{}
	for name, file := range listed {
		signed[belowRoot(name)] = file
	}
	return signed, nil
}

// claimedAlgorithm is only for a message: the host chooses the algorithm, never the bundle.
func claimedAlgorithm(token string) string {
	encoded, _, _ := strings.Cut(token, ".")
	text, _ := base64.RawURLEncoding.DecodeString(encoded)
	var header struct{ Alg string }
	_ = json.Unmarshal(text, &header)
	return header.Alg
}

// signedPrefix returns the "policy" that `opa sign -b policy` put before each name until OPA 1.23.
// It must end the folder's own path, or else files could be moved up from a
// subfolder, which would change the place of their data.
func (l *loader) signedPrefix(t tree, signed map[string]bundle.FileInfo) (best string) {
	if t.folder == "" {
		return ""
	}
	folder := t.folder
	if !filepath.IsAbs(folder) {
		folder = filepath.Join(l.workingDirectory, folder)
	}
	parts, most := strings.Split(belowRoot(filepath.ToSlash(folder)), "/"), 0
	for start := len(parts); start >= 0; start-- {
		prefix, count := path.Join(parts[start:]...), 0
		for _, e := range t.entries {
			if _, listed := signed[path.Join(prefix, e.path)]; listed {
				count++
			}
		}
		if count > most {
			best, most = prefix, count
		}
	}
	return best
}

func unsignedError(t tree, e entry, signed map[string]bundle.FileInfo) error {
	for _, name := range slices.Sorted(maps.Keys(signed)) {
		if folder, elsewhere := strings.CutSuffix(name, "/"+e.path); elsewhere && len(signed) == len(t.entries)-1 {
			return fmt.Errorf("its files were signed in a folder named %s, and must be loaded from a folder of that name", folder)
		}
	}
	return fmt.Errorf("%s is not in its signature", e.path)
}
