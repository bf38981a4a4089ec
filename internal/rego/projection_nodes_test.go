package rego

import (
	"testing"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/load"
	"github.com/libacs/libacs/wire"
)

type newValue struct{ ast.Value }

func TestAnUnknownNodeGetsTheWholeInput(t *testing.T) {
	for name, terms := range map[string]any{
		"expression": struct{ ast.Body }{ast.MustParseBody("input.snapshot.a")},
		"value":      ast.ArrayTerm(ast.NewTerm(newValue{ast.Null{}})),
	} {
		s := (&reads{input: &projection{}}).newScope()
		s.body(ast.Body{{Terms: terms}})
		require.True(t, s.input.whole, name)
	}
}

func TestOnlyTheHostTurnsProjectionOff(t *testing.T) {
	const module = `package p
import future.keywords
import future.keywords.not
import future.keywords.or
default f(_) := 0
f(x) := {x: [y | some y in input.tool.a]} if { every z in {1.5, null} { z != x } } else := $"{x}"
r contains f(1) if { not { input.tool.b; false }; input.tool.c or input.tool.d; f(2) with input.tool.e as 1 }`
	for _, disabled := range []bool{false, true} {
		program, err := Compile(t.Context(), &load.RegoSources{}, nil, wire.Options{Modules: map[string]string{"p.rego": module}, DisableFastPaths: disabled})
		require.NoError(t, err)
		policy, err := program.Prepare(t.Context(), "data.p.r", wire.Position{})
		require.NoError(t, err)
		require.Equal(t, disabled, policy.projection.whole)
	}
}
