package regexbuiltins_test

import (
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/regexbuiltins"
	"github.com/libacs/libacs/internal/regexbuiltins/regex"
)

var replacements = regexbuiltins.Replacements(regex.Fast)

func call(function topdown.BuiltinFunc, cancel topdown.Cancel, operands ...*ast.Term) (result *ast.Term, err error) {
	err = function(topdown.BuiltinContext{Cancel: cancel}, operands, func(term *ast.Term) error {
		result = term
		return nil
	})
	return result, err
}

func requireSameAsOPA(t *testing.T, pattern, text, template, limit *ast.Term) {
	for name, ours := range replacements {
		operands := []*ast.Term{pattern, text, limit}
		if name == "regex.replace" {
			operands = []*ast.Term{text, pattern, template}
		}
		// OPA replaces in another way when it can be cancelled.
		for _, cancel := range []topdown.Cancel{nil, topdown.NewCancel()} {
			want, wantErr := call(topdown.GetBuiltin(name), cancel, operands...)
			got, err := call(ours, cancel, operands...)
			require.Equal(t, errors.Unwrap(wantErr), err, "%s%v", name, operands)
			require.True(t, want.Equal(got), "%s%v: want %v, got %v", name, operands, want, got)
		}
	}
}

func TestRandomCallsAgreeWithOPA(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	others := []*ast.Term{ast.NullTerm(), ast.NumberTerm("1.5"), ast.ArrayTerm(), ast.StringTerm("1")}
	sometimesWrong := func(term *ast.Term) *ast.Term {
		if random.IntN(25) == 0 {
			return others[random.IntN(len(others))]
		}
		return term
	}
	join := func(most int, pieces ...string) *ast.Term {
		var text strings.Builder
		for range random.IntN(most + 1) {
			text.WriteString(pieces[random.IntN(len(pieces))])
		}
		return sometimesWrong(ast.StringTerm(text.String()))
	}
	for range 3000 {
		requireSameAsOPA(t,
			join(4, "a", "b", "é", ",", "*", "?", "|", "(a)", "(b*)", "(?P<n>.)", `\b`, `\d+`, "^", "$", "(?i)", "("),
			join(8, "a", "b", "A", "é", ",", " ", "12", "\n", "\xff"),
			join(3, "x", "$0", "$1", "${2}", "$n", "$$", "$", "é"),
			sometimesWrong(ast.IntNumberTerm(random.IntN(5)-2)))
	}
}

func FuzzAgreesWithOPA(f *testing.F) {
	f.Add(`(\w+)@(?P<host>\w+)`, "to a@b, c@d", "$host:$1", -1)
	f.Add(`x*`, "éxa", "-", 2)
	f.Fuzz(func(t *testing.T, pattern, text, template string, limit int) {
		requireSameAsOPA(t, ast.StringTerm(pattern), ast.StringTerm(text), ast.StringTerm(template), ast.IntNumberTerm(limit))
	})
}

func TestCancelledCallHaltsWithoutAResult(t *testing.T) {
	cancel := topdown.NewCancel()
	cancel.Cancel()
	result, err := call(replacements["regex.match"], cancel, ast.StringTerm(`a\s`), ast.StringTerm(strings.Repeat("a", 1<<20)+" "))
	assert.Nil(t, result)
	assert.ErrorAs(t, err, &topdown.Halt{})
}

func TestReplaceIsCapped(t *testing.T) {
	text := ast.StringTerm(strings.Repeat("a", 1<<20))
	_, err := call(replacements["regex.replace"], nil, text, ast.StringTerm(`a+`), ast.StringTerm(strings.Repeat("$0", 1000)))
	assert.ErrorAs(t, err, &topdown.Halt{})
	assert.ErrorContains(t, err, "cap of 256 MiB")
}

func BenchmarkReplace(b *testing.B) {
	prose := strings.Repeat("On 12 March the team reviewed the plan, and agreed: it's a well-known risk that delivery may slip by a week. ", 75)
	text := ast.StringTerm(prose + "Write to ann@example.org or call 415-555-0134; token=abc123. " + prose)
	for _, tc := range []struct{ name, pattern string }{
		{"email", `\b[A-Za-z0-9._%+-]+@[A-Za-z0-9.-]+\.[A-Za-z]{2,}\b`},
		{"phone", `\b(?:\+?1[-.\s]?)?\(?\d{3}\)?[-.\s]?\d{3}[-.\s]?\d{4}\b`},
		{"card", `\b(?:\d[ -]?){13,16}\b`},
		{"secret", `(?i)\b(?:password|secret|token|api[_-]?key)\s*[:=]\s*\S+`},
		{"phrase", `(?i)ignore (all )?previous`},
		{"no rare byte", `\b[A-Za-z0-9]{32,}\b`},
		{"every word", `\w+`},
	} {
		for side, function := range map[string]topdown.BuiltinFunc{"ours": replacements["regex.replace"], "opa": topdown.GetBuiltin("regex.replace")} {
			b.Run(tc.name+"/"+side, func(b *testing.B) {
				for b.Loop() {
					_, err := call(function, nil, text, ast.StringTerm(tc.pattern), ast.InternedTerm("x"))
					require.NoError(b, err)
				}
			})
		}
	}
}
