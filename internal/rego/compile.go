// Package rego compiles Rego policies once and evaluates them in process on OPA.
package rego

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/storage"
	"github.com/open-policy-agent/opa/v1/storage/inmem"

	"github.com/libacs/libacs/internal/document"
	"github.com/libacs/libacs/internal/load"
	"github.com/libacs/libacs/internal/rego/dialect04"
	"github.com/libacs/libacs/internal/regolib"
	"github.com/libacs/libacs/internal/together"
	"github.com/libacs/libacs/wire"
)

// Program is compiled modules with their data. It is immutable.
type Program struct {
	compiler *ast.Compiler
	store    storage.Store
	// Nothing writes to the store, so every evaluation shares one read
	// transaction and takes no lock.
	txn     storage.Transaction
	options wire.Options
	builtins
	// written has each rule as it was compiled, before it was rewritten to run.
	written map[*ast.Rule]*ast.Rule
}

// Compile builds a program from a policy's sources, the host's modules and data,
// and the library packages that they or the queries use. Its error lists every
// problem.
func Compile(ctx context.Context, sources *load.RegoSources, queries []string, options wire.Options) (*Program, error) {
	var (
		modules                map[string]*ast.Module
		data                   ast.Object
		problems, dataProblems []wire.Diagnostic
	)
	declarations := ourDeclarations
	if sources.API04 {
		declarations = declarationsFor04
	}
	together.Run(
		func() { modules, problems = parseModules(moduleFiles(sources, options)) },
		func() {
			data, dataProblems = mergeData(sources, options.Data)
			declarations()
		},
	)
	if problems = append(problems, dataProblems...); len(problems) > 0 {
		return nil, &wire.Error{Reason: wire.ManifestInvalid, Diagnostics: problems}
	}
	program := &Program{store: inmem.NewFromASTObject(data), options: options}
	var err error
	if program.txn, err = program.store.NewTransaction(ctx); err != nil {
		return nil, err
	}
	if sources.API04 {
		for _, module := range modules {
			dialect04.Rewrite(module)
		}
	}
	if err := addLibrary(modules, queries, sources.API04); err != nil {
		return nil, err
	}
	//nolint:staticcheck // Capabilities would call a refused built-in undefined, and hide the remedy.
	program.compiler = ast.NewCompiler().
		SetErrorLimit(100).
		WithBuiltins(declarations()).
		WithUnsafeBuiltins(refusedBuiltins(options.AllowBuiltins)).
		WithPathConflictsCheck(storage.NonEmpty(ctx, program.store, program.txn))
	hideFromIndex(program.compiler)
	if program.compiler.Compile(modules); program.compiler.Failed() {
		return nil, &wire.Error{Reason: wire.ManifestInvalid, Diagnostics: compileProblems(program.compiler.Errors)}
	}
	if problems := program.unknownLibraryNames(ctx); len(problems) > 0 {
		return nil, &wire.Error{Reason: wire.ManifestInvalid, Diagnostics: problems}
	}
	program.builtins = newBuiltins(program.compiler.Modules, options, sources.API04)
	program.rewrite()
	return program, nil
}

// rewrite makes compiled rules safe to run. Their indexes, which exist by now, stay valid.
func (p *Program) rewrite() {
	var rules []*ast.Rule
	for _, module := range p.compiler.Modules {
		rules = append(rules, module.Rules...)
	}
	// The rewrite of one rule counts the parameters of others, so these lists are not replaced meanwhile.
	for _, rule := range rules {
		for branch := rule; branch != nil; branch = branch.Else {
			branch.Head.Args = slices.Clone(branch.Head.Args)
		}
	}
	copies := make([]*ast.Rule, len(rules))
	everyOther := func(first int) {
		u := &unifier{compiler: p.compiler, indexOf: p.compiler.ComprehensionIndex}
		for i := first; i < len(rules); i += 2 {
			copies[i] = rules[i].Copy()
			for branch := rules[i]; branch != nil; branch = branch.Else {
				u.rewriteRule(branch)
			}
			p.redirect(rules[i])
		}
	}
	together.Run(func() { everyOther(0) }, func() { everyOther(1) })
	p.written = map[*ast.Rule]*ast.Rule{}
	for i, rule := range rules {
		for branch, written := rule, copies[i]; branch != nil; branch, written = branch.Else, written.Else {
			p.written[branch] = written
		}
	}
}

func moduleFiles(sources *load.RegoSources, options wire.Options) []load.File {
	files := slices.DeleteFunc(slices.Concat(sources.Bundle, sources.Data), func(file load.File) bool {
		return !strings.HasSuffix(file.Path, ".rego")
	})
	for _, name := range slices.Sorted(maps.Keys(options.Modules)) {
		files = append(files, load.File{Name: name, Text: document.Normalize(options.Modules[name])})
	}
	return files
}

func parseModules(files []load.File) (map[string]*ast.Module, []wire.Diagnostic) {
	modules, texts := map[string]*ast.Module{}, map[string]string{}
	var problems []wire.Diagnostic
	for _, file := range files {
		if text, seen := texts[file.Name]; seen {
			if text != file.Text {
				problems = append(problems, fileProblem(file, "two different modules have this name"))
			}
			continue
		}
		texts[file.Name] = file.Text
		module, err := ParseFile(file)
		if errs, ok := errors.AsType[ast.Errors](err); ok {
			problems = append(problems, compileProblems(errs)...)
		} else if only, ok := errors.AsType[*ast.Error](err); ok {
			problems = append(problems, compileProblems(ast.Errors{only})...)
		} else if err != nil {
			problems = append(problems, fileProblem(file, err.Error()))
		}
		modules[file.Name] = module
	}
	return modules, problems
}

func fileProblem(file load.File, message string) wire.Diagnostic {
	return wire.Diagnostic{Message: message, Position: wire.Position{File: file.Name}}
}

func compileProblems(errs ast.Errors) []wire.Diagnostic {
	problems := make([]wire.Diagnostic, len(errs))
	for i, err := range errs {
		message := err.Code + ": " + err.Message
		if strings.Contains(err.Message, "unsafe built-in") || strings.Contains(err.Message, "must not be unsafe") {
			message += " (it reaches the network or the environment, so the host must name it in allow_builtins)"
		}
		if _, isExcerpt := err.Details.(*ast.ParserErrorDetail); err.Details != nil && !isExcerpt {
			message += " (" + strings.Join(strings.Fields(strings.Join(err.Details.Lines(), "; ")), " ") + ")"
		}
		problems[i] = wire.Diagnostic{Message: message, Position: regolib.Position(err.Location)}
	}
	return problems
}
