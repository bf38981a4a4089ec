package rego

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
)

var (
	opaWalk      = topdown.GetBuiltin("walk")
	opaReachable = topdown.GetBuiltin("graph.reachable")
	errCancelled = topdown.Halt{Err: &topdown.Error{Code: topdown.CancelErr}}
)

// cancellableWalk polls at each node. OPA does so only at those that match.
func cancellableWalk(bctx topdown.BuiltinContext, operands []*ast.Term, iter func(*ast.Term) error) error {
	return opaWalk(bctx, operands, func(node *ast.Term) error {
		if bctx.Cancel.Cancelled() {
			return errCancelled
		}
		return iter(node)
	})
}

// linearReachable visits each node once. OPA's queue can hold a node once for each
// path to it.
func linearReachable(bctx topdown.BuiltinContext, operands []*ast.Term, iter func(*ast.Term) error) error {
	graph, isObject := operands[0].Value.(ast.Object)
	if kind := ast.ValueName(operands[1].Value); !isObject || (kind != "array" && kind != "set") {
		return opaReachable(bctx, operands, iter)
	}
	reached := ast.NewSet()
	for pending := []*ast.Term{operands[1]}; len(pending) > 0; pending = pending[1:] {
		eachElement(pending[0], func(node *ast.Term) {
			if bctx.Cancel.Cancelled() {
				return
			}
			if edges := graph.Get(node); edges != nil && !reached.Contains(node) {
				reached.Add(node)
				pending = append(pending, edges)
			}
		})
	}
	if bctx.Cancel.Cancelled() {
		return errCancelled
	}
	return iter(ast.NewTerm(reached))
}

// pathsFit follows the paths that graph.reachable_paths would, and charges each
// edge for the copy of the path that OPA makes there.
func pathsFit(args []*ast.Term) bool {
	graph, ok := args[0].Value.(ast.Object)
	if !ok {
		return true
	}
	var path []*ast.Term
	cost := 0
	var exceeds func(node *ast.Term) bool
	exceeds = func(node *ast.Term) bool {
		if cost += 1 + len(path); cost > maxBuiltElements {
			return true
		}
		edges := graph.Get(node)
		// OPA follows an edge from the first node to itself once.
		if edges == nil || (len(path) > 1 && slices.ContainsFunc(path, node.Equal)) {
			return false
		}
		path = append(path, node)
		defer func() { path = path[:len(path)-1] }()
		return anyChild(edges.Value, exceeds)
	}
	return !anyChild(args[1].Value, exceeds)
}
