package rego_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/load"
	"github.com/libacs/libacs/internal/rego"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

const listHelpers = `package p
snap := input.snapshot
list := input.snapshot.a
got := object.get(input.snapshot, "a", [7, 8])
size := count(input.snapshot.a)
end := count(list) - 1
default either := [1, 2]
either := input.snapshot.a if input.snapshot.c
chained := input.snapshot.b if input.snapshot.c else := input.snapshot.a
twice := input.snapshot.a
twice := input.snapshot.b if input.snapshot.c == 1
nested.list := input.snapshot.a
keyed[name] := input.snapshot[name] if some name in ["a", "b"]
member contains input.snapshot.a
same(v) := v
last(v) := v[count(v) - 1]
final(v) := count(v) - 1
at(v, i) := v[i]
fifth(_, _, _, _, v) := v[0]
of(s) := s.a
branching(v) := v if count(v) > 2
branching(v) := [v] if count(v) <= 2
fallback(v) := v[5] if true else := v
pair([one, _]) := one
equal(v, v) := v[0]
always(_) := 2
latest := input.snapshot.a[end]
renamed[k] := input.snapshot.a if k = "a"
`

var (
	lists = []string{
		"input.snapshot.a", "input.snapshot.a", "input.snapshot.b", "input.policy_target.value.a", "snap.a", "list", "list", "got", "either", "chained",
		"twice", "nested.list", "keyed.a", "same(list)", "of(snap)", "of(input.tool)", "branching(list)", "fallback(list)", "data.p.list",
		`object.get(input, ["snapshot", "a"], [])`, `object.get(snap, "a", input.snapshot.b)`, "input.snapshot.a[0]",
	}
	// In these and in waysToIndex, LIST is one list and SECOND is another.
	indexes = []string{
		"0", "1", "-1", "1.0", `"a"`, "count(LIST)", "count(LIST) - 1", "count(LIST) - 1", "count(LIST) - 2", "(count(LIST) - 1) - 1", "count(LIST) - -1",
		"count(LIST) - 0.5", "3 - count(LIST)", "count(SECOND) - 1", "size - 1", "end", "final(LIST)", "final(SECOND)", "count(LIST) - input.snapshot.c",
	}
	waysToIndex = []string{
		`x := LIST[INDEX]`, `x := LIST[INDEX].a`, `y := LIST; i := INDEX; x := y[i]`, `x := [LIST[INDEX], SECOND[0]]`, `x := count(LIST)`,
		`x := last(LIST)`, `x := [last(LIST), last(SECOND)]`, `x := at(LIST, INDEX)`, `x := fifth(1, 2, 3, 4, LIST)`, `x := pair(LIST)`, `x := equal(LIST, SECOND)`,
		`LIST[INDEX] == "a"; x := 1`, `not LIST[INDEX] == "a"; x := 1`, `not LIST[INDEX]; x := 1`, `LIST[0].a == "b"; x := 1`, `same(LIST); x := 1`,
		`upper(LIST[i]) == "A"; i == INDEX; x := i`, `i = INDEX; LIST[i] = x`, `LIST[i] = x; i = INDEX`, `x := LIST[INDEX]; LIST == SECOND`,
		`i := INDEX; x := [v | v := LIST[i]]`, `i := INDEX; x := [v | LIST[j].a = v; i = j]`, `i := INDEX; x := [upper(v) | input.snapshot.a[i][_] = v]`,
		`x := [[v | i = INDEX; v = LIST[i]], [v | v = LIST[i]]]`, `x := [[y[0] | y = LIST], [LIST[n] | y = SECOND; n = count(y) - 1]]`,
		`y := LIST; every i in [0, 1] { y[i] != y[INDEX] }; x := 1`, `y := LIST; x := {v | some v in y; v != y[INDEX]}`,
		`i := INDEX with input.snapshot.a as [1]; x := LIST[i]`, `i := end with input.snapshot as input.tool; x := LIST[i]`,
		`y := list with input.snapshot.a as SECOND; x := y[INDEX]`, `i := end with list as [1]; x := LIST[i]`, `x := last(LIST) with count as always`,
		`x := last(LIST) with last as same`, `x := [v[0] | some v in member]`, `x := data.p.nested[input.snapshot.d][INDEX]`, `x := nested; LIST[0]`,
		`same(LIST, SECOND); x := LIST[0]`, `x := object.get(LIST, INDEX, 0)`, `x := object.get(snap, ["a", INDEX], 0)`,
	}
	// These need an exact pairing, which chance would seldom find.
	traps = []string{
		`x := latest with count as always`, `x := latest with minus as at`, `x := latest with end as 1`, `x := latest with list as [1, 2]`,
		`i := count(input.snapshot.a) - 1; x := [u | input.snapshot.a[i][_] = v; u := upper(v)]`,
		`i = count(input.snapshot.a) - 1; x := {u | v := input.snapshot.a[i][j]; u := upper(v)}`, `x := [renamed[k][1] | true]`,
		`upper(input.snapshot.c); input.snapshot.a[count(input.snapshot.a) - 1] == "a"; x := 1`,
		`upper(input.snapshot.c); y := input.snapshot.a; y[count(y) - 1] == null; x := 1`,
		`l := input.snapshot.a; x := [v | v := l[count(input.snapshot.a) - 1]] with input.snapshot.a as [1]`,
		`l := input.snapshot.a; every v in [{}] { l[count(input.snapshot.a) - 1] != v } with input.snapshot.a as [1]; x := 1`,
	}
)

