package rego

import (
	"encoding/json"
	"fmt"
	"net/url"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
	"github.com/xeipuuv/gojsonreference"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/regolib"
	"github.com/libacs/libacs/wire"
)

// Each value that fails validation costs about a kilobyte of errors.
const maxValidatedValues = 1 << 17

var schemaLimit = fmt.Sprintf("%d values, %d MiB of paths or %s in a document or schema, or %d subschemas applied to one value, as by a $ref to itself",
	maxValidatedValues, maxEncodedBytes>>20, depthLimit, maxValidatedValues)

// offline keeps a schema's references away from the network and from files. OPA
// has a setting for the first only.
func offline(name string, function topdown.BuiltinFunc) topdown.BuiltinFunc {
	noHosts, schemaAt := &ast.Capabilities{AllowNet: []string{}}, ast.BuiltinMap[name].Decl.Arity()-1
	return func(bctx topdown.BuiltinContext, operands []*ast.Term, iter func(*ast.Term) error) error {
		if namesFile(decodeArgument(operands[schemaAt])) {
			return topdown.Halt{Err: fault.At(wire.PolicyInvocationFailed, regolib.Position(bctx.Location),
				"%s was given a schema that refers to a file, so the host must name it in allow_builtins", name)}
		}
		bctx.Capabilities = noHosts
		return function(bctx, operands, iter)
	}
}

// decodeArgument reads a value or its JSON text. It is nil if the built-in will refuse it.
func decodeArgument(term *ast.Term) (decoded any) {
	if source, isText := term.Value.(ast.String); isText {
		decoder := json.NewDecoder(strings.NewReader(string(source)))
		decoder.UseNumber()
		_ = decoder.Decode(&decoded)
		return decoded
	}
	decoded, _ = ast.JSON(term.Value)
	return decoded
}

func namesFile(schema any) bool {
	switch schema := schema.(type) {
	case []any:
		return slices.ContainsFunc(schema, namesFile)
	case map[string]any:
		for key, member := range schema {
			reference, isText := member.(string)
			if isText && (key == "$ref" || key == "$id" || key == "id") && isFile(reference) || namesFile(member) {
				return true
			}
		}
	}
	return false
}

func isFile(reference string) bool {
	address, err := url.Parse(reference)
	return filepath.VolumeName(reference) != "" || err == nil && address.Scheme == "file"
}

func validationFits(term *ast.Term) bool {
	if _, isText := term.Value.(ast.String); isText {
		if !jsonFits(text(term)) {
			return false
		}
		decoded, err := ast.InterfaceToValue(decodeArgument(term))
		if err != nil {
			return true
		}
		term = ast.NewTerm(decoded)
	}
	size := measure(term, 0, maxEncodedBytes)
	return size.bytes <= maxEncodedBytes && size.values <= maxValidatedValues && pathBytes(term, 0) <= maxEncodedBytes
}

// pathBytes adds up the paths of all the values, since each error spells out its own.
func pathBytes(term *ast.Term, path int) int {
	total := path
	if object, ok := term.Value.(ast.Object); ok {
		object.Foreach(func(name, member *ast.Term) { total += pathBytes(member, path+len(text(name))+1) })
	}
	eachElement(term, func(element *ast.Term) { total += pathBytes(element, path+8) })
	return total
}

// schemaFits refuses references that apply subschemas to one value without end,
// on which the validator overflows the stack, or exponentially often.
func schemaFits(term *ast.Term) bool {
	if !validationFits(term) {
		return false
	}
	graph := schemaGraph{documents: map[string]any{}, references: map[uintptr]gojsonreference.JsonReference{}, costs: map[uintptr]int{}}
	root := decodeArgument(term)
	base, _ := gojsonreference.NewJsonReference("#")
	graph.documents[base.String()] = root
	graph.index(root, base)
	return !slices.ContainsFunc(graph.referrers, func(schema any) bool { return graph.cost(schema, 0) > maxValidatedValues })
}

// schemaGraph knows subschemas by the address of their map.
type schemaGraph struct {
	documents  map[string]any // by $id
	referrers  []any
	references map[uintptr]gojsonreference.JsonReference
	costs      map[uintptr]int
}

func (g *schemaGraph) index(node any, base gojsonreference.JsonReference) {
	switch node := node.(type) {
	case []any:
		for _, element := range node {
			g.index(element, base)
		}
	case map[string]any:
		id, hasOldID := node["id"]
		if !hasOldID {
			id = node["$id"]
		}
		if resolved, ok := resolve(base, id); ok {
			base, g.documents[resolved.String()] = resolved, node
		}
		if resolved, ok := resolve(base, node["$ref"]); ok {
			g.referrers, g.references[reflect.ValueOf(node).Pointer()] = append(g.referrers, node), resolved
		}
		for _, member := range node {
			g.index(member, base)
		}
	}
}

func resolve(base gojsonreference.JsonReference, member any) (gojsonreference.JsonReference, bool) {
	reference, isText := member.(string)
	parsed, err := gojsonreference.NewJsonReference(reference)
	if !isText || err != nil {
		return base, false
	}
	resolved, err := base.Inherits(parsed)
	if err != nil {
		return base, false
	}
	return *resolved, true
}

func (g *schemaGraph) target(reference gojsonreference.JsonReference) any {
	if named, ok := g.documents[reference.String()]; ok {
		return named
	}
	document, _, _ := strings.Cut(reference.String(), "#")
	found, _, _ := reference.GetPointer().Get(g.documents[document])
	return found
}

// cost counts the subschemas that a schema applies to the value it is given.
func (g *schemaGraph) cost(node any, depth int) int {
	const endless = maxValidatedValues + 1
	schema, ok := node.(map[string]any)
	if !ok {
		return 0
	}
	id := reflect.ValueOf(schema).Pointer()
	if known, ok := g.costs[id]; ok {
		return known
	}
	if g.costs[id] = endless; depth > maxValueDepth {
		return endless
	}
	applied := []any{schema["not"], schema["if"], schema["then"], schema["else"]}
	for _, keyword := range []string{"allOf", "anyOf", "oneOf"} {
		list, _ := schema[keyword].([]any)
		applied = append(applied, list...)
	}
	dependencies, _ := schema["dependencies"].(map[string]any)
	for _, dependency := range dependencies {
		applied = append(applied, dependency)
	}
	if reference, ok := g.references[id]; ok {
		applied = append(applied, g.target(reference))
	}
	total := 1
	for _, subschema := range applied {
		total = min(endless, total+g.cost(subschema, depth+1))
	}
	g.costs[id] = total
	return total
}
