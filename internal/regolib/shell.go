package regolib

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/libacs/libacs/internal/shell"
	"github.com/libacs/libacs/internal/workspace"
)

func stringsOf(term *ast.Term, what string) ([]string, error) {
	if text, isOne := term.Value.(ast.String); isOne {
		return []string{string(text)}, nil
	}
	return parseList(term, what, func(element *ast.Term) (string, error) { return asString(element, "it") })
}

func stringTerms(texts []string) []*ast.Term {
	terms := make([]*ast.Term, len(texts))
	for i, text := range texts {
		terms[i] = ast.StringTerm(text)
	}
	return terms
}

func commandTerm(command shell.Command) *ast.Term {
	redirects := make([]*ast.Term, len(command.Redirects))
	for i, redirect := range command.Redirects {
		redirects[i] = ast.ObjectTerm(item("operator", ast.StringTerm(redirect.Operator)), item("target", ast.StringTerm(redirect.Target)))
	}
	list := func(texts []string) *ast.Term { return ast.ArrayTerm(stringTerms(texts)...) }
	members := [][2]*ast.Term{
		item("program", ast.StringTerm(command.Program)), item("args", list(command.Args)), item("flags", list(command.Flags)),
		item("operands", list(command.Operands)), item("redirects", ast.ArrayTerm(redirects...)), item("piped_from", list(command.PipedFrom)),
		item("through", list(command.Through)), item("has_computed_args", ast.InternedTerm(command.HasComputedArgs)),
	}
	if command.Unknown != "" {
		members = append(members, item("unknown", ast.StringTerm(string(command.Unknown))))
	}
	return ast.ObjectTerm(members...)
}

func item(name string, term *ast.Term) [2]*ast.Term { return ast.Item(ast.InternedTerm(name), term) }

func parseShellBuiltin(_ call, args []*ast.Term) (*ast.Term, error) {
	// Without a workspace, paths stay as they are written.
	place := workspace.Workspace{Cwd: ".", Home: "~"}
	if args[1].Value != (ast.Null{}) {
		var err error
		if place, err = workspaceOf(args[1], false); err != nil {
			return nil, err
		}
	}
	line, err := ast.JSON(args[0].Value)
	var commands []*ast.Term
	for _, command := range place.Parse(line).Commands {
		commands = append(commands, commandTerm(command))
	}
	return ast.ArrayTerm(commands...), err
}

func matchesCommandBuiltin(c call, args []*ast.Term) (*ast.Term, error) {
	texts, err := stringsOf(args[1], "patterns")
	if err != nil {
		return nil, err
	}
	patterns := make([]shell.Pattern, len(texts))
	for i, text := range texts {
		if patterns[i], err = shell.ParsePattern(text); err != nil {
			return nil, fmt.Errorf("patterns[%d]: %w", i, err)
		}
	}
	found, err := parseList(args[0], "commands", func(command *ast.Term) (bool, error) {
		program, given := command.Get(ast.InternedTerm("program")), command.Get(ast.InternedTerm("args"))
		if program == nil || given == nil {
			return false, errors.New("it is not one of shell.commands")
		}
		name, noName := asString(program, "program")
		words, err := stringsOf(given, "args")
		return !c.Cancelled() && slices.ContainsFunc(patterns, func(p shell.Pattern) bool { return p.Matches(name, words) }), cmp.Or(noName, err)
	})
	return ast.InternedTerm(slices.Contains(found, true)), err
}
