package document_test

import (
	"strings"
	"testing"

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
