package rego_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/open-policy-agent/opa/v1/ast"
	opa "github.com/open-policy-agent/opa/v1/rego"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/load"
	"github.com/libacs/libacs/internal/rego"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// tests/limits runs the same rules on values that would overflow a stack.
func TestRewrittenUnificationChangesNoAnswer(t *testing.T) {
	text, err := os.ReadFile("testdata/unification.rego")
	require.NoError(t, err)
	requireUnifiesAsOPA(t, string(text))
	// With this keyword, OPA compiles a negation to another kind of node.
	requireUnifiesAsOPA(t, strings.Replace(string(text), "import ", "import future.keywords.not\nimport ", 1))
}

func requireUnifiesAsOPA(t *testing.T, text string) {
	const query = "data.unification.holds | data.unification.capped"
	stock, err := opa.New(opa.Query(query), opa.Module("u.rego", text), opa.StrictBuiltinErrors(true)).PrepareForEval(t.Context())
	require.NoError(t, err)
	options := wire.Options{Limits: wire.Limits{PolicyTimeoutMS: 600_000}.WithDefaults(), Modules: map[string]string{"u.rego": text}}
	program, err := rego.Compile(t.Context(), &load.RegoSources{}, nil, options)
	require.NoError(t, err)
	policy, err := program.Prepare(t.Context(), query, wire.Position{})
	require.NoError(t, err)

	// The last two are too wide for OPA to be given, and differ only at their end.
	wide := "[" + strings.Repeat(`{"k":1},`, 600)
	values := []string{`1`, `1.0`, `"a"`, `false`, `null`, `[]`, `{}`, `[1,1]`, `[1,[1]]`, `{"k":1}`, `{"k":[1,2]}`, wide + "1]", wide + "2]"}
	g, held := generator{rand.New(rand.NewPCG(11, 11))}, map[string]bool{}
	for range 100 {
		a := g.pick(values...)
		input := wire.PolicyInput{Point: wire.Input, Target: value.MustParse(fmt.Sprintf(`{"a":%s,"b":%s}`, a, g.pick(a, g.pick(values...))))}
		whole, err := ast.InterfaceToValue(json.RawMessage(input.Value().JSON()))
		require.NoError(t, err)
		results, err := stock.Eval(t.Context(), opa.EvalParsedInput(whole))
		require.NoError(t, err)
		want, err := value.From(results[0].Expressions[0].Value)
		require.NoError(t, err)
		got, err := policy.Evaluate(t.Context(), &input)
		require.NoError(t, err)
		require.Equal(t, want.JSON(), got.JSON(), "%.200s", input.Target.JSON())
		for _, name := range got.Elements() {
			held[name.Str()] = true
		}
	}
	require.Len(t, held, strings.Count(text, " contains \""))
}
