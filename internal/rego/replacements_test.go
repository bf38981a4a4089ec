package rego

import (
	"context"
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/libacs/libacs/internal/turns"
)

// A fixed seed keeps CI repeatable. -rapid.seed=0 draws a new one.
var _ = flag.Set("rapid.seed", "1")

func requireAgreesWithOPA(t require.TestingT, name string, arguments ...any) {
	call := func(function topdown.BuiltinFunc) (outcome string) {
		var operands []*ast.Term
		for _, argument := range arguments {
			operands = append(operands, ast.NewTerm(ast.MustInterfaceToValue(argument)))
		}
		err := function(topdown.BuiltinContext{Cancel: newBudget(context.Background(), time.Hour, turns.Turn{})}, operands, func(result *ast.Term) error {
			outcome = result.String()
			return nil
		})
		if err != nil {
			return err.Error()
		}
		return outcome
	}
	require.Equal(t, call(topdown.GetBuiltin(name)), call(fastBuiltins()[ourName(name)].Func))
}

// Each glob term comes with a text that it nearly or really matches.
func TestGlobMatchAgreesWithOPA(t *testing.T) {
	terms := rapid.SampledFrom([][2]string{
		{"*", "ab"}, {"*", "a.b"}, {"*", ""}, {"**", "a./\n"}, {"?", "é"}, {"?", "."}, {"a", "a"}, {".", "."}, {"+", "+"},
		{"[a-c]", "b"}, {"[!a-c]", "."}, {"[!ab]", "a"}, {"[^\\]]", "]"}, {"[c-a]", "b"}, {"[", "["}, {"\\*", "*"},
		{"{a,b*}", "bb"}, {"{,{a,?}}", ""}, {"{", ""}, {"}", "}"}, {",", ","}, {"\\", ""},
	})
	separators := rapid.SampledFrom([]any{nil, []any{}, []any{"/"}, []any{"^", "é", "\n"}, []any{"ab"}, "/"})
	rapid.Check(t, func(t *rapid.T) {
		for range 5 {
			var pattern, subject strings.Builder
			for _, term := range rapid.SliceOfN(terms, 0, 5).Draw(t, "terms") {
				pattern.WriteString(term[0])
				subject.WriteString(term[1])
			}
			// Two groups of alternatives keep the pattern from OPA's matcher.
			requireAgreesWithOPA(t, "glob.match", "{x,y}{x,y}"+pattern.String(), separators.Draw(t, "separators"), "xy"+subject.String())
		}
	})
}

func TestLowerAgreesWithOPA(t *testing.T) {
	for character := range rune(0x20000) {
		if text := "Z" + string(character) + "0123456A"; toLower(text) != strings.ToLower(text) {
			t.Fatalf("U+%X", character)
		}
	}
	pieces := rapid.SampledFrom([]string{"@AZ[`az{", "Plain", "é", "Ⱥ", "İ", "K", "日本語", "\xe3\x81", "\xe3A", "\xff", "😀"})
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOf(pieces).Draw(t, "pieces"), "")
		require.Equal(t, strings.ToLower(text), toLower(text))
		requireAgreesWithOPA(t, "lower", text)
	})
	requireAgreesWithOPA(t, "lower", 7)
}

func TestUnmarshalAgreesWithOPA(t *testing.T) {
	scalars := rapid.SampledFrom([]string{
		"0", "-0", "7", "1.50", "1E+2", "123456789012345678901234567890", "true", "false", " null ", `""`, `"a"`, `"\u0061"`, `"é\n\/"`, `"\ud83d"`, "\"\xff\"", "", "01", "]", "1 2",
	})
	var document func(t *rapid.T, depth int) string
	document = func(t *rapid.T, depth int) string {
		kind := rapid.IntRange(0, min(2*depth, 2)).Draw(t, "kind")
		if kind == 0 {
			return scalars.Draw(t, "scalar")
		}
		parts := make([]string, rapid.IntRange(0, 3).Draw(t, "length"))
		for i := range parts {
			if parts[i] = document(t, depth-1); kind == 2 {
				parts[i] = rapid.SampledFrom([]string{`"b":`, `"a" : `, `"\u0061":`, `"c":`, `"":`}).Draw(t, "key") + parts[i]
			}
		}
		return " [{"[kind:kind+1] + strings.Join(parts, ",") + " ]}"[kind:kind+1]
	}
	rapid.Check(t, func(t *rapid.T) {
		for range 30 {
			requireAgreesWithOPA(t, "json.unmarshal", document(t, 2))
		}
	})
	requireAgreesWithOPA(t, "json.unmarshal", 7)
}

func TestTheRuleCacheAgreesWithOPAs(t *testing.T) {
	refs := rapid.Map(rapid.SampledFrom([]string{
		"data.p", "data.p.a", "data.p.b", "data.q.a", "data.p.a.b", "data.p.c", "data.p.a.b.c", "data.p.f[1]", `data.p[""]`, "data.p.a[x]", "input.p.a",
	}), ast.MustParseRef)
	values := rapid.SampledFrom([]*ast.Term{nil, ast.StringTerm("a"), ast.StringTerm("b")})
	rapid.Check(t, func(t *rapid.T) {
		ours, theirs, depth := &ruleCache{}, topdown.NewVirtualCache(), 0
		for range 60 {
			switch ref, step := refs.Draw(t, "ref"), rapid.IntRange(0, 9).Draw(t, "step"); {
			case step == 9:
				ours.Push()
				theirs.Push()
				depth++
			case step > 5 && depth > 0:
				ours.Pop()
				theirs.Pop()
				depth--
			default:
				value := values.Draw(t, "value")
				ours.Put(ref, value)
				theirs.Put(ref, value)
			}
			ref := refs.Draw(t, "asked")
			require.Equal(t, fmt.Sprint(theirs.Get(ref)), fmt.Sprint(ours.Get(ref)))
			require.ElementsMatch(t, theirs.Keys(), ours.Keys())
		}
	})
}

func TestGraphReachableAgreesWithOPA(t *testing.T) {
	node := rapid.SampledFrom([]string{"a", "b", "c", "d", "e"})
	edges := rapid.OneOf(rapid.SliceOfN(node, 0, 3).AsAny(), node.AsAny())
	rapid.Check(t, func(t *rapid.T) {
		requireAgreesWithOPA(t, "graph.reachable", rapid.MapOf(node, edges).Draw(t, "graph"), edges.Draw(t, "initial"))
	})
}
