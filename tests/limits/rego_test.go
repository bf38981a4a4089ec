//go:build unix && !race

package limits_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/wire"
)

// chain writes a line for each of 1 to n, in which # is the number and @ the one before.
func chain(n int, line string) string {
	var lines strings.Builder
	for i := 1; i <= n; i++ {
		lines.WriteString(strings.NewReplacer("#", strconv.Itoa(i), "@", strconv.Itoa(i-1)).Replace(line) + "\n")
	}
	return lines.String()
}

// In these rules, shared takes a few kilobytes of memory and has 2^40 leaves.
var shared = "s0 := [x]\n" + chain(40, "s# := array.reverse([s@, s@])") + "shared := s40\n"

var (
	allocatingLoop   = allowAfter(`s := sprintf("%999999d", [1]); count([[concat("", [s, s])] | some _ in numbers.range(1, 100000)]) < 0`)
	multiplyingCalls = "f0(n) := n + 1\n" + chain(40, "f#(n) := f@(f@(n))") + allowAfter("f40(0) < 0")
)

func TestRegoThatNeverEndsIsStopped(t *testing.T) {
	const long = 50_000
	for _, tc := range []struct {
		name, rules string
		timeoutMS   int
		explanation string
	}{
		{"a loop that runs", allowAfter(`r := numbers.range(1, 10000); some a in r; some b in r; some c in r; a + b + c < 0`), 100, "policy_timeout_ms"},
		{"a loop that allocates", allocatingLoop, long, "memory grew"},
		{"a loop that makes objects", allowAfter(`r := numbers.range(1, 10000); count([{"a": a, "b": b} | some a in r; some b in r]) < 0`), long, "memory grew"},
		{"a loop that parses", allowAfter(`s := json.marshal([numbers.range(1000, 99999)]); count([json.unmarshal(s) | some _ in numbers.range(1, 9999)]) < 0`), long, "memory grew"},
		{"many patterns over many texts", allowAfter(`r := [sprintf("n%d", [n]) | some n in numbers.range(1, 5000)]; acs.redact.found([r | some _ in r], r)`), 500, "policy_timeout_ms"},
		{"calls that multiply", multiplyingCalls, long, "stack passed the limit"},
		{"a walk that matches nothing", shared + allowAfter(`walk(shared, [_, "absent"])`), 100, "policy_timeout_ms"},
	} {
		underCap(t, tc.name, func(t *testing.T) {
			runtime := load(t, object{"manifest": manifest, "modules": module(tc.rules), "policy_timeout_ms": tc.timeoutMS})
			requireRefusal(t, runtime, inputRequest("1"), wire.PolicyInvocationFailed, tc.explanation)
		})
	}
	underCap(t, "a verdict of shared parts", func(t *testing.T) {
		runtime := load(t, object{"manifest": manifest, "modules": module(shared + `verdict := {"decision": "allow", "more": shared}`), "max_policy_output_bytes": 1 << 20})
		requireRefusal(t, runtime, inputRequest("1"), wire.ResourceLimitExceeded, "max_policy_output_bytes")
	})
}

// layers returns a graph with 2^depth paths from "0a".
func layers(depth int) object {
	graph := object{}
	for i := range depth {
		next := []string{fmt.Sprint(i+1, "a"), fmt.Sprint(i+1, "b")}
		graph[fmt.Sprint(i, "a")], graph[fmt.Sprint(i, "b")] = next, next
	}
	return graph
}

var (
	repeat      = strings.Repeat
	aliasBlowUp = "a0: &a0 [x, x]\n" + chain(60, "a#: &a# [*a@, *a@]")
)

// Few nodes are aliases here, so the YAML library's own guard lets it through.
func longTextAliased() string {
	return "a: &a " + repeat("x", 500_000) + "\nb: [" + repeat("*a,", 100_000) + "]"
}

func lazy(v any) func() any { return func() any { return v } }

