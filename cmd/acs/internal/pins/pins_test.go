package pins_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/cmd/acs/internal/pins"
	"github.com/libacs/libacs/wire/value"
)

func read(t *testing.T, text string) (pins.Set, error) {
	path := filepath.Join(t.TempDir(), "pins.json")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return (&pins.File{Path: path}).Read()
}

// Users keep these files, so this text must open in every later release.
func TestFormat1(t *testing.T) {
	const tool = `{"name":"pay","description":"Pays.","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":false}}`
	set, err := read(t, `{"version":1,"tools":{"pay":`+tool+`}}`)
	require.NoError(t, err)
	listed := value.MustParse(tool)
	assert.True(t, set.Approves(listed.With("_meta", value.MustParse(`{"a":1}`))))
	for _, member := range []string{"name", "title", "description", "inputSchema", "outputSchema", "annotations"} {
		assert.False(t, set.Approves(listed.With(member, value.String("other"))), member)
	}
}

func TestACorruptFileApprovesNothing(t *testing.T) {
	for _, text := range []string{"", "{", "[]", `{"version":1}`, `{"tools":{}}`, `{"version":2,"tools":{}}`, `{"version":1,"tools":{"a":{"name":"b"}}}`} {
		set, err := read(t, text)
		require.ErrorContains(t, err, "is corrupt", text)
		assert.False(t, set.Approves(value.MustParse(`{"name":"b"}`)))
	}
}
