package suggest_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/libacs/libacs/internal/suggest"
)

func TestSuggestions(t *testing.T) {
	known := []string{"query", "bundle", "data", "data_paths", "id"}
	for _, tc := range []struct{ name, nearest, typo string }{
		{"querry", "query", "query"},
		{"bundel", "bundle", "bundle"},
		{"data_path", "data_paths", "data_paths"},
		{"Query", "query", "query"},
		{"datapath", "data_paths", ""},
		{"query", "query", ""},
		{"owner", "", ""},
		{"xy", "", ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			nearest, _ := suggest.Nearest(tc.name, known)
			typo, _ := suggest.Typo(tc.name, known)
			assert.Equal(t, tc.nearest, nearest)
			assert.Equal(t, tc.typo, typo)
		})
	}
}
