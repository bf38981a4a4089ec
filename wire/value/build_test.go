package value_test

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/libacs/libacs/wire/value"
)

func TestWithAgreesWithBuildingTheObjectAnew(t *testing.T) {
	for _, text := range []string{`{}`, `{"b":1}`, `{"":0,"b":1,"b\n":2,"é":3,"😀":4,"～":5}`} {
		for _, name := range []string{"", "a", "b", "b\n", "b!", "é", "😀", "～", "\U0010ffff"} {
			for _, member := range []value.Value{{}, value.Null(), value.MustParse(`{"c":[]}`)} {
				members := maps.Collect(value.MustParse(text).Members())
				members[name] = member
				assert.Equal(t, value.Object(members), value.MustParse(text).With(name, member))
			}
		}
	}
}