// cappedCalls would each exhaust memory or stack, or run for minutes, in one call.
var cappedCalls = []struct {
	name, body string
	input      func() any
}{
	{"numbers.range", `numbers.range(0, x)`, lazy(1 << 40)},
	{"numbers.range_step", `numbers.range_step(0, x, 2)`, lazy(1 << 40)},
	{"net.cidr_expand", `net.cidr_expand(x)`, lazy("::/0")},
	{"net.cidr_contains_matches", `net.cidr_contains_matches(x, x)`, lazy(slices.Repeat([]string{"10.0.0.0/8"}, 30_000))},
	{"bits.lsh", `bits.lsh(1, x)`, lazy(1 << 40)},
	{"mul", "n0 := x\n" + chain(60, "n# := n@ * n@"), lazy(3)},
	{"to_number", `to_number(x) + 1`, lazy("1e-999999999")},
	{"to_number in hexadecimal", `to_number(x) + 1`, lazy("0x1p-999999999")},
	{"units.parse", `units.parse(x)`, lazy("1e999999999")},
	{"concat multiplying", "t0 := x\n" + chain(40, `t# := concat(t@, [t@, t@, t@, t@, t@])`), lazy("ab")},
	{"sprintf multiplying", "t0 := x\n" + chain(40, `t# := sprintf("%s%s%s%s", [t@, t@, t@, t@])`), lazy("abcde")},
	{"sprintf widths", `sprintf(x, [1])`, lazy(repeat("%999999[1]d", 10_000))},
	{"template string doubling", "t0 := x\n" + chain(40, `t# := $"{t@}{t@}"`), lazy("ab")},
	{"hex.encode doubling", "t0 := x\n" + chain(40, `t# := hex.encode(t@)`), lazy("abc")},
	{"array.concat doubling", "a0 := [x, x, x]\n" + chain(40, "a# := array.concat(a@, a@)"), lazy(1)},
	{"array.flatten", `array.flatten([x | some _ in x])`, lazy(make([]int, 30_000))},
	{"replace", `replace(x, "", x)`, lazy(repeat("a", 100_000))},
	{"strings.replace_n", `strings.replace_n({"a": x}, x)`, lazy(repeat("a", 100_000))},
	{"split", `split(concat(x, split(x, "")), "")`, lazy(repeat("a", 10_000))},
	{"indexof_n", `indexof_n(concat(x, split(x, "")), "a")`, lazy(repeat("a", 10_000))},
	{"urlquery.encode_object", `urlquery.encode_object(x)`, lazy(object{repeat("k", 100_000): make([]string, 100_000)})},
	{"json.marshal of shared parts", `json.marshal(shared)`, lazy(repeat("a", 1000))},
	{"yaml.marshal of shared parts", `yaml.marshal(shared)`, lazy(repeat("a", 1000))},
	{"sprintf of shared parts", `sprintf("%v", [shared])`, lazy(repeat("a", 1000))},
	{"json.match_schema of shared parts", `json.match_schema({"a": shared}, {})`, lazy(repeat("a", 1000))},
	{"io.jwt.encode_sign of shared parts", `io.jwt.encode_sign({"alg": "HS256"}, {"a": shared}, {"kty": "oct", "k": "AA"})`, lazy(repeat("a", 1000))},
	{"providers.aws.sign_req of shared parts", `providers.aws.sign_req({"body": shared}, {}, 0)`, lazy(repeat("a", 1000))},
	{"json.marshal_with_options", `json.marshal_with_options(split(x, ""), {"indent": x})`, lazy(repeat(" ", 100_000))},
	{"json.unmarshal nesting", `json.unmarshal(x)`, lazy(nested("[", "", "]", 9000))},
	{"json.unmarshal exponent", `json.unmarshal(x)[0] + 1`, lazy("[1e-999999999]")},
	{"json.unmarshal keys with one hash", `json.unmarshal(x)`, func() any { return collidingObject(1000) }},
	{"io.jwt.decode exponent", `io.jwt.decode(x)[1].n + 1`, lazy("e30." + base64.RawURLEncoding.EncodeToString([]byte(`{"n":1e-999999999}`)) + ".")},
	{"json.filter path", `json.filter({"a": 1}, [x])`, func() any { return repeat("a/", 6e6) }},
	{"json.remove path", `json.remove({"a": 1}, [x])`, func() any { return repeat("a/", 6e6) }},
	{"json.patch copies", `json.marshal(json.patch({"a": [1]}, x))`, lazy(slices.Repeat([]object{{"op": "copy", "from": "/a", "path": "/a/-"}}, 60))},
	{"json.patch of every row", `json.patch(x, [{"op": "remove", "path": [i, "id"]} | some i, _ in x])`, lazy(slices.Repeat([]object{{"id": 1}}, 150_000))},
	{"yaml.unmarshal aliases", `yaml.unmarshal(x)`, lazy(aliasBlowUp)},
	{"yaml.unmarshal aliased text", `yaml.unmarshal(x)`, func() any { return longTextAliased() }},
	{"yaml.is_valid aliased text", `yaml.is_valid(x)`, func() any { return longTextAliased() }},
	{"yaml.unmarshal nesting", `yaml.unmarshal(x)`, lazy(nested("[", "", "]", 9000))},
	{"yaml.unmarshal repeated keys", `yaml.unmarshal(x)`, lazy(repeat("[1]: 1\n", 15_000))},
	{"yaml.unmarshal wide mapping", `yaml.unmarshal(x)`, func() any { return keyedObject(150_000) }},
	{"graph.reachable_paths", `graph.reachable_paths(x, ["0a"])`, lazy(layers(60))},
	{"strings.render_template loop", `strings.render_template(x, {})`, lazy("{{range 99999}}{{range 99999}}text{{end}}{{end}}")},
	{"strings.render_template recursion", `strings.render_template(x, {})`, lazy(`{{define "a"}}{{template "a"}}{{template "a"}}{{end}}{{template "a"}}`)},
	{"schema that is its own $ref", `json.match_schema({}, x)`, lazy(object{"allOf": []object{{"$ref": "#"}}})},
	{"schema text that loops by $id", `json.match_schema({}, x)`, lazy(`{"$id": "urn:a", "not": {"$ref": "urn:a"}}`)},
	{"schema that doubles", `json.match_schema({}, x)`, lazy(`{"$ref": "#/definitions/d60", "definitions": {` +
		strings.ReplaceAll(chain(60, `"d#": {"allOf": [{"$ref": "~/d@"}, {"$ref": "~/d@"}]},`), "~", "#/definitions") + `"d0": {}}}`)},
	{"schema errors", `json.match_schema(x, {"items": {"type": "string"}})`, func() any { return "[" + repeat("0,", 200_000) + "0]" }},
	{"schema errors under a long key", `json.match_schema(x, {"additionalProperties": {"items": {"type": "string"}}})`, lazy(object{repeat("k", 100_000): make([]int, 100_000)})},
	{"graphql nesting", `graphql.parse_schema(x)`, func() any { return "type A {a: " + repeat("[", 1e7) }},
	{"graphql fields", `graphql.is_valid(x, "type Query {a: Int}")`, lazy("{" + repeat("a ", 100_000) + "}")},
	{"rego.parse_module", `rego.parse_module("a.rego", x)`, lazy("package a\nb := " + nested("[", "", "]", 20_000))},
	{"regex length", `regex.match(x, "a")`, func() any { return repeat("(a|b)", 1e6) }},
	{"regex repeats", `regex.match(x, "a")`, lazy(repeat("a{1000}", 3000))},
	{"regex groups", `regex.find_all_string_submatch_n(x, x, -1)`, lazy(repeat("(.?)", 20_000))},
	{"glob nesting", `glob.match(x, [], "a")`, func() any { return nested("{", "a", "}", 5e6) }},
	{"a built-in that a test replaces", `numbers.range(0, x)`, lazy(1 << 40)},
	{"a built-in in place of another", `stand_in(0, x) with stand_in as numbers.range`, lazy(1 << 40)},
}

