//go:build unix && !race

package limits_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/types"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/wire"
)

type argument struct {
	rego string
	is   types.Type
}

var anyObject = types.NewObject(nil, types.NewDynamicProperty(types.S, types.A))

// For each type of parameter, a narrow argument comes before the wide ones.
var arguments = []argument{
	{`"a"`, types.S}, {"data.text", types.S}, {"data.path", types.S}, {"data.json", types.S},
	{"2", types.N}, {"true", types.B},
	{`["a"]`, types.NewArray(nil, types.S)}, {"data.names", types.NewArray(nil, types.S)}, {"data.networks", types.NewArray(nil, types.S)},
	{"data.numbers", types.NewArray(nil, types.N)}, {"data.rows", types.NewArray(nil, anyObject)}, {"data.patch", types.NewArray(nil, anyObject)},
	{"{}", anyObject}, {"data.keys", anyObject}, {"data.chain", anyObject}, {`{"a": data.rows}`, anyObject},
	{"{n | some n in data.names}", types.NewSet(types.S)}, {"{{n} | some n in data.names}", types.NewSet(types.NewSet(types.A))},
}

func wideData() object {
	var names, networks, numbers, patch []any
	keys, chain := object{}, object{}
	for i := range width {
		name := "n" + strconv.Itoa(i)
		names, numbers, networks = append(names, name), append(numbers, i), append(networks, fmt.Sprintf("10.%d.%d.0/25", i/256, i%256))
		patch = append(patch, object{"op": "add", "path": "/" + name, "value": i})
		keys[name], chain[name] = name, []string{"n" + strconv.Itoa(i+1)}
	}
	chain["a"] = []string{"n0"}
	return object{
		"names": names, "networks": networks, "numbers": numbers, "patch": patch, "keys": keys, "chain": chain,
		"rows": json.RawMessage(wideRows()), "json": wideRows(), "text": repeat("a b,c=d&\n", width), "path": repeat("a/b.", width),
	}
}

func accepts(parameter, given types.Type) bool {
	if alternatives, ok := parameter.(types.Any); ok {
		return len(alternatives) == 0 || slices.ContainsFunc(alternatives, func(t types.Type) bool { return accepts(t, given) })
	}
	kind := func(t types.Type) string { return fmt.Sprintf("%T", t) }
	return kind(parameter) == kind(given)
}

// wideCalls gives each argument to each parameter that takes it, alone and to all at once.
func wideCalls(builtin *ast.Builtin) []string {
	parameters, calls := builtin.Decl.FuncArgs().Args, map[string]bool{}
	const all = -1
	first := all
	// Wide patterns over wide texts cost their product, until the timeout.
	if strings.HasPrefix(builtin.Name, "regex.") || strings.HasPrefix(builtin.Name, "acs.redact.") {
		first = 0
	}
	for _, wide := range arguments {
		for only := first; only < len(parameters); only++ {
			var operands []string
			for i, parameter := range parameters {
				operand := wide
				if only != all && only != i || !accepts(parameter, wide.is) {
					operand = arguments[slices.IndexFunc(arguments, func(a argument) bool { return accepts(parameter, a.is) })]
				}
				// The compiler checks no type of what comes from this call.
				operands = append(operands, `object.get({}, 0, `+operand.rego+")")
			}
			calls[builtin.Name+"("+strings.Join(operands, ", ")+")"] = true
		}
	}
	return slices.Sorted(maps.Keys(calls))
}

// Only the compiler writes these, or they are refused or take no value.
func cannotBeCalled(builtin *ast.Builtin) bool {
	return builtin.IsDeprecated() || builtin.Decl.Arity() == 0 || strings.HasPrefix(builtin.Name, "internal.") && builtin.Infix == "" ||
		slices.Contains([]string{"eq", "assign", "http.send", "net.lookup_ip_addr"}, builtin.Name)
}

func TestNoBuiltinRecursesOverAValue(t *testing.T) {
	builtins := slices.DeleteFunc(slices.Collect(maps.Values(ast.BuiltinMap)), cannotBeCalled)
	slices.SortFunc(builtins, func(a, b *ast.Builtin) int { return strings.Compare(a.Name, b.Name) })
	for group := range slices.Chunk(builtins, 20) {
		underCap(t, group[0].Name+" to "+group[len(group)-1].Name, func(t *testing.T) {
			var calls []string
			for _, builtin := range group {
				calls = append(calls, wideCalls(builtin)...)
			}
			rules := "default verdict := {\"decision\": \"allow\"}\n"
			for i, call := range calls {
				rules += fmt.Sprintf("verdict := {\"decision\": \"allow\"} if { x == %d; %s }\n", i, call)
			}
			runtime := load(t, object{
				"manifest": manifest, "modules": module(rules), "data": wideData(),
				"strict_builtin_errors": false, "policy_timeout_ms": timeCap.Milliseconds(),
			})
			limitStacks()
			for i, call := range calls {
				_, result := runtime.Evaluate(t.Context(), nil, inputRequest(strconv.Itoa(i)))
				// The library's functions always refuse arguments that make no sense.
				if result.Verdict.Decision != wire.Allow && !strings.HasPrefix(call, "acs.") {
					require.Contains(t, result.Diagnostics[0].Message, "would go past its cap", call)
				}
			}
			requireHealthy(t, runtime)
		})
	}
}
