package lint

import (
	"cmp"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
)

// measuring holds the built-ins whose 0, -1 or empty result is false in other languages.
var measuring = []string{
	"count", "sum", "indexof", "indexof_n", "strings.count", "regex.find_n", "regex.find_all_string_submatch_n", "net.cidr_contains_matches",
	"and", "or", "minus", "intersection", "trim_space", formCollection,
}

// checkTruth finds a condition on a value that is never false, since in Rego an empty
// collection, "", 0 and null all count as true.
func (c *checker) checkTruth(s site, expr *ast.Expr) {
	if s.isCall || !s.isCondition(expr) || !c.isNeverFalse(s.frame, expr) {
		return
	}
	outcome := "always holds"
	if expr.Negated {
		outcome = "never holds"
	}
	c.warn("condition_constant", at(expr.Location),
		`this %s: the value is never false, and an empty collection, "", 0 and null count as true; compare it, as in count(x) == 0`, outcome)
}

func (c *checker) isNeverFalse(f *frame, expr *ast.Expr) bool {
	claim := c.claim(f, expr)
	isOther := func(term *ast.Term) bool {
		return term != nil && ast.IsConstant(term.Value) && ast.ValueName(term.Value) != "boolean"
	}
	ref := bareRef(expr)
	var rules []*ast.Rule
	if ref != nil {
		rules = c.rules(ref)
	}
	switch {
	case claim.conditional:
		return false
	case libraryResults[claim.function] != "":
		return true
	case claim.function == formFallback:
		// With a fallback of null, a not still finds a flag that is set to false.
		fallback := claim.operands[1].constant
		return isOther(fallback) && (!fallback.Equal(ast.NullTerm()) || !claim.operands[0].isSetting())
	case len(rules) == 0:
		return slices.Contains(measuring, claim.function)
	case !slices.ContainsFunc(rules, func(rule *ast.Rule) bool {
		return !rule.Ref().GroundPrefix().Equal(ref) || rule.Head.RuleKind() != ast.MultiValue && rule.Ref().IsGround()
	}):
		return true
	}
	rules = c.wholeRules(ref)
	return len(rules) == 1 && len(rules[0].Body) == 1 && claim.function == formCollection ||
		slices.ContainsFunc(rules, func(rule *ast.Rule) bool { return rule.Default }) && !slices.ContainsFunc(rules, func(rule *ast.Rule) bool {
			return !isOther(rule.Head.Value) && (!rule.Head.Value.Equal(ast.InternedTerm(true)) || rule.Default && len(rules) == 1)
		})
}

// checkAssignment finds a test or a constant that is put in a variable and never read.
func (c *checker) checkAssignment(s site, expr *ast.Expr) {
	if s.isCall || !s.defining[expr] || !expr.IsEquality() {
		return
	}
	variable, isVariable := expr.Operand(0).Value.(ast.Var)
	builtin := ast.BuiltinMap[c.defined(s.frame, expr).function]
	if !isVariable || variable.IsWildcard() || !ast.IsScalar(expr.Operand(1).Value) && (builtin == nil || !slices.Equal(typeNames(builtin.Decl.Result()), []string{"boolean"})) {
		return
	}
	uses := 0
	s.walk(func(node any) bool {
		if node, isVariable := node.(ast.Var); isVariable && node == variable {
			uses++
		}
		return false
	})
	if uses == 1 {
		c.warn("condition_constant", at(expr.Location), "this assignment always holds, and nothing reads its variable; write the test as a condition, with == to compare")
	}
}

// checkUnion finds {"patterns": a | b}, which Rego reads as a comprehension with b as its condition.
func (c *checker) checkUnion(s site, term *ast.Term) {
	comprehension, isComprehension := term.Value.(*ast.ObjectComprehension)
	if !isComprehension || !ast.IsScalar(comprehension.Key.Value) {
		return
	}
	if slices.ContainsFunc(comprehension.Body, func(expr *ast.Expr) bool {
		if bareTerm(expr) == nil || expr.Negated {
			return false
		}
		list := c.symbol(s.frame, bareTerm(expr))
		return length(cmp.Or(list.constant, ast.NullTerm())) > 0 || strings.HasPrefix(bareTerm(expr).String(), libraryRoot+"redact.")
	}) {
		c.warn("condition_constant", at(term.Location), "this | starts a comprehension, so what follows it is only a condition; join lists with array.concat, or put a union in parentheses")
	}
}

// checkIndexes finds list[-1], which in Rego is not the last element.
func (c *checker) checkIndexes(term *ast.Term, enclosing *ast.Location) {
	ref, _ := term.Value.(ast.Ref)
	for _, step := range ref {
		if index, isNumber := step.Value.(ast.Number); isNumber && strings.HasPrefix(string(index), "-") {
			c.warn("index_negative", at(step.Location, enclosing), "a list has no element at [%s], so this is undefined; write list[count(list) - %s]", index, index[1:])
		}
	}
}
