package load

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/bundle"
	"github.com/open-policy-agent/opa/v1/bundle/v1pb"
	"google.golang.org/protobuf/proto"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/suggest"
	"github.com/libacs/libacs/wire"
)

var bundleManifestKeys = []string{"revision", "roots", "wasm", "rego_version", "file_rego_versions", "metadata"}

// isBundleManifest is as wide as OPA's test, which also takes policy/main.manifest.
func isBundleManifest(base string) bool {
	return strings.HasSuffix(base, bundle.ManifestExt) || strings.HasSuffix(base, bundle.ManifestProtoExt)
}

// applyBundleManifest gives files what their bundle's .manifest declares. A fault
// in it is only a warning, as every rule and all data are loaded without it.
func (l *loader) applyBundleManifest(t tree, files []File) error {
	found := t.named(isBundleManifest)
	slices.SortStableFunc(found, func(a, b entry) int { return cmp.Compare(len(a.path), len(b.path)) })
	for i, e := range found {
		ignore := func(format string, args ...any) {
			l.warn("bundle_manifest_ignored", wire.Position{File: e.name}, format, args...)
		}
		declared, err := readBundleManifest(e, ignore)
		switch {
		case err != nil:
			problem := fault.From(err, wire.ManifestInvalid).Diagnostics[0]
			problem.File = e.name
			l.warn("bundle_manifest_ignored", problem.Position, "this file is ignored: %s", problem.Message)
		case len(declared.WasmResolvers) > 0:
			return wasmError(declared.WasmResolvers[0].Module)
		case i > 0:
			ignore("this file is ignored, because a bundle has one manifest, and here that is %s", found[0].path)
		default:
			declare(declared, files, ignore)
		}
	}
	return nil
}

func readBundleManifest(e entry, ignore func(format string, args ...any)) (*bundle.Manifest, error) {
	if strings.HasSuffix(e.path, bundle.ManifestProtoExt) {
		var message v1pb.Manifest
		content, err := e.read()
		if err == nil {
			err = proto.Unmarshal(content, &message)
		}
		if err != nil {
			return nil, err
		}
		return bundle.ManifestFromProto(&message)
	}
	text, err := e.asJSON()
	if err != nil {
		return nil, err
	}
	var members map[string]json.RawMessage
	if json.Unmarshal(text, &members) != nil {
		return nil, errors.New("it must hold a JSON object")
	}
	for _, key := range slices.Sorted(maps.Keys(members)) {
		if !slices.Contains(bundleManifestKeys, strings.ToLower(key)) {
			ignore("the key %q means nothing to OPA or libacs%s", key, suggest.Hint(key, bundleManifestKeys))
		}
	}
	var declared bundle.Manifest
	err = json.Unmarshal(text, &declared)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		// The other keys have been read, and a revision that is a number should not cost the Rego version.
		ignore("%s is ignored, because it cannot hold this %s", mismatch.Field, mismatch.Value)
		err = nil
	}
	return &declared, err
}

func declare(declared *bundle.Manifest, files []File, ignore func(format string, args ...any)) {
	var modules []string
	for i := range files {
		file := &files[i]
		if file.Roots = declared.Roots; !file.IsRego() {
			continue
		}
		modules = append(modules, "/"+file.Path)
		var err error
		if file.RegoVersion, err = declared.RegoVersionForFile("/" + file.Path); err != nil {
			ignore("a Rego version is ignored: %v", err)
		}
	}
	for _, pattern := range slices.Sorted(maps.Keys(declared.FileRegoVersions)) {
		alone := bundle.Manifest{FileRegoVersions: map[string]int{pattern: 1}}
		if !slices.ContainsFunc(modules, func(module string) bool {
			version, _ := alone.RegoVersionForFile(module)
			return version != ast.RegoUndefined
		}) {
			ignore(`%q in file_rego_versions matches no module; its paths start with "/", at the top of the bundle`, pattern)
		}
	}
}
