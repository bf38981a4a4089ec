package regex_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/regexbuiltins/regex"
)

func agrees(t testing.TB, pattern string, texts ...string) bool {
	return engineAgrees(t, regex.Fast, pattern, texts)
}

func TestTheStandardEngineAgreesAndSharesNoPattern(t *testing.T) {
	const pattern = `(a+)@\b`
	engineAgrees(t, regex.Standard, pattern, []string{"", "aa@b a@ a@c"})
	fast, _ := regex.Fast.Compile(pattern)
	standard, _ := regex.Standard.Compile(pattern)
	assert.NotSame(t, fast, standard)
}

func engineAgrees(t testing.TB, engine regex.Engine, pattern string, texts []string) bool {
	want, wantErr := regexp.Compile(pattern)
	got, err := engine.Compile(pattern)
	if wantErr != nil || err != nil {
		return assert.Equal(t, wantErr, err, "%q", pattern)
	}
	for _, text := range texts {
		bounds := want.FindAllStringSubmatchIndex(text, -1)
		var spans []regex.Span
		for _, match := range bounds {
			spans = append(spans, regex.Span{Start: match[0], End: match[1]})
		}
		if !assert.Equal(t, spans, slices.Collect(got.All(text, nil)), "%q in %.300q", pattern, text) ||
			!assert.Equal(t, bounds, slices.Collect(got.AllGroups(text, nil)), "%q in %.300q", pattern, text) ||
			!assert.Equal(t, want.MatchString(text), got.Match(text, nil), "%q in %.300q", pattern, text) {
			return false
		}
	}
	return true
}

var (
	atoms = strings.Fields(`a a b c k s K @ @ 1 - é É 世 😀 \n \x20 . (?s:.) \d \w \W \s \S \pL \p{Han} [ab] [^a] [a-c1] [@1] [é-世]
		\x{FFFD} \x{D800} [\x{D000}-\x{D900}] [^\x00-\x{10FFFF}] ^ $ (?m:^) (?m:$) \b \b \B \A \z (?:) ab abc (?i) (?U)`)
	repeats = strings.Fields(`* + ? *? +? ?? {2} {0} {1,3} {0,2}? {2,}`)
	pieces  = []string{
		"a", "a", "b", "c", "ab", "abc", "A", "k", "K", "\u212a", "s", "ſ", "@", "1", "-", "_", " ", "\n",
		"é", "É", "世", "😀", "\ud7ff", "\ufffd", "\xff", "\xe4\xb8", "\x96", "\x00", "some other words, to skip ",
	}
)

func pick(random *rand.Rand, choices []string) string { return choices[random.IntN(len(choices))] }

func randomPattern(random *rand.Rand, depth int) string {
	if depth == 0 {
		return pick(random, atoms)
	}
	sub := func() string { return randomPattern(random, random.IntN(depth)) }
	switch random.IntN(7) {
	case 0:
		return sub() + "|" + sub()
	case 1:
		return "(" + sub() + "|" + sub() + ")" + sub()
	case 2, 3:
		return pick(random, []string{"(", "(?:", "(?i:"}) + sub() + ")" + pick(random, repeats) + sub()
	}
	return sub() + sub()
}

func randomText(random *rand.Rand, from []string, length int) string {
	var text strings.Builder
	for range length {
		text.WriteString(pick(random, from))
	}
	return text.String()
}

func TestRandomPatternsAgreeWithRegexp(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		few := []string{pick(random, pieces), pick(random, pieces), pick(random, pieces)}
		require.True(t, agrees(t, randomPattern(random, 1+random.IntN(6)), "",
			randomText(random, pieces, 3), randomText(random, pieces, 30), randomText(random, few, 8), randomText(random, few, 200)))
	}
}

