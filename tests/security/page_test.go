package security_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func namesIn(t *testing.T, pattern string, globs ...string) (names []string) {
	for _, glob := range globs {
		files, err := filepath.Glob(glob)
		require.NoError(t, err)
		require.NotEmpty(t, files, glob)
		for _, file := range files {
			text, err := os.ReadFile(file)
			require.NoError(t, err)
			for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(text, -1) {
				names = append(names, string(match[1]))
			}
		}
	}
	return names
}

func TestThePageAndTheTestsNameEachOther(t *testing.T) {
	const tests, fuzzTargets = `(?m)^func (Test\w+)\(`, `(?m)^func (Fuzz\w+)\(`
	const page = "../../docs/reference/security.md"
	cited, ours := namesIn(t, "`(Test\\w+)`", page), []string{"*_test.go", "../limits/*_test.go"}
	all := append([]string{
		"../../enforce/*_test.go", "../../wire/*/*_test.go", "../../internal/*/*_test.go", "../../internal/*/*/*_test.go", "../../cmd/acs/internal/*/*_test.go",
	}, ours...)
	assert.Empty(t, missing(cited, namesIn(t, tests, all...)), "the page cites tests that do not exist")
	assert.Empty(t, missing(namesIn(t, tests, ours...), append(cited, t.Name())), "the page leaves tests out")
	cited, targets := namesIn(t, "`(Fuzz\\w+)`", page), namesIn(t, fuzzTargets, all...)
	assert.Empty(t, append(missing(cited, targets), missing(targets, cited)...), "the page lists other fuzz targets than there are")
}

func missing(names, from []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(from, name) })
}
