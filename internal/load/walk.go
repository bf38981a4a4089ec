package load

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
)

// In a listing, gapMark and a reason follow each path that is not a file. No path holds the mark.
const (
	gapMark        = "//"
	brokenLink     = "it is a link that leads nowhere, or it cannot be reached"
	repeatedFolder = "it leads to a folder that is already loaded under another name"
	reservedName   = "names that start with two dots are left to Kubernetes"
)

// A Kubernetes volume holds a second copy of its files under these names.
var kubernetesCopy = regexp.MustCompile(`^\.\.(data|data_tmp|\d[\d_.]*)$`)

// walk lists the slash-separated paths below a folder. It follows links, because
// a rule that was skipped could be a deny, and visits each folder once. Links wait
// until the real folders are done, so that data keeps the place of the folder that holds it.
func walk(top string) (listing []string, err error) {
	visited := map[string]bool{}
	for pending := [][2]string{{top, ""}}; len(pending) > 0 && err == nil; pending = pending[1:] {
		root, prefix := pending[0][0], pending[0][1]
		if root, err = filepath.EvalSymlinks(root); err != nil {
			return nil, err
		}
		err = filepath.WalkDir(root, func(place string, found fs.DirEntry, err error) error {
			relative, _ := filepath.Rel(root, place)
			name, base := path.Join(prefix, filepath.ToSlash(relative)), filepath.Base(relative)
			switch {
			case err != nil:
				return fmt.Errorf("%s: %s", name, err.Error())
			case kubernetesCopy.MatchString(base):
			case strings.HasPrefix(base, ".."):
				listing = append(listing, name+gapMark+reservedName)
			case visited[place]:
				listing = append(listing, name+gapMark+repeatedFolder)
			case found.IsDir():
				visited[place] = true
				return nil
			default:
				switch target, err := os.Stat(place); {
				case err != nil:
					listing = append(listing, name+gapMark+brokenLink)
				case target.IsDir():
					pending = append(pending, [2]string{place, name})
				default:
					listing = append(listing, name)
				}
			}
			if found.IsDir() {
				return filepath.SkipDir
			}
			return nil
		})
	}
	return listing, err
}
