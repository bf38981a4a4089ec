package rego_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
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

// Each is a rule body that sets x. ROOT and OTHER stand for places in the input,
// KEY and SUB for member names.
var waysToRead = []string{
	`x := ROOT`, `x := ROOT.KEY`, `x := ROOT.KEY.SUB`, `x := ROOT[0].KEY`, `x := ROOT.KEY[1]`,
	`x := count(ROOT)`, `x := object.keys(ROOT)`, `x := json.marshal(ROOT.KEY)`, `x := type_name(ROOT)`,
	`ROOT; x := 1`, `not ROOT.KEY; x := 1`, `not ROOT; x := 1`, `ROOT.KEY == OTHER.SUB; x := 1`, `ROOT == OTHER; x := 1`,
	`ROOT.KEY == "a"; x := 1`, `ROOT.KEY = x`, `x = ROOT`, `ROOT = y; x := y.KEY`, `{"a": x} = ROOT`, `[x, _] = ROOT.KEY`,
	`y := ROOT; x := y.KEY`, `y := ROOT; x := [y.KEY, y]`, `y := ROOT; z := y; x := z.KEY`, `y := ROOT; z := y.KEY; x := z.SUB`,
	`y := ROOT; x := 1`, `y := ROOT; not y.KEY; x := 1`, `y := ROOT; y = OTHER; x := y.KEY`, `y = ROOT; y = OTHER; x := y.KEY`,
	`y := ROOT; x := {k | y[k]}`, `y := ROOT; x := [v | v := y.KEY[_]]`, `y := ROOT; x := y[OTHER.KEY]`, `y := ROOT; x := OTHER[y.KEY]`,
	`y := ROOT; every v in y { v != y.KEY }; x := 1`, `y := ROOT; x := $"{y.KEY} {OTHER.SUB}"`,
	`x := object.get(ROOT, "KEY", 0)`, `x := object.get(ROOT, ["KEY", "SUB"], 0)`, `x := object.get(ROOT, [], 0)`,
	`x := object.get(ROOT, "KEY", OTHER)`, `x := object.get(ROOT, OTHER.KEY, 0)`, `y := ROOT; x := object.get(y, "KEY", y)`,
	`x := object.get(object.get(ROOT, "KEY", {}), "SUB", 0)`, `x := object.get(ROOT, ["KEY", 0], 0)`,
	`x := {k: v | some k, v in ROOT}`, `x := {path | walk(ROOT, [path, _])}`, `"a" in ROOT; x := 1`, `x := {ROOT.KEY, OTHER.KEY}`,
	`x := same(ROOT).KEY`, `x := pick(ROOT)`, `x := helper`, `x := helper.KEY`, `x := data.other.deep`, `x := data.other[OTHER.KEY]`,
	`x := helper with input.snapshot as ROOT`, `x := helper with input as {"snapshot": ROOT}`, `x := [ROOT.KEY, helper] with input.snapshot.a.b as 7`,
	`y := ROOT; x := helper with input.snapshot as y`, `x := aliased.KEY`, `x := input[ROOT.KEY]`, `x := chained`,
	`y := input; x := y.snapshot.KEY`, `x := object.get(input, ["snapshot", "KEY"], 0)`,
}

const helpers = `package p
import input.snapshot as aliased
same(v) := v
pick(v) := v.a
helper := input.snapshot.a
chained := input.snapshot.b.a if input.snapshot.c else := input.tool.b
`

var seed = flag.Uint64("seed", 7, "seeds the generated policies")

type generator struct{ *rand.Rand }

func (g generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g generator) place() string {
	return g.pick("input", "input.snapshot", "input.snapshot", "input.snapshot.a", "input.snapshot.b.c", "input.tool",
		"input.annotations", "input.policy_target", "input.policy_target.value", "input.intervention_point")
}

func (g generator) module() string {
	module := helpers
	for i := range 1 + g.IntN(2) {
		body := strings.NewReplacer("ROOT", g.place(), "OTHER", g.place(),
			"KEY", g.pick("a", "b", "c", "value", "snapshot"), "SUB", g.pick("a", "b")).Replace(g.pick(waysToRead...))
		module += fmt.Sprintf("result[\"r%d\"] := x if { %s }\n", i, body)
	}
	return module
}

func (g generator) object(depth int) value.Value {
	members := map[string]value.Value{}
	for _, name := range []string{"a", "b", "c", "d"} {
		switch kind := g.IntN(8); {
		case kind < 4 && depth > 0:
			members[name] = g.object(depth - 1)
		case kind == 4 && depth > 0:
			members[name] = value.Array(g.object(depth-1), value.String("a"))
		case kind < 7:
			members[name] = value.MustParse(g.pick(`"a"`, `"b"`, `"deep"`, `"tool"`, `1`, `1.5`, `false`, `null`, `{}`))
		}
	}
	return value.Object(members)
}

// The projected input, and the terms that evaluations reuse, must give the answers
// of stock OPA on the whole input.
func TestProjectionChangesNoAnswer(t *testing.T) {
	requireAnswersOfOPA(t, generator.module, generator.object)
}

func requireAnswersOfOPA(t *testing.T, newModule func(generator) string, object func(g generator, depth int) value.Value) {
	ctx, g, compared := context.Background(), generator{rand.New(rand.NewPCG(*seed, 7))}, 0
	const other = "package other\ndeep := input.snapshot.c.a\n"
	for range 700 {
		module := newModule(g)
		stock, stockErr := opa.New(opa.Query("data.p.result"), opa.Module("p.rego", module), opa.Module("other.rego", other),
			opa.StrictBuiltinErrors(true)).PrepareForEval(ctx)
		options := wire.Options{Limits: wire.Limits{}.WithDefaults(), Modules: map[string]string{"p.rego": module, "other.rego": other}}
		program, err := rego.Compile(ctx, &load.RegoSources{}, nil, options)
		require.Equal(t, stockErr == nil, err == nil, "%v\n%s", err, module)
		if err != nil {
			continue
		}
		policy, err := program.Prepare(ctx, "data.p.result", wire.Position{})
		require.NoError(t, err)
		for range 12 {
			input := wire.PolicyInput{
				Point: wire.Input, TargetPath: value.String("$.a"), Target: object(g, 2), Snapshot: object(g, 3), Annotations: object(g, 1),
			}
			if g.IntN(3) > 0 {
				input.Tool = object(g, 1)
			}
			whole, err := ast.InterfaceToValue(json.RawMessage(input.Value().JSON()))
			require.NoError(t, err)
			results, stockErr := stock.Eval(ctx, opa.EvalParsedInput(whole))
			got, err := policy.Evaluate(ctx, &input)
			require.Equal(t, stockErr == nil, err == nil, "%v\n%s\n%s", err, module, input.Value().JSON())
			if err == nil {
				want, err := value.From(results[0].Expressions[0].Value)
				require.NoError(t, err)
				require.Equal(t, want.JSON(), got.JSON(), "%s\n%s", module, input.Value().JSON())
				compared++
			}
		}
	}
	require.Greater(t, compared, 5000)
}
