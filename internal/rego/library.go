package rego

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/libacs/libacs/internal/regolib"
	"github.com/libacs/libacs/internal/suggest"
	"github.com/libacs/libacs/internal/together"
	"github.com/libacs/libacs/wire"
)

// LibraryPrefix starts the names of the library's modules in diagnostics.
const LibraryPrefix = "<library>/"

var libraryRoot = ast.MustParseRef("data.agent_control_specification.lib")

// addLibrary adds the library packages that modules or queries refer to, unless
// modules define them. The others would only slow loading.
func addLibrary(modules map[string]*ast.Module, queries []string, isFor04 bool) error {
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
	for len(used) > 0 {
		var files []string
		for file := range regolib.Sources() {
			path := libraryRoot.Append(ast.StringTerm(strings.TrimSuffix(file, ".rego")))
			isUsed := slices.ContainsFunc(used, func(ref ast.Ref) bool { return overlaps(path, ref) })
			if isUsed && !slices.ContainsFunc(defined, func(other ast.Ref) bool { return other.Equal(path) }) {
				files, defined = append(files, file), append(defined, path)
			}
		}
		parsed, errs, jobs := make([]*ast.Module, len(files)), make([]error, len(files)), make([]func(), len(files))
		for i, file := range files {
			text := regolib.Sources()[file]
			if isFor04 {
				text = strings.ReplaceAll(text, `"$policy_target"`, `"$target"`)
			}
			// Our own text needs none of the guards and fallbacks of ParseModule.
			jobs[i] = func() {
				parsed[i], errs[i] = ast.ParseModuleWithOpts(LibraryPrefix+file, text, ast.ParserOptions{RegoVersion: ast.RegoV1})
			}
		}
		if together.Run(jobs...); errors.Join(errs...) != nil {
			return errors.Join(errs...)
		}
		used = nil
		for i, file := range files {
			modules[LibraryPrefix+file], used = parsed[i], appendLibraryRefs(used, parsed[i])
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

// unknownLibraryNames finds misspelt packages and rules of the library. To OPA
// they are merely undefined, and a default allow would win.
func (p *Program) unknownLibraryNames(ctx context.Context) (problems []wire.Diagnostic) {
	for _, file := range slices.Sorted(maps.Keys(p.compiler.Modules)) {
		for _, rule := range p.compiler.Modules[file].Rules {
			ast.WalkTerms(rule, func(term *ast.Term) bool {
				ref, _ := term.Value.(ast.Ref)
				if len(ref) > len(libraryRoot) && ref.HasPrefix(libraryRoot) && p.libraryLacks(ctx, ref.GroundPrefix()) {
					problems = append(problems, wire.Diagnostic{Message: p.notInLibrary(ref.GroundPrefix()), Position: regolib.Position(cmp.Or(term.Location, rule.Location))})
				}
				return false
			})
		}
	}
	return problems
}

// libraryLacks passes a package that the policy's own files or data define.
func (p *Program) libraryLacks(ctx context.Context, ref ast.Ref) bool {
	pkg := ref[:min(len(ref), len(libraryRoot)+1)]
	isOwn := func(rule *ast.Rule) bool { _, authors := AuthorsPosition(rule.Location); return authors }
	return len(p.Rules(ref)) == 0 && !p.holdsData(ctx, pkg) && !slices.ContainsFunc(p.Rules(pkg), isOwn)
}

func (p *Program) notInLibrary(ref ast.Ref) string {
	depth, what := len(libraryRoot), "package"
	var known []string
	for file := range regolib.Sources() {
		known = append(known, strings.TrimSuffix(file, ".rego"))
	}
	if rules := p.Rules(ref[:min(len(ref), depth+1)]); len(rules) > 0 {
		depth, what, known = depth+1, "rule", nil
		for _, rule := range rules {
			known = append(known, rule.Head.Name.String())
		}
	}
	name := text(ref[min(depth, len(ref)-1)])
	return fmt.Sprintf("%s has no %s %q%s", ref[:depth], what, name, suggest.Hint(name, known))
}

func overlaps(a, b ast.Ref) bool { return a.HasPrefix(b) || b.HasPrefix(a) }