func (g generator) listModule() string {
	body := strings.ReplaceAll(g.pick(waysToIndex...), "INDEX", g.pick(indexes...))
	if g.IntN(7) == 0 {
		body = g.pick(traps...)
	}
	body = strings.NewReplacer("LIST", g.pick(lists...), "SECOND", g.pick(lists...)).Replace(body)
	return listHelpers + fmt.Sprintf("result[\"r\"] := x if { %s }\n", body)
}

func (g generator) listsObject(int) value.Value {
	list := func() value.Value {
		elements := make([]string, g.IntN(5))
		for i := range elements {
			elements[i] = g.pick(`"a"`, `"b"`, `"c"`, `{"a":"b"}`, `{"a":"c"}`, `["a","b"]`, `["c"]`, `[1]`, `false`, `null`)
		}
		whole := "[" + strings.Join(elements, ",") + "]"
		return value.MustParse(g.pick(whole, whole, whole, whole, whole, whole, `{"a":1,"0":2}`, `"text"`))
	}
	members := map[string]value.Value{"a": list(), "b": list(), "c": value.MustParse(g.pick("1", "2", "false")), "d": value.String("list")}
	delete(members, g.pick("a", "b", "c", "", "", "", "", "", ""))
	return value.Object(members)
}

func TestReadingPartOfAListChangesNoAnswer(t *testing.T) {
	requireAnswersOfOPA(t, generator.listModule, generator.listsObject)
}

func TestOnlyTheLastMessageIsConverted(t *testing.T) {
	const messages = 20_000
	snapshot := value.MustParse(`{"a":[` + strings.Repeat(`{"a":"early"},`, messages) + `{"a":"late"}]}`)
	for _, read := range []string{
		"input.snapshot.a[count(input.snapshot.a) - 1]", "list[end]", "snap.a[size - 1]", "last(got)", "last(of(snap))", "at(list, final(list))",
	} {
		options := wire.Options{Limits: wire.Limits{}.WithDefaults(), Modules: map[string]string{"p.rego": listHelpers + "result := " + read + ".a"}}
		program, err := rego.Compile(t.Context(), &load.RegoSources{}, nil, options)
		require.NoError(t, err)
		policy, err := program.Prepare(t.Context(), "data.p.result", wire.Position{})
		require.NoError(t, err)
		allocations := testing.AllocsPerRun(1, func() {
			got, err := policy.Evaluate(t.Context(), &wire.PolicyInput{Point: wire.Input, Snapshot: snapshot})
			require.NoError(t, err)
			require.Equal(t, "late", got.Str())
		})
		require.Less(t, allocations, float64(messages), read)
	}
}
