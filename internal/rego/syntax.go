package rego

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/libacs/libacs/internal/load"
)

// v0Keywords are tried in turn, because v0 code may use the later keywords as
// names. "if" always stays: without it, `x := 1 if {...}` is an unconditional x
// and a rule named "if".
var v0Keywords = [][]string{{"if", "contains", "in", "every"}, {"if", "contains"}, {"if"}}

// ParseModule reads a module in v1 syntax, or else in v0.
func ParseModule(name, text string) (*ast.Module, error) {
	return ParseFile(load.File{Name: name, Text: text})
}

// ParseFile is ParseModule, but tries v2 first if the file's bundle declares it.
// The text alone tells v0 from v1, but v2 gives another meaning to the same `not`.
func ParseFile(file load.File) (*ast.Module, error) {
	if err := checkBrackets(file.Name, file.Text); err != nil {
		return nil, err
	}
	parse := parseEitherVersion
	if file.RegoVersion == ast.RegoV2 {
		parse = parseV2
	}
	module, err := parse(file.Name, file.Text)
	if err != nil {
		return module, err
	}
	return module, checkNesting(module)
}

func parseV2(name, text string) (*ast.Module, error) {
	module, err := ast.ParseModuleWithOpts(name, text, ast.ParserOptions{RegoVersion: ast.RegoV2})
	if err == nil && len(ast.CheckRegoV2(module)) == 0 {
		return module, nil
	}
	if older, olderErr := parseEitherVersion(name, text); olderErr == nil {
		return older, nil
	}
	return module, err
}

func parseEitherVersion(name, text string) (*ast.Module, error) {
	module, err := ast.ParseModuleWithOpts(name, text, ast.ParserOptions{RegoVersion: ast.RegoV1})
	if err == nil && len(ast.CheckRegoV1(module)) == 0 {
		return module, nil
	}
	for _, keywords := range v0Keywords {
		old, oldErr := ast.ParseModuleWithOpts(name, text, ast.ParserOptions{RegoVersion: ast.RegoV0, FutureKeywords: keywords})
		if oldErr == nil && (slices.Contains(keywords, "contains") || containsIsOnlyAFunction(old)) {
			return old, nil
		}
	}
	return module, err
}

// containsIsOnlyAFunction tells a module that defines contains(list, item), as
// v0 code often does, from one whose `deny contains x` was read as three rules.
func containsIsOnlyAFunction(module *ast.Module) bool {
	return !slices.ContainsFunc(module.Rules, func(rule *ast.Rule) bool {
		return rule.Head.Ref()[0].Equal(ast.VarTerm("contains")) && len(rule.Head.Args) < 2
	})
}
