package dialect04

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/open-policy-agent/opa/v1/topdown"
)

func joined(random *rand.Rand, most int, parts ...string) string {
	var text strings.Builder
	for range random.IntN(most) {
		text.WriteString(parts[random.IntN(len(parts))])
	}
	return text.String()
}

// A letter outside ASCII must match wherever one inside it does.
func TestUnicodePatternsMatchAsTheirASCIITwinsDo(t *testing.T) {
	random, toWide := rand.New(rand.NewPCG(1, 4)), strings.NewReplacer("x", "ж", "7", "٧", " ", "\u00a0")
	outcomes := map[bool]int{}
	for range 20_000 {
		pattern := joined(random, 7, "x", "a", "7", " ", ".", "*", "+?", "|", "^", "$", "(?m)", "(x|a)", `\b`, `\b`, `\B`, `\w`, `\W`, `\d`, `\s`, `[\S]`, `[^\d\W]`)
		plain, err := regexp.Compile(pattern)
		if err != nil {
			continue
		}
		text := joined(random, 6, "x", "a", "7", " ", "-", "\n")
		wide, err := translated(toWide.Replace(pattern), true, true)
		if err != nil {
			t.Fatalf("%q: %v", pattern, err)
		}
		found, err := matchesSlowly(wide, toWide.Replace(text), topdown.NewCancel())
		if err != nil || found != plain.MatchString(text) {
			t.Fatalf("%q on %q: %v, %v", pattern, text, found, err)
		}
		outcomes[found]++
	}
	if min(outcomes[true], outcomes[false]) < 2000 {
		t.Errorf("the cases are one-sided: %v", outcomes)
	}
}

func TestASlowMatchStopsWhenItIsCancelled(t *testing.T) {
	cancel := topdown.NewCancel()
	cancel.Cancel()
	if _, err := matchesSlowly(`\bé`, "é", cancel); err == nil {
		t.Error("it answered")
	}
}

func TestGlobs(t *testing.T) {
	for _, test := range []struct{ glob, delimiters, matched, missed string }{
		{"**/.env", "/", ".env a/b/.env", "a.env"},
		{"a/**", "/", "a/ a/b/c", "a ab"},
		{"a/**/b", "/", "a/b a/x/y/b", "a/xb"},
		{"a**b", "/", "ab axb", "a/b"},
		{"*.a", ".", "x.a x/y.a", "x.y.a"},
		{"*.a", "", "x.y.a", "xa"},
		{"a?b", "|/", "axb", "a/b a|b ab"},
		{"{/etc/**,**/.env}", "/", "/etc/a/b .env a/b/.env", "/etc a.env"},
		{"[!a-c0-9]", "/", "d", "b 1 dd"},
		{"{a,b*}c,", "/", "ac, bxc,", "c, ac"},
		{`a\*(`, "-", "a*(", "ab("},
	} {
		pattern := regexp.MustCompile(globAsRegex(test.glob, test.delimiters))
		for want, texts := range map[bool]string{true: test.matched, false: test.missed} {
			for text := range strings.FieldsSeq(texts) {
				if pattern.MatchString(text) != want {
					t.Errorf("%s on %s is not %v", test.glob, text, want)
				}
			}
		}
	}
	for _, open := range []string{"[a", "{a", "[]", "[!]"} {
		if _, err := regexp.Compile(globAsRegex(open, "/")); err == nil {
			t.Errorf("%s compiles", open)
		}
	}
}
