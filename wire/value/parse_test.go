package value_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/libacs/libacs/wire/value"
)

var canonicalForms = []struct{ in, want string }{
	{` { "b" : [ 1 , true ] ,` + "\r\n\t" + `"a" : null } `, `{"a":null,"b":[1,true]}`},
	{`{"😀":1,"\uff5e":2,"\n":3," ":4,"":5}`, `{"":5,"\n":3," ":4,"～":2,"😀":1}`},
	{`"\u0041\/\u00E9\ud83d\ude00\u2028\u007f"`, "\"A/é😀\u2028\x7f\""},
	{`"\u0008\u000C\u000a\u0022\u005c\u001F\u0000"`, `"\b\f\n\"\\\u001f\u0000"`},
	{`[1.0,1e2,1E-5,0.000001,1e16,125e-9,-0,-0.0,0e0]`, `[1.0,100.0,0.00001,1e-6,1e+16,1.25e-7,-0.0,-0.0,0.0]`},
	{`[123456789012345678901234567890,1e-999999999]`, `[123456789012345678901234567890,0.0]`},
}

func TestParseGivesCanonicalText(t *testing.T) {
	for _, tc := range canonicalForms {
		parsed, err := value.Parse([]byte(tc.in))
		require.NoError(t, err, tc.in)
		assert.Equal(t, tc.want, parsed.JSON())
	}
}

var refused = []struct{ in, want string }{
	{``, "ends too early"}, {`{"secret":`, "ends too early"}, {`"secret`, "ends too early"},
	{`{"secret":1,"\u0073ecret":2}`, "duplicate key"}, {`{"b":1,"a":1,"b":1}`, "duplicate key"},
	{"{}\x00secret", "more text"}, {`01`, "more text"}, {`1.`, "more text"}, {`1e+`, "more text"},
	{`[1,]`, "unexpected"}, {`{"a":1,}`, "unexpected"}, {`[,1]`, "unexpected"}, {`NaN`, "unexpected"}, {`-`, "unexpected"},
	{"\"secret\n\"", "unexpected"}, {"\"secret\xff\"", "UTF-8"}, {"\"\xed\xa0\x80\"", "UTF-8"},
	{`"\ud83d"`, "surrogate"}, {`"\ude00\ud83d"`, "surrogate"}, {`"\x"`, "escape"},
	{`1e999999999`, "out of range"}, {strings.Repeat("1", 1001), "longer than 1000"},
	{strings.Repeat("[", 100_000), "nested"},
}

func TestParseRefusesWithoutQuoting(t *testing.T) {
	for _, tc := range refused {
		_, err := value.Parse([]byte(tc.in))
		require.ErrorContains(t, err, tc.want, "%.40q", tc.in)
		assert.NotContains(t, err.Error(), "secret")
	}
}

func TestLimitsAreExactAndOfCanonicalText(t *testing.T) {
	text := []byte(` [ [ "\u0041" ] ] `)
	_, err := value.ParseWithin(text, 2, len(`[["A"]]`))
	require.NoError(t, err)
	_, err = value.ParseWithin(text, 1, 100)
	require.ErrorIs(t, err, value.ErrTooDeep)
	_, err = value.ParseWithin(text, 2, len(`[["A"]]`)-1)
	require.ErrorIs(t, err, value.ErrTooLarge)
	for limit := range 31 {
		_, err = value.ParseWithin([]byte(`"`+strings.Repeat(`\u4e2d`, 10)+`"`), 1, limit)
		require.ErrorIs(t, err, value.ErrTooLarge)
	}
}

// plainCanonical is the canonical text by way of jsontext, which has validated it.
func plainCanonical(decoder *jsontext.Decoder) (string, error) {
	token, _ := decoder.ReadToken()
	text := token.String()
	var parts []string
	var problem error
	child := func() string {
		part, err := plainCanonical(decoder)
		problem = errors.Join(problem, err)
		return part
	}
	switch token.Kind() {
	case '"':
		return value.String(text).JSON(), nil
	case '0':
		if text != "-0" && !strings.ContainsAny(text, ".eE") {
			return text, nil
		}
		number, err := strconv.ParseFloat(text, 64)
		return value.Float(number).JSON(), err
	case '[':
		for decoder.PeekKind() != ']' {
			parts = append(parts, child())
		}
	case '{':
		members := map[string]string{}
		for decoder.PeekKind() != '}' {
			key, _ := decoder.ReadToken()
			name := key.String()
			members[name] = child()
		}
		for _, name := range slices.Sorted(maps.Keys(members)) {
			parts = append(parts, value.String(name).JSON()+":"+members[name])
		}
	default:
		return text, nil
	}
	closing, _ := decoder.ReadToken()
	return text + strings.Join(parts, ",") + closing.String(), problem
}

func agreesWithJSONText(t require.TestingT, text []byte) {
	parsed, err := value.Parse(text)
	if errors.Is(err, value.ErrTooDeep) || errors.Is(err, value.ErrNumberTooLong) {
		return
	}
	if !jsontext.Value(text).IsValid() {
		require.Error(t, err)
		return
	}
	want, overflow := plainCanonical(jsontext.NewDecoder(bytes.NewReader(text)))
	require.Equal(t, overflow == nil, err == nil, "%v", err)
	if err == nil {
		require.Equal(t, want, parsed.JSON())
		require.Equal(t, parsed, rebuilt(parsed))
	}
}

