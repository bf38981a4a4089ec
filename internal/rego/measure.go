package rego

import (
	"github.com/open-policy-agent/opa/v1/ast"
)

// extent is the size of a value once its shared parts are written out.
type extent struct {
	bytes, values, depth, longestArray int
	// keyPairs is the sum of the squares of its objects' sizes.
	keyPairs int
}

// measure stops once past maxBytes, and counts a value that is too deep as past it.
func measure(root *ast.Term, indent, maxBytes int) extent {
	var e extent
	var exceeds func(term *ast.Term, depth int) bool
	exceeds = func(term *ast.Term, depth int) bool {
		e.values, e.depth = e.values+1, max(e.depth, depth)
		e.bytes += 4 + depth*indent + len(text(term))
		switch v := term.Value.(type) {
		case ast.Number:
			e.bytes += len(v)
		case *ast.Array:
			e.longestArray = max(e.longestArray, v.Len())
		case ast.Object:
			e.keyPairs += v.Len() * v.Len()
		}
		if depth > maxValueDepth {
			e.bytes += maxBytes
		}
		return e.bytes > maxBytes || anyChild(term.Value, func(child *ast.Term) bool { return exceeds(child, depth+1) })
	}
	exceeds(root, 0)
	return e
}

func encodable(term *ast.Term, indent int) bool {
	return measure(term, indent, maxEncodedBytes).bytes <= maxEncodedBytes
}

// anyChild tests the elements of an array or a set, or the keys and values of an object.
func anyChild(v ast.Value, test func(*ast.Term) bool) bool {
	switch v := v.(type) {
	case *ast.Array:
		return v.Until(test)
	case ast.Set:
		return v.Until(test)
	case ast.Object:
		return v.Until(func(name, member *ast.Term) bool { return test(name) || test(member) })
	}
	return false
}

func eachElement(collection *ast.Term, visit func(*ast.Term)) {
	switch collection := collection.Value.(type) {
	case *ast.Array:
		collection.Foreach(visit)
	case ast.Set:
		collection.Foreach(visit)
	}
}

// length counts a collection's elements, and anything else as one.
func length(term *ast.Term) int {
	if collection, ok := term.Value.(interface{ Len() int }); ok {
		return collection.Len()
	}
	return 1
}

func text(term *ast.Term) string {
	s, _ := term.Value.(ast.String)
	return string(s)
}