// Without strict errors an ordinary failure is undefined and the default allows,
// so these denies show that a cap cannot be turned off.
func TestOneBuiltinCallIsCapped(t *testing.T) {
	const others = `
stand_in(_, _) := []
test_range if { numbers.range(1, 2) == [] with numbers.range as [] }
`
	for _, tc := range cappedCalls {
		underCap(t, tc.name, func(t *testing.T) {
			rules := allowAfter(tc.body)
			if strings.Contains(tc.body, "shared") {
				rules += shared
			}
			if strings.HasPrefix(tc.name, "a built-in") {
				rules += others
			}
			runtime := load(t, object{"manifest": manifest, "modules": module(rules), "strict_builtin_errors": false, "policy_timeout_ms": timeCap.Milliseconds()})
			requireRefusal(t, runtime, inputRequest(string(toJSON(t, tc.input()))), wire.PolicyInvocationFailed, "would go past its cap")
		})
	}
}

func TestCostlyCallsStillGiveTheirAnswer(t *testing.T) {
	for _, tc := range []struct {
		name, body string
		input      func() any
	}{
		{"glob on a long text", `not glob.match("**/a/**/a/**/b/*", ["/"], x)`, func() any { return repeat("/a", 1e6) }},
		{"glob of alternatives", `not glob.match(x[0], [], x[1])`, lazy([]string{repeat("{a,aa}", 60) + "b?", repeat("a", 100) + "cc"})},
		{"graph with many paths", `count(graph.reachable(x, ["0a"])) == 119`, lazy(layers(60))},
		{"a set of fractions", `count({n | some n in x}) == 3000`, lazy(json.RawMessage("[" + chain(2999, "0.#1,") + "0.5]"))},
		{"tiny exponent in a request", `x + 1 == 1`, lazy(json.RawMessage("1e-999999999"))},
		{"recursive schema", `json.match_schema({"a": {"a": {}}}, x)[0]`, lazy(object{"properties": object{"a": object{"$ref": "#"}}})},
		{"template with a loop", `strings.render_template(x, {"l": [1, 2]}) == "1;2;"`, lazy("{{range .l}}{{.}};{{end}}")},
		{"YAML with an alias", `yaml.unmarshal(x) == {"a": {"k": 1}, "b": {"k": 1}}`, lazy("a: &a {k: 1}\nb: {<<: *a}")},
		{"paths of a cycle", `graph.reachable_paths(x, ["a"]) == {["a", "b"]}`, lazy(object{"a": []string{"b"}, "b": []string{"a"}})},
		{"replaced built-ins", "numbers.range(1, x) == [] with numbers.range as []\nnumbers.range(x, 9) == [3, 0] with numbers.range as g\ng(x, 4) == [3, 4] with g as numbers.range", lazy(3)},
	} {
		underCap(t, tc.name, func(t *testing.T) {
			rules := "g(a, _) := [a, 0]\nverdict := {\"decision\": \"allow\"} if {\n" + tc.body + "\n}"
			runtime := load(t, object{"manifest": manifest, "modules": module(rules), "policy_timeout_ms": timeCap.Milliseconds()})
			_, result := runtime.Evaluate(t.Context(), nil, inputRequest(string(toJSON(t, tc.input()))))
			require.Equal(t, wire.Allow, result.Verdict.Decision, result.Diagnostics)
		})
	}
}