var awkward = []struct{ name, pattern, text string }{
	{"empty pattern", ``, "aé"},
	{"empty match after a match", `a*`, "baaacé"},
	{"empty loop body", `(|a)*`, "aab"},
	{"first branch wins", `(a|ab)(c|bcd)?`, "abcd"},
	{"open quote with groups", `(a)\Q)`, "a) a)"},
	{"invalid pattern", `(a`, ""},
	{"invalid UTF-8 in the pattern", "\xff", ""},
	{"boundary seen past the skip", `\b\d{3}\b`, "skip all of this a123 123 123a é123"},
	{"line anchors", `(?m)^(\w+)$`, "one\ntwo three\nfour"},
	{"Kelvin sign", `(?i)key=(\S+)`, "a \u212aEY=1 key=2"},
	{"prefilter that does not pay", `\d\d-`, strings.Repeat("1-", 500) + "11-"},
	{"longer match after dead ends", `a[ac]*b|a`, strings.Repeat("a", 500) + "-" + strings.Repeat("ac", 300) + "b"},
	{"dead ends in step with each other", `(aa)*b|a`, strings.Repeat("a", 601) + "b"},
	{"match across polls", `x[aé]*y`, "x" + strings.Repeat("aaaaaaé", 20000) + "y"},
}

func TestAwkwardCasesAgreeWithRegexp(t *testing.T) {
	for _, tc := range awkward {
		t.Run(tc.name, func(t *testing.T) { agrees(t, tc.pattern, tc.text) })
	}
}

func TestPatternsTooLargeForAnAutomatonAgreeWithRegexp(t *testing.T) {
	var words []string
	for char := range rune(3000) {
		words = append(words, string([]rune{'一' + char, '!'}))
	}
	agrees(t, "("+strings.Join(words, "|")+")", "a 丁! 丂 七!")
	agrees(t, "(b)|"+strings.Repeat("a{1000}", 40), "abab")
}

func FuzzAgreesWithRegexp(f *testing.F) {
	for _, tc := range awkward {
		f.Add(tc.pattern, tc.text[:min(len(tc.text), 700)])
	}
	f.Fuzz(func(t *testing.T, pattern, text string) { agrees(t, pattern, text) })
}

// The pattern has about a million states, so its table is replaced under the readers.
func TestThreadsShareAnAutomatonThatOverflows(t *testing.T) {
	var threads sync.WaitGroup
	for seed := range uint64(4) {
		text := randomText(rand.New(rand.NewPCG(seed, 0)), append(slices.Repeat([]string{"a", "b"}, 100), "c"), 30000)
		threads.Go(func() { agrees(t, `a[ab]{20}c`, text) })
	}
	threads.Wait()
}

func TestMemoryStaysBoundedUnderEndlessPatterns(t *testing.T) {
	name := strings.Repeat("n", regex.MaxPatternBytes-16)
	for i := range 800 {
		re, err := regex.Fast.Compile(fmt.Sprintf(`(?P<%s>%d)`, name, i))
		require.NoError(t, err)
		require.True(t, re.Match(fmt.Sprint(i), nil))
	}
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	assert.Less(t, memory.HeapAlloc, uint64(80<<20))
}

// polls counts work, since a search polls at a fixed rate.
type polls struct{ count, limit int }

func (p *polls) Cancelled() bool {
	p.count++
	return p.count > p.limit
}

func TestListingMatchesTakesLinearWork(t *testing.T) {
	for _, pattern := range []string{`a*b|a`, `(aaa)*b|a`, `a+@|a`} {
		re, err := regex.Fast.Compile(pattern)
		require.NoError(t, err)
		// Rescanning the rest for each match would poll 19,000 times.
		assert.Len(t, slices.Collect(re.All(strings.Repeat("a", 50000), &polls{limit: 500})), 50000, pattern)
	}
}

func TestCancellingStopsASearch(t *testing.T) {
	text := strings.Repeat("a", 1<<20) + " "
	for _, pattern := range []string{`a\s`, `a+`, `a`, `(a)`, `a*(\s)`} {
		re, err := regex.Fast.Compile(pattern)
		require.NoError(t, err)
		for bounds := range re.AllGroups(text, &polls{limit: 2}) {
			require.Less(t, bounds[1], len(text)/2, pattern)
		}
	}
}
