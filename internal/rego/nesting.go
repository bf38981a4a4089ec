package rego

import (
	"regexp"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
)

// OPA's parser and compiler take time that is quadratic in the depth of a term or
// the length of a chain, and exponential in the depth of comprehensions.
const (
	maxNesting      = 128
	maxChain        = 1000
	maxNestedBodies = 10
)

var stringOrComment = regexp.MustCompile("\"(?:[^\"\\\\\\n]|\\\\.)*\"|`[^`]*`|#[^\\n]*")

// checkBrackets reports whether a module is cheap to parse.
func checkBrackets(name, source string) error {
	code := stringOrComment.ReplaceAllStringFunc(source, func(skipped string) string {
		return strings.Repeat("\n", strings.Count(skipped, "\n"))
	})
	line, depth := 1, 0
	for _, character := range []byte(code) {
		switch character {
		case '(', '[', '{':
			depth++
		case ')', ']', '}':
			depth = max(0, depth-1)
		case '\n':
			line++
		}
		if depth > maxNesting {
			return ast.Errors{ast.NewError(ast.ParseErr, &ast.Location{File: name, Row: line}, "brackets are nested more than %d deep", maxNesting)}
		}
	}
	return nil
}

// checkNesting reports whether a module is cheap to compile.
func checkNesting(module *ast.Module) error {
	var problem error
	var at *ast.Location
	var chain, bodies int
	step := func(node any, by int) {
		switch node := node.(type) {
		case *ast.Rule:
			chain, at = chain+by, node.Location
		case ast.Call:
			chain += by
		case ast.Ref:
			chain += by * len(node)
		case *ast.ArrayComprehension, *ast.SetComprehension, *ast.ObjectComprehension, *ast.Every:
			bodies += by
		}
	}
	ast.NewBeforeAfterVisitor(func(node any) bool {
		step(node, 1)
		switch {
		case problem != nil:
		case chain > maxChain:
			problem = ast.Errors{ast.NewError(ast.ParseErr, at, "a chain of operators, members or else is longer than %d", maxChain)}
		case bodies > maxNestedBodies:
			problem = ast.Errors{ast.NewError(ast.ParseErr, at, "comprehensions and every are nested more than %d deep", maxNestedBodies)}
		}
		return problem != nil
	}, func(node any) { step(node, -1) }).Walk(module)
	return problem
}
