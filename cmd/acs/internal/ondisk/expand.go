package ondisk

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/libacs/libacs/internal/shell"
)

const maxMatches = 1000

// Expand returns what a shell would put for an absolute path with wildcards. It returns nothing
// if nothing matches, or too much.
func Expand(pattern string) []string {
	found := []string{""}
	for name := range strings.SplitSeq(strings.TrimPrefix(pattern, "/"), "/") {
		var next []string
		for _, folder := range found {
			if !shell.HasWildcard(name) {
				next = append(next, folder+"/"+name)
				continue
			}
			// A shell also passes over a folder that it cannot read.
			entries, _ := os.ReadDir(folder + "/")
			for _, entry := range entries {
				fits, _ := filepath.Match(strings.ReplaceAll(name, "[!", "[^"), entry.Name())
				if entry.Name() == name || fits && (entry.Name()[0] != '.' || name[0] == '.') {
					next = append(next, folder+"/"+entry.Name())
				}
			}
			if len(next) > maxMatches {
				return nil
			}
		}
		found = next
	}
	return found
}
