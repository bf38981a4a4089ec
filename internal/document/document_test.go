package document_test

import (
	"strings"
	"testing"

	"github.com/open-policy-agent/opa/v1/util"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/internal/document"
	"github.com/libacs/libacs/wire"
)

func TestYAMLScalars(t *testing.T) {
	for text, want := range map[string]string{
		"[~, Null, TRUE, tRUE, yes, off, 2026-01-02]":           `[null,null,true,"tRUE","yes","off","2026-01-02"]`,
		"[0x1F, -0o7, 0b11, +1, -0, 0X1F, 010, 1_000, 1:30]":    `[31,-7,3,1,0,"0X1F","010","1_000","1:30"]`,
		"[1e3, 1., -.5, 01.5, inf, 1e999]":                      `[1000.0,1.0,-0.5,1.5,"inf","1e999"]`,
		`[!!str 1, !!int "1", !!float 1, "1", !!binary aGk=]`:   `["1",1,1.0,"1","aGk="]`,
		"[123456789012345678901234567890, &a {k: 1}, {<<: *a}]": `[123456789012345678901234567890,{"k":1},{"<<":{"k":1}}]`,
		"\uFEFFa: |\r\n  x\r\n  y\r\n":                          `{"a":"x\ny\n"}`,
		"[-0, 1e999, 1E2]":                                      `[0,"1e999",100.0]`,
		"# nothing\n":                                           `null`,
	} {
		root, err := document.Parse("f", text, 1000)
		require.NoError(t, err, text)
		assert.Equal(t, want, root.Value().JSON())
	}
}

func TestRefusals(t *testing.T) {
	for text, want := range map[string]string{
		"{1: 2, <<: {[1]: 2}}": "must be a string", "a: !custom 1": "f:1:4", "a: !!int x": "tag", "a: .nan": "NaN",
		"a: 1\n---\nb: 2": "second YAML document", "&a [*a]": "nested", `{"a": ` + strings.Repeat("9", 1001) + `}`: "f:1:7", "a: *gone": "unknown anchor",
	} {
		_, err := document.Parse("f", text, 1000)
		assert.ErrorContains(t, err, want, text)
	}
}

func TestPositionsCountCharacters(t *testing.T) {
	for _, text := range []string{"{\n \"é\": [1,\n\t2], \"b\": 3}", "{\n 'é': [1,\n 2], 'b': 3}"} {
		root, err := document.Parse("f", text, 1000)
		require.NoError(t, err)
		assert.Equal(t, wire.Position{File: "f", Line: 2, Column: 7}, root.Get("é").Position)
		assert.Equal(t, wire.Position{File: "f", Line: 3, Column: 6}, root.Get("b").NamePosition)
	}
}

func TestSyntaxErrorsNameTheLineAtFault(t *testing.T) {
	for text, want := range map[string]string{
		"a:\n  b:\n    c: 1\n    d: 2\n   e: 3\nf: 4\n": "f:5: not valid YAML or JSON: did not find expected key (check the indentation)",
		"a: 1\nb: {c: 1\nd: 2\n":                        "f:2: ",
		"a: b: c\nd: 1\n":                               "f:1: ",
		"a: 1\nb: *gone\nc: 1":                          "f:2: ",
		"a: 1\nb: 'open\nc: 1\n":                        "f:2: ",
		"a: 1\nb:\u00a02\nc: 1\n":                       "no-break space",
		"```yaml\na: 1\n```\n":                          "Markdown fence",
		"{\n\"a\": 1,\n\"b\": {}\n\"c\": 3\n}":          "f:4:1: not valid JSON",
		`{"ceiling": NaN}`:                              "f:1:13: JSON has no infinity or NaN",
	} {
		_, err := document.Parse("f", text, 1000)
		assert.ErrorContains(t, err, want, text)
	}
}

func TestDataReadsAsInOPA(t *testing.T) {
	for _, text := range []string{
		"", "# none", "a: 1\n---\n", `{"a": [1.10, 123456789012345678901234567890, "\ud83d\ude00"]}`,
		"[NO, yes, ~, true, '1', 010, 1_000, 0x1f, 1e3, 1.10, 1e30, 18446744073709551615, 2026-01-02, <<, !!str 1, !x y, !!binary aGk=]",
		"{404: a, true: b, 1.5: c, 2026-01-02: d, '<<': e}",
		"a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 0, <<: [*a, *b]}\nd: {<<: *a, <<: *b, x: 3}\ne: *a",
	} {
		var want any
		require.NoError(t, util.Unmarshal([]byte(text), &want), text)
		got, err := document.YAMLData("f", text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
}

func TestDataRefusals(t *testing.T) {
	for text, want := range map[string]string{
		"a: [1]\nb: 2\na: [2]":  `f:3:1: the key "a" is repeated`,
		"{\"a\": 1,\n\"a\": 2}": `f:2:1: the key "a" is repeated`,
		"a: 1\n---\nb: 2":       "f:2:1: a second YAML document",
		"a: .inf":               "f:1:4: JSON has no infinity",
		"{[1]: 2}":              "a key must be",
		"a: {<<: 1}":            "takes a mapping",
		"&a [*a]":               "nested",
		"a: &a " + strings.Repeat("x", 1<<16) + "\nb: [" + strings.Repeat("*a,", 200) + "]": "over its limit",
	} {
		_, err := document.YAMLData("f", text)
		assert.ErrorContains(t, err, want)
	}
	for text, want := range map[string]string{"\n": "the file is empty", "{}\n{}": "f:2:1: not valid JSON: more text", "[1,\n]": "not valid JSON", "[1": "not valid JSON: unexpected EOF"} {
		_, err := document.JSONData("f", text)
		assert.ErrorContains(t, err, want, text)
	}
}
