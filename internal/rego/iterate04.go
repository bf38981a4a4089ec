package rego

import "github.com/open-policy-agent/opa/v1/ast"

// requireCollections makes `some x in y` fail if y is a scalar, as it does in Microsoft's 0.4 SDK.
// To OPA that is undefined, so a policy that denies there would allow here.
func requireCollections(module *ast.Module) {
	ast.WalkExprs(module, func(expr *ast.Expr) bool {
		if some, isSome := expr.Terms.(*ast.SomeDecl); isSome && len(some.Symbols) == 1 {
			if member, isIn := some.Symbols[0].Value.(ast.Call); isIn {
				over := member[len(member)-1]
				check := ast.NewTerm(ast.MustParseRef("acs.some.collection")).SetLocation(over.Location)
				member[len(member)-1] = ast.CallTerm(check, over).SetLocation(over.Location)
			}
		}
		return false
	})
}
