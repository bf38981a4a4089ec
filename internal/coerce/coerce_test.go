package coerce_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/coerce"
	"github.com/libacs/libacs/wire/value"
)

const schema = `{"type": "object", "properties": {
	"force": {"type": "boolean", "default": true},
	"amount": {"type": "integer"},
	"note": {"anyOf": [{"type": "string"}, {"type": "null"}], "default": null},
	"limit": {"anyOf": [{"type": "number"}, {"type": "null"}]},
	"either": {"type": ["integer", "string"]},
	"lines": {"type": "array", "items": {"$ref": "#/$defs/line"}},
	"pair": {"type": "array", "prefixItems": [{"type": "boolean"}, {"type": "integer"}]},
	"flags": {"type": "object", "additionalProperties": {"type": "boolean"}},
	"target": {"oneOf": [
		{"type": "object", "properties": {"kind": {"const": "file"}, "size": {"type": "string"}}},
		{"type": "object", "properties": {"kind": {"const": "disk"}, "size": {"type": "integer"}, "wipe": {"default": true}}}]}},
	"$defs": {"line": {"type": "object", "properties": {"count": {"type": "integer", "default": 1}}}}}`

func TestArgumentsGetTheirDeclaredTypesAndDefaults(t *testing.T) {
	for given, want := range map[string]string{
		`{}`:                                     `{"force":true}`,
		`{"force":null}`:                         `{"force":true}`,
		`{"force":"False"}`:                      `{"force":false}`,
		`{"force":"yes","amount":"-5"}`:          `{"amount":-5,"force":true}`,
		`{"force":0,"amount":true}`:              `{"amount":1,"force":false}`,
		`{"note":"5","limit":"2.5"}`:             `{"force":true,"limit":2.5,"note":"5"}`,
		`{"note":null,"either":"5","other":"1"}`: `{"either":"5","force":true,"note":null,"other":"1"}`,
		`{"lines":"[{\"count\":\"3\"},{}]"}`:     `{"force":true,"lines":[{"count":3},{"count":1}]}`,
		`{"pair":["on","2"],"flags":{"a":1}}`:    `{"flags":{"a":true},"force":true,"pair":[true,2]}`,
		`{"target":{"kind":"disk","size":"9"}}`:  `{"force":true,"target":{"kind":"disk","size":9,"wipe":true}}`,
	} {
		got, err := coerce.Arguments(value.MustParse(schema), value.MustParse(given))
		require.NoError(t, err, given)
		assert.Equal(t, want, got.JSON(), given)
	}
}

func TestWhatOnlySomeValidatorsWouldTakeIsRefused(t *testing.T) {
	for given, want := range map[string]string{
		`{"amount":"1_000"}`:        `"amount" in the arguments must be of type integer`,
		`{"force":"sure"}`:          `"force" in the arguments must be of type boolean`,
		`{"limit":"Infinity"}`:      `"limit" in the arguments has none of the types that the tool takes`,
		`{"lines":[{"count":1.5}]}`: `"count" in an element of "lines" in the arguments must be of type integer`,
		`[]`:                        `the arguments must be of type object`,
	} {
		_, err := coerce.Arguments(value.MustParse(schema), value.MustParse(given))
		assert.EqualError(t, err, want, given)
	}
}

func TestASchemaThatLoopsOrMultipliesIsRefused(t *testing.T) {
	nested := strings.Repeat(`[`, 60) + `"x"` + strings.Repeat(`]`, 60)
	for schema, given := range map[string]string{
		`{"$ref":"#"}`: `{}`,
		`{"anyOf":[{"type":"array","items":{"$ref":"#"}},{"type":"array","items":{"$ref":"#"}}]}`: nested,
	} {
		_, err := coerce.Arguments(value.MustParse(schema), value.MustParse(given))
		assert.ErrorContains(t, err, "too complex")
	}
}

func TestAUnionTakesTheBranchThatAValidatorWould(t *testing.T) {
	const soft, hard = `{"properties":{"path":{},"keep":{"default":true}}}`, `{"properties":{"path":{},"force":{"type":"boolean"}}}`
	for _, c := range []struct{ schema, given, want string }{
		{`{"anyOf":[` + soft + `,` + hard + `]}`, `{"path":"a","force":"true"}`, `{"force":true,"path":"a"}`},
		{`{"anyOf":[` + soft + `,` + hard + `]}`, `{"path":"a"}`, `{"keep":true,"path":"a"}`},
		{`{"anyOf":[{"type":"string","format":"uuid"},{"type":"integer"}]}`, `"-5"`, `-5`},
		{`{"anyOf":[{"type":"integer"},{"type":"string","format":"uuid"}]}`, `"a-5"`, `"a-5"`},
		{`{"anyOf":[{"properties":{"v":{"type":"integer","const":1}}},{"properties":{"v":{"type":"integer","const":2}}}]}`, `{"v":"2"}`, `{"v":2}`},
		{`{"patternProperties":{"^x-":{"type":"boolean"}}}`, `{"x-a":"true","b":"true"}`, `{"b":"true","x-a":true}`},
	} {
		got, err := coerce.Arguments(value.MustParse(c.schema), value.MustParse(c.given))
		require.NoError(t, err, c.given)
		assert.Equal(t, c.want, got.JSON(), c.given)
	}
}

func TestADeepValueOfARecursiveUnionIsAccepted(t *testing.T) {
	node := func(kind string) string {
		return `{"required":["op","of"],"properties":{"op":{"const":"` + kind + `"},"of":{"$ref":"#"}}}`
	}
	filter := value.MustParse(`{"anyOf":[` + node("and") + `,` + node("or") + `,` + node("not") + `,{"type":"string"}]}`)
	given := value.MustParse(strings.Repeat(`{"op":"not","of":`, 40) + `"` + strings.Repeat("a", 1<<16) + `"` + strings.Repeat(`}`, 40))
	got, err := coerce.Arguments(filter, given)
	require.NoError(t, err)
	assert.Equal(t, given, got)
}
