//go:build unix && !race

package limits_test

import (
	"encoding/json"
	"os"
	"regexp"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/wire"
)

// limitStacks ends the process at a stack that only recursion over a value's width reaches.
func limitStacks() { debug.SetMaxStack(2 << 20) }

const (
	width            = 20_000
	unificationRules = "../../internal/rego/testdata/unification.rego"
)

func wideRows() string { return "[" + repeat(`{"id":1,"tags":["a"]},`, width) + "0]" }

func TestNoUnificationRecursesOverAValue(t *testing.T) {
	rules, err := os.ReadFile(unificationRules)
	require.NoError(t, err)
	for name, wide := range map[string]func() string{"rows": wideRows, "keys": func() string { return keyedObject(width) }} {
		for negation, imports := range map[string]string{"plain not": "", "not with a body": "import future.keywords.not\n"} {
			underCap(t, name+", "+negation, func(t *testing.T) {
				limitStacks()
				modules := module(`verdict := {"decision": "allow", "result_labels": data.unification.holds}`)
				modules["unification.rego"] = strings.Replace(string(rules), "import ", imports+"import ", 1)
				runtime := load(t, object{"manifest": manifest, "modules": modules, "policy_timeout_ms": timeCap.Milliseconds()})
				holding := func(a, b string) []string {
					_, result := runtime.Evaluate(t.Context(), nil, inputRequest(`{"a":`+a+`,"b":`+b+`}`))
					require.Equal(t, wire.Allow, result.Verdict.Decision, result.Diagnostics)
					return result.Verdict.ResultLabels
				}
				require.Len(t, holding(wide(), wide()), strings.Count(string(rules), "\nholds contains"))
				require.Empty(t, holding("["+wide()+",1]", "["+wide()+",2]"))
			})
		}
	}
}

func TestWideValuesOfThePolicyAreCompared(t *testing.T) {
	literal := "[" + repeat(`{"id":1},`, width/2) + "0]"
	for name, body := range map[string]string{
		"a literal":                 "x == " + literal,
		"a literal as parameter":    "is_literal(x)",
		"a literal with a variable": `{ zero := 0; x == ` + strings.TrimSuffix(literal, "0]") + `zero] }`,
		"data":                      "x == data.rows",
		"values that it makes":      "[[n] | some n in numbers.range(1, 50000)] == [[n] | some n in numbers.range(1, 50000)]",
	} {
		underCap(t, name, func(t *testing.T) {
			rules := `verdict := {"decision": "allow"} if ` + body + "\n"
			if strings.Contains(body, "is_literal") {
				rules += "is_literal(" + literal + ")"
			}
			runtime := load(t, object{"manifest": manifest, "modules": module(rules), "data": object{"rows": json.RawMessage(literal)}})
			limitStacks()
			_, result := runtime.Evaluate(t.Context(), nil, inputRequest(literal))
			require.Equal(t, wire.Allow, result.Verdict.Decision, result.Diagnostics)
		})
	}
}

func TestUnificationsLeftToOPAAreCapped(t *testing.T) {
	text, err := os.ReadFile(unificationRules)
	require.NoError(t, err)
	forms := regexp.MustCompile(`(?m)^capped contains ("[^"]+")`).FindAllStringSubmatch(string(text), -1)
	require.NotEmpty(t, forms)
	for _, form := range forms {
		underCap(t, strings.Trim(form[1], `"`), func(t *testing.T) {
			modules := module(`verdict := {"decision": "allow"} if data.unification.capped[` + form[1] + `]`)
			modules["unification.rego"] = string(text)
			runtime := load(t, object{"manifest": manifest, "modules": modules})
			twice := func(rows string) []byte { return inputRequest(`{"a":` + rows + `,"b":` + rows + `}`) }
			_, result := runtime.Evaluate(t.Context(), nil, twice("["+repeat(`{"id":1},`, 10_000)+"0]"))
			require.Equal(t, wire.Allow, result.Verdict.Decision, result.Diagnostics)
			limitStacks()
			requireRefusal(t, runtime, twice(wideRows()), wire.PolicyInvocationFailed, "cap of 32768 values")
		})
	}
}
