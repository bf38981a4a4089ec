package load

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
)

// unpack returns the policy and data files of a tar.gz bundle. Nothing is written to disk.
func (l *loader) unpack(name string, archive []byte) ([]File, error) {
	inflater, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return nil, errors.New("a bundle must be a folder or a tar.gz archive")
	}
	room := int64(maxSourceBytes - l.spent)
	inflated := &io.LimitedReader{R: inflater, N: room + 1}
	files, err := readTar(name, inflated, room)
	if err == nil {
		// The checksum follows the end of the tar data.
		_, err = io.Copy(io.Discard, inflated)
	}
	if overspent := l.spend(int(room + 1 - inflated.N)); overspent != nil {
		return nil, overspent
	}
	return sortedByPath(files), err
}

func readTar(name string, inflated io.Reader, room int64) (files []File, err error) {
	entries, seen := tar.NewReader(inflated), map[string]bool{}
	for {
		entry, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return files, nil
		}
		if err != nil {
			return nil, err
		}
		place := strings.TrimPrefix(path.Clean("/"+entry.Name), "/")
		// OPA takes the rules that it compiled out of the Rego beside them, and one could be a deny.
		if place == "policy.wasm" {
			return nil, errors.New("its rules are compiled to WebAssembly; build the bundle without -t wasm")
		}
		if entry.Typeflag == tar.TypeDir || !inBundle(place) || isResourceFork(place) {
			continue
		}
		if entry.Typeflag != tar.TypeReg || seen[place] {
			return nil, fmt.Errorf("the archive's %q is a link or appears twice", place)
		}
		// A sparse entry is larger than the bytes that it takes.
		if room -= entry.Size; room < 0 {
			return nil, errTooManyBytes
		}
		content, err := io.ReadAll(entries)
		if err != nil {
			return nil, err
		}
		file, err := textFile(name+"/"+place, place, content)
		if err != nil {
			return nil, err
		}
		files, seen[place] = append(files, file...), true
	}
}
