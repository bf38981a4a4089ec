package rego

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
)

// OPA's index passes over a rule with one of these calls if its argument is no text. The call
// would have failed, and so denied; without it, a default allow wins.
var failingIndexed = []ast.Ref{
	ast.StartsWith.Ref(), ast.EndsWith.Ref(), ast.AnyPrefixMatch.Ref(), ast.AnySuffixMatch.Ref(), ast.GlobMatch.Ref(),
}

// hideFromIndex gives those calls another name while the compiler builds its index.
func hideFromIndex(compiler *ast.Compiler) {
	hidden := map[**ast.Term]*ast.Term{}
	hide := func(c *ast.Compiler) *ast.Error {
		for _, module := range c.Modules {
			ast.WalkExprs(module, func(expr *ast.Expr) bool {
				if terms, isCall := expr.Terms.([]*ast.Term); isCall && slices.ContainsFunc(failingIndexed, func(name ast.Ref) bool { return name.Equal(terms[0].Value) }) {
					hidden[&terms[0]], terms[0] = terms[0], ast.RefTerm(ast.VarTerm(ast.Contains.Name))
				}
				return false
			})
		}
		return nil
	}
	restore := func(*ast.Compiler) *ast.Error {
		for place, operator := range hidden {
			*place = operator
		}
		return nil
	}
	compiler.WithStageAfterID(ast.StageCheckDeprecatedBuiltins, ast.CompilerStageDefinition{Name: "HideFromIndex", Stage: hide})
	compiler.WithStageAfterID(ast.StageBuildRuleIndices, ast.CompilerStageDefinition{Name: "RestoreHidden", Stage: restore})
}
