// Package ondisk finds the file that a path leads to, for a runtime that reads no disk, and replaces files.
package ondisk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

const maxLinks, maxPathBytes = 40, 4096

// These quote no path.
var (
	ErrNoPath     = errors.New("it is not a path")
	errUnresolved = errors.New("a path cannot be resolved: a folder on it cannot be read, or its links loop")
)

// Resolve makes a path absolute, and follows ~, .. and links. It differs from filepath.EvalSymlinks in
// that a file, or a link's target, need not exist yet.
func Resolve(path string) (string, error) {
	if strings.ContainsRune(path, 0) || len(path) > maxPathBytes {
		return "", ErrNoPath
	}
	start, err := os.Getwd()
	if path == "~" || strings.HasPrefix(filepath.ToSlash(path), "~/") {
		start, err = os.UserHomeDir()
		path = "." + path[1:]
	}
	if err != nil {
		return "", errUnresolved
	}
	if !filepath.IsAbs(path) {
		path = start + string(filepath.Separator) + path
	}
	resolved, rest := splitRoot(path)
	for links := 0; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		next := filepath.Join(resolved, name)
		info, err := os.Lstat(next)
		if errors.Is(err, fs.ErrNotExist) {
			if spelling := spellingIn(resolved, name); spelling != name {
				next = filepath.Join(resolved, spelling)
				info, err = os.Lstat(next)
			}
		}
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || err == nil && info.Mode()&(fs.ModeSymlink|fs.ModeIrregular) == 0 {
			resolved = next
			continue
		}
		target, err := os.Readlink(next)
		if links++; err != nil || links > maxLinks {
			return "", errUnresolved
		}
		if filepath.IsAbs(target) {
			resolved, target = splitRoot(target)
		}
		rest = filepath.ToSlash(target) + "/" + rest
	}
	return resolved, nil
}

// spellingIn returns a folder's own spelling of a name, such as one with "é" as two code points.
// Some servers and file systems open that in place of a name that is missing.
func spellingIn(folder, name string) string {
	// Only these three ASCII characters have another spelling.
	if !strings.ContainsFunc(name, func(char rune) bool { return char > unicode.MaxASCII || strings.ContainsRune("K;`", char) }) {
		return name
	}
	// What cannot be listed, a server cannot search either.
	entries, _ := os.ReadDir(folder)
	composed := norm.NFC.String(name)
	for _, entry := range entries {
		if norm.NFC.String(entry.Name()) == composed {
			return entry.Name()
		}
	}
	return name
}

func splitRoot(absolute string) (root, rest string) {
	volume := filepath.VolumeName(absolute)
	return volume + string(filepath.Separator), filepath.ToSlash(absolute[len(volume):])
}