// rebuilt takes a value apart with its accessors and puts it together again.
func rebuilt(v value.Value) value.Value {
	switch v.Kind() {
	case value.KindObject:
		members := map[string]value.Value{}
		for name, member := range v.Members() {
			members[name] = rebuilt(member)
		}
		return value.Object(members)
	case value.KindArray:
		var elements []value.Value
		for _, element := range v.Elements() {
			elements = append(elements, rebuilt(element))
		}
		return value.Array(elements...)
	case value.KindString:
		return value.String(v.Str())
	}
	return v
}

func jsonText(t *rapid.T, depth int) string {
	pieces := rapid.SampledFrom([]string{"a", "b", "!", "#", "]", "plain text ", "é", "😀", `\"`, `\\`, `\/`, `\n`, `\u0061`, `\u001F`, `\ud83d\ude00`, `\ufffd`, `\u4E2d`, `\u07ff`, `\u0800`})
	quoted := func() string { return `"` + strings.Join(rapid.SliceOfN(pieces, 0, 12).Draw(t, "pieces"), "") + `"` }
	var parts []string
	switch kind := rapid.IntRange(0, min(depth+2, 4)).Draw(t, "kind"); kind {
	case 0:
		return quoted()
	case 1:
		return rapid.StringMatching(`-?(0|[1-9][0-9]{0,22})(\.[0-9]{1,20})?([eE][-+]?[0-9]{1,3})?`).Draw(t, "number")
	case 2:
		return rapid.SampledFrom([]string{"true", " false", "null\n"}).Draw(t, "word")
	case 3:
		for range rapid.IntRange(0, 3).Draw(t, "elements") {
			parts = append(parts, jsonText(t, depth-1))
		}
		return "[" + strings.Join(parts, " ,") + "]"
	}
	for range rapid.IntRange(0, 5).Draw(t, "members") {
		parts = append(parts, quoted()+": "+jsonText(t, depth-1))
	}
	return "{" + strings.Join(parts, ",") + "}"
}

func TestParseAgreesWithJSONText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := []byte(jsonText(t, 5))
		agreesWithJSONText(t, text)
		for range 20 {
			damaged := slices.Clone(text)
			damaged[rapid.IntRange(0, len(text)-1).Draw(t, "place")] = rapid.Byte().Draw(t, "byte")
			agreesWithJSONText(t, damaged)
		}
	})
}

func TestEveryCharacterSurvivesQuoting(t *testing.T) {
	for character := range rune(0x900) {
		text := "a" + string(character) + `\u` + string(character)
		require.Equal(t, text, value.String(text).Str())
		agreesWithJSONText(t, fmt.Appendf(nil, `"\u%04x"`, character))
	}
}

func TestStringsAreWrittenAsJSONTextWritesThem(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"a", "plain text ", "#", "é", "日", "😀", "\ufffd", `"`, `\`, "\n", "\x00", "\x1f", "\x7f", "\xe3\x81", "\xff"})
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOf(pieces).Draw(t, "pieces"), "")
		want, _ := jsontext.AppendQuote(nil, text)
		require.Equal(t, string(want), value.String(text).JSON())
	})
}

func TestEveryStartOfACharacterIsCheckedAsUTF8(t *testing.T) {
	for pair := range 1 << 16 {
		for _, rest := range []string{"", "\x80", "\xbf\x80", "\x80\xc0"} {
			text := fmt.Appendf(nil, `"é%s%s%s        "`, strings.Repeat("!", pair%9), []byte{byte(pair >> 8), byte(pair)}, rest)
			if _, err := value.Parse(text); (err == nil) != jsontext.Value(text).IsValid() {
				t.Fatalf("%q: %v", text, err)
			}
		}
	}
}

// Collections make later values reuse the addresses of earlier ones.
func TestLongValuesAreReadAlikeAfterOthersAtTheirAddress(t *testing.T) {
	seeded := rand.New(rand.NewPCG(1, 1))
	for range 300 {
		const size = 40_000
		first, depth := strings.Repeat(`\"\\a`, seeded.IntN(size/5)), 1+seeded.IntN(3)
		list := strings.Repeat("[", depth) + `"` + first + `"` + strings.Repeat("]", depth)
		parsed := value.MustParse(`{"a":` + list + `,"b":"` + strings.Repeat("b", size-len(first)) + `"}`)
		for range 2 {
			require.Equal(t, list, parsed.Get("a").JSON())
			require.Equal(t, depth+1, parsed.Depth())
			require.Len(t, parsed.Get("b").Str(), size-len(first))
		}
		runtime.GC()
	}
}

func TestEveryByteAtEveryPlaceInAWord(t *testing.T) {
	for place := range 17 {
		for character := range 256 {
			agreesWithJSONText(t, fmt.Appendf(nil, `"%s%s#n]23456789"`, strings.Repeat("!", place), []byte{byte(character)}))
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, tc := range slices.Concat(canonicalForms, refused[:len(refused)-1]) {
		f.Add([]byte(tc.in))
	}
	f.Fuzz(func(t *testing.T, text []byte) { agreesWithJSONText(t, text) })
}
