package regolib

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
)

// The ranks of findings, strongest first. Under a 0.4 manifest a deny with
// an approval is an escalation, and an allow with warnings a warning.
const (
	rankDeny = iota
	rankApproval
	rankEscalate
	rankTransform
	rankWarn
	rankWarnings
	rankAllow
	notAVerdict
)

var ranks = map[ast.Value]int{
	ast.String("deny"): rankDeny, ast.String("escalate"): rankEscalate, ast.String("transform"): rankTransform,
	ast.String("warn"): rankWarn, ast.String("allow"): rankAllow,
}

func kindOf(term *ast.Term) string {
	if term == nil {
		return "null"
	}
	return ast.ValueName(term.Value)
}

func rankOf(finding *ast.Term) int {
	object, isObject := finding.Value.(ast.Object)
	if !isObject || kindOf(member(object, "decision")) != "string" {
		return notAVerdict
	}
	rank, isKnown := ranks[member(object, "decision").Value]
	labels, transform, warnings := kindOf(member(object, "result_labels")), kindOf(member(object, "transform")), member(object, "warnings")
	switch {
	case !isKnown, labels != "array" && labels != "null":
		return notAVerdict
	case rank == rankTransform && transform != "object", rank != rankTransform && transform != "null":
		return notAVerdict
	case rank == rankDeny && kindOf(member(object, "approval")) == "object":
		return rankApproval
	case rank == rankAllow && kindOf(warnings) == "array" && warnings.Value.(*ast.Array).Len() > 0:
		return rankWarnings
	}
	return rank
}

func denial(reason, message string) *ast.Term {
	return ast.ObjectTerm(item("decision", ast.InternedTerm("deny")), item("reason", ast.StringTerm(reason)), item("message", ast.StringTerm(message)))
}

// with returns a copy of an object with one member set.
func with(object *ast.Term, name string, term *ast.Term) *ast.Term {
	members := [][2]*ast.Term{item(name, term)}
	object.Value.(ast.Object).Foreach(func(key, other *ast.Term) {
		if !key.Equal(members[0][0]) {
			members = append(members, ast.Item(key, other))
		}
	})
	return ast.ObjectTerm(members...)
}

// combineBuiltin takes findings, the root of a transform's path, and the target.
func combineBuiltin(_ call, args []*ast.Term) (*ast.Term, error) {
	findings, noList := asList(args[0], "findings")
	if noList != nil || slices.ContainsFunc(findings, func(finding *ast.Term) bool { return rankOf(finding) == notAVerdict }) {
		return denial("finding_invalid", "Findings must be a set or an array of verdicts."), nil //nolint:nilerr // This is a deny with a reason of its own.
	} else if len(findings) == 0 {
		return ast.ObjectTerm(item("decision", ast.InternedTerm("allow"))), nil
	}
	// Of equals, this is the first.
	chosen := slices.MinFunc(findings, func(a, b *ast.Term) int { return rankOf(a) - rankOf(b) })
	if rankOf(chosen) == rankDeny {
		return chosen, nil
	}
	transforms, labels := ast.NewSet(), ast.NewSet()
	for _, finding := range findings {
		if rankOf(finding) == rankTransform {
			transforms.Add(child(finding, "transform"))
		}
		if given := child(finding, "result_labels"); kindOf(given) == "array" {
			given.Value.(*ast.Array).Foreach(labels.Add)
		}
	}
	if transforms.Len() > 0 && rankOf(chosen) != rankTransform {
		return denial("transform_with_escalation", "Approval would release the value without its transform."), nil
	} else if transforms.Len() > 1 {
		merged, isSeparate, err := mergeTransforms(args[2], ast.NewTerm(transforms))
		if err != nil || !isSeparate {
			return denial("transform_conflict", "Two transforms change the same place."), err
		}
		chosen = with(chosen, "transform", ast.ObjectTerm(item("path", args[1]), item("value", merged)))
	}
	// Labels are kept whichever finding wins, or a warning would declassify a result.
	if labels.Len() > 0 {
		chosen = with(chosen, "result_labels", ast.NewTerm(labels.Sorted()))
	}
	return chosen, nil
}
