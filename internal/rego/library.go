package rego

import (
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/libacs/libacs/internal/regolib"
)

// LibraryPrefix starts the names of the library's modules in diagnostics.
const LibraryPrefix = "<library>/"

var libraryRoot = ast.MustParseRef("data.agent_control_specification.lib")

// addLibrary adds the library packages that modules or queries refer to, unless
// modules define them. The others would only slow loading.
func addLibrary(modules map[string]*ast.Module, queries []string) error {
	var defined, used []ast.Ref
	for _, module := range modules {
		defined, used = append(defined, module.Package.Path), appendLibraryRefs(used, module)
	}
	for _, query := range queries {
		// Prepare reports a query that does not parse.
		if body, err := ast.ParseBody(query); err == nil {
			used = appendLibraryRefs(used, body)
		}
	}
	for i := 0; i < len(used); i++ {
		for file, text := range regolib.Sources() {
			path := libraryRoot.Append(ast.StringTerm(strings.TrimSuffix(file, ".rego")))
			if !overlaps(path, used[i]) || slices.ContainsFunc(defined, func(other ast.Ref) bool { return other.Equal(path) }) {
				continue
			}
			module, err := ParseModule(LibraryPrefix+file, text)
			if err != nil {
				return err
			}
			modules[LibraryPrefix+file] = module
			defined, used = append(defined, path), appendLibraryRefs(used, module)
		}
	}
	return nil
}

// appendLibraryRefs appends the references in node that lead into the library.
func appendLibraryRefs(refs []ast.Ref, node any) []ast.Ref {
	ast.NewGenericVisitor(func(node any) bool {
		if ref, ok := node.(ast.Ref); ok && len(ref.GroundPrefix()) > 1 && overlaps(ref.GroundPrefix(), libraryRoot) {
			refs = append(refs, ref.GroundPrefix())
		}
		_, isPackage := node.(*ast.Package)
		return isPackage
	}).Walk(node)
	return refs
}

func overlaps(a, b ast.Ref) bool { return a.HasPrefix(b) || b.HasPrefix(a) }
