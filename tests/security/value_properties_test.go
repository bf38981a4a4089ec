package security_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// Texts lean towards the characters that mean something in JSON or in a path.
var texts = rapid.OneOf(rapid.StringOfN(rapid.RuneFrom([]rune("ab1\"\\/,:.[]{}\n\x00é😀\uffff")), 0, 3, -1), rapid.StringN(0, 8, -1))

func values(depth int) *rapid.Generator[any] {
	kinds := []*rapid.Generator[any]{rapid.Just[any](nil), rapid.Bool().AsAny(), rapid.Int64().AsAny(), rapid.Float64().AsAny(), texts.AsAny()}
	if depth == 0 {
		return rapid.OneOf(kinds...)
	}
	inner := values(depth - 1)
	return rapid.OneOf(rapid.MapOfN(texts, inner, 0, 4).AsAny(), rapid.SliceOfN(inner, 0, 4).AsAny(), rapid.OneOf(kinds...))
}

var anyValue = values(3)

// spell writes a value with random key order, white space and escapes.
func spell(t *rapid.T, v any) string {
	space := rapid.SampledFrom([]string{"", " ", "\r\n\t"}).Draw(t, "space")
	var parts []string
	switch v := v.(type) {
	case object:
		for _, name := range rapid.Permutation(slices.Sorted(maps.Keys(v))).Draw(t, "order") {
			parts = append(parts, spell(t, name)+space+":"+spell(t, v[name]))
		}
		return "{" + strings.Join(parts, ",") + space + "}"
	case []any:
		for _, element := range v {
			parts = append(parts, spell(t, element))
		}
		return "[" + strings.Join(parts, space+",") + "]"
	case float64:
		return fmt.Sprintf(rapid.SampledFrom([]string{"%.16e", "%.20E"}).Draw(t, "format"), v)
	case string:
		if rapid.Bool().Draw(t, "escaped") {
			for _, unit := range utf16.Encode([]rune(v)) {
				parts = append(parts, fmt.Sprintf(`\u%04X`, unit))
			}
			return `"` + strings.Join(parts, "") + `"`
		}
	}
	return space + string(toJSON(t, v))
}

// replaceSomewhere returns a path into v, and a copy of v with the replacement there.
func replaceSomewhere(t *rapid.T, v, replacement any) (string, any) {
	if rapid.IntRange(0, 4).Draw(t, "stop") == 4 {
		return "", replacement
	}
	if members, ok := v.(object); ok && len(members) > 0 {
		name := rapid.SampledFrom(slices.Sorted(maps.Keys(members))).Draw(t, "name")
		step := "[" + string(toJSON(t, name)) + "]"
		if name != "" && !strings.ContainsAny(name, ".[]") && rapid.Bool().Draw(t, "dotted") {
			step = "." + name
		}
		rest, changed := replaceSomewhere(t, members[name], replacement)
		return step + rest, with(members, object{name: changed})
	}
	if elements, ok := v.([]any); ok && len(elements) > 0 {
		index := rapid.IntRange(0, len(elements)-1).Draw(t, "index")
		rest, changed := replaceSomewhere(t, elements[index], replacement)
		return fmt.Sprintf("[%d]%s", index, rest), slices.Replace(slices.Clone(elements), index, index+1, changed)
	}
	return "", replacement
}

func TestPropertyATransformChangesOnlyItsPath(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		target, replacement := anyValue.Draw(t, "target"), anyValue.Draw(t, "replacement")
		path, want := replaceSomewhere(t, target, replacement)
		snapshot := spell(t, object{"input": target, "other": target})
		result := deciding(t, transformAt("$policy_target"+path, spell(t, replacement))).evaluate("input", snapshot)
		require.True(t, result.Get("transformed_policy_target_applied").IsTrue())
		require.Equal(t, parse(t, []byte(spell(t, want))), result.Get("transformed_policy_target"))
		require.Equal(t, parse(t, []byte(snapshot)), result.Get("policy_input").Get("snapshot"))
	})
}

func identityOf(t *rapid.T, runtime abi, input any) string {
	identity := runtime.sendText([]byte(spell(t, object{"intervention_point": "input", "snapshot": object{"input": input}}))).Get("input_identity").Str()
	require.NotEmpty(t, identity)
	return identity
}

func TestPropertySpellingDoesNotChangeAnIdentity(t *testing.T) {
	runtime := deciding(t, allow)
	rapid.Check(t, func(t *rapid.T) {
		input := anyValue.Draw(t, "input")
		require.Equal(t, identityOf(t, abi{t, runtime.runtime}, input), identityOf(t, abi{t, runtime.runtime}, input))
	})
}

// readBack decodes with the standard library, and keeps integers apart from floats.
func readBack(t require.TestingT, text string) any {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var decoded any
	require.NoError(t, decoder.Decode(&decoded))
	var typed func(v any) any
	typed = func(v any) any {
		switch v := v.(type) {
		case object:
			for name, member := range v {
				v[name] = typed(member)
			}
		case []any:
			for i, element := range v {
				v[i] = typed(element)
			}
		case json.Number:
			if !strings.ContainsAny(string(v), ".eE") && v != "-0" {
				return v
			}
			float, _ := v.Float64()
			return math.Float64bits(float)
		}
		return v
	}
	return typed(decoded)
}

// A value that can be read back from its canonical bytes shares them with no other.
func TestPropertyDifferentValuesHaveDifferentCanonicalBytes(t *testing.T) {
	runtime := deciding(t, allow)
	rapid.Check(t, func(t *rapid.T) {
		original := anyValue.Draw(t, "original")
		text := spell(t, original)
		require.Equal(t, readBack(t, text), readBack(t, parse(t, []byte(text)).JSON()))
		_, neighbour := replaceSomewhere(t, original, values(1).Draw(t, "replacement"))
		same := reflect.DeepEqual(readBack(t, text), readBack(t, spell(t, neighbour)))
		require.Equal(t, same, identityOf(t, abi{t, runtime.runtime}, original) == identityOf(t, abi{t, runtime.runtime}, neighbour))
	})
}
