package respell_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/libacs/libacs/internal/respell"
	"github.com/libacs/libacs/wire/value"
)

func TestWhatIsUnchangedKeepsItsOrderAndDigits(t *testing.T) {
	const exact = `{"z": 0.1234567890123456789012, "a": 1}`
	for _, c := range []struct{ original, now, want string }{
		{exact, exact, exact},
		{`{"t":"x","s":` + exact + `,"gone":1}`, `{"new":2,"s":` + exact + `,"t":"y"}`, `{"t":"y","s":` + exact + `,"new":2}`},
		{`["x", ` + exact + `]`, `[` + exact + `]`, `[` + exact + `]`},
		{`[{"z":1,"a":"x"}]`, `[{"a":"y","z":1},{"z":1,"b":2}]`, `[{"z":1,"a":"y"},{"b":2,"z":1}]`},
		{`{"\u0061":[1]}`, `{"a":{}}`, `{"a":{}}`},
		{`{"a":1}`, `{}`, `{}`},
	} {
		assert.Equal(t, c.want, string(respell.Like([]byte(c.original), value.MustParse(c.original), value.MustParse(c.now))))
	}
	spaced := `{"b": 1, "a": ` + exact + ` }`
	both := value.MustParse(spaced)
	assert.Equal(t, `{"a":`+exact+`}`, string(respell.Like([]byte(spaced), both, both.With("b", value.Value{}))))
	assert.Equal(t, `{}`, string(respell.Like([]byte(`{"b": `), both, value.Object(nil))))
}
