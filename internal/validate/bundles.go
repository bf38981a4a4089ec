package validate

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/bundle"

	"github.com/libacs/libacs/internal/load"
	"github.com/libacs/libacs/internal/rego"
	"github.com/libacs/libacs/wire"
)

var manifestInData = []ast.Ref{ast.MustParseRef("data.system.bundles"), ast.MustParseRef("data.system.bundle")}

// addBundleWarnings compares a file that loaded with its bundle's .manifest.
func (r *Report) addBundleWarnings(file load.File) {
	warn := func(code string, at *ast.Location, format string, args ...any) {
		problem := wire.Diagnostic{Message: fmt.Sprintf(format, args...), Position: wire.Position{File: file.Name}}
		if at != nil {
			problem.Line, problem.Column = at.Row, at.Col
		}
		r.Warnings = append(r.Warnings, newDiagnostic("rego", code, problem))
	}
	checkRoots := func(at *ast.Location, place string, content any) {
		if outside, found := outsideRoots(file.Roots, place, content); found {
			warn("outside_roots", at, "%q is outside the roots %q of the bundle's .manifest; it is loaded, but OPA would refuse the bundle", outside, *file.Roots)
		}
	}
	if !file.IsRego() {
		if file.Roots != nil {
			// The load has parsed it.
			content, _ := file.Content()
			checkRoots(nil, strings.Trim(path.Dir("/"+file.Path), "/"), content)
		}
		return
	}
	module, err := rego.ParseFile(file)
	if err != nil {
		return
	}
	place, _ := module.Package.Path.Ptr()
	checkRoots(module.Package.Location, place, nil)
	if declared, parsed := file.RegoVersion, module.RegoVersionSpan().Max(); parsed.Int() < declared.Int() {
		warn("rego_version_mismatch", nil, "the bundle's .manifest declares Rego v%d, but this is valid only as v%d and is read as that", declared.Int(), parsed.Int())
	}
	ast.WalkTerms(module, func(term *ast.Term) bool {
		if ref, isRef := term.Value.(ast.Ref); isRef && slices.ContainsFunc(manifestInData, ref.HasPrefix) {
			warn("bundle_manifest_ignored", term.Location, "libacs does not put a bundle's .manifest under data.system; keep the value in a data file")
		}
		return false
	})
}

// outsideRoots returns the first place, at or below the given one, that no root covers.
func outsideRoots(declared *[]string, place string, content any) (string, bool) {
	if declared == nil {
		return "", false
	}
	var roots []string
	for _, root := range *declared {
		roots = append(roots, strings.Trim(root, "/"))
	}
	if bundle.RootPathsContain(roots, place) {
		return "", false
	}
	members, isObject := content.(map[string]any)
	if !isObject || place != "" && !slices.ContainsFunc(roots, func(root string) bool { return bundle.RootPathsOverlap(root, place) }) {
		return place, true
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if outside, found := outsideRoots(declared, strings.TrimPrefix(place+"/"+name, "/"), members[name]); found {
			return outside, true
		}
	}
	return "", false
}
