package load

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
)

// archiveTree inflates a tar.gz archive. Nothing is written to disk.
func (l *loader) archiveTree(name string, archive []byte) (tree, error) {
	inflater, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return tree{}, errors.New("a bundle must be a folder or a tar.gz archive")
	}
	room := int64(maxSourceBytes - l.spent)
	inflated := &io.LimitedReader{R: inflater, N: room + 1}
	entries, err := readTar(name, inflated, room)
	if err == nil {
		// The checksum follows the end of the tar data.
		_, err = io.Copy(io.Discard, inflated)
	}
	if overspent := l.spend(int(room + 1 - inflated.N)); overspent != nil {
		return tree{}, overspent
	}
	return newTree("", entries), err
}

// readTar leaves the fault of one entry to its read, because it matters only if
// the entry is needed.
func readTar(name string, inflated io.Reader, room int64) ([]entry, error) {
	reader, entries := tar.NewReader(inflated), map[string]entry{}
	for {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return slices.Collect(maps.Values(entries)), nil
		}
		if err != nil {
			return nil, err
		}
		if header.Typeflag == tar.TypeDir || header.Typeflag == tar.TypeXGlobalHeader {
			continue
		}
		place := belowRoot(header.Name)
		found := entry{name: name + "/" + place, path: place}
		var content []byte
		var unreadable error
		switch _, seen := entries[place]; {
		case seen:
			unreadable = fmt.Errorf("the archive's %q appears twice", place)
		case header.Typeflag != tar.TypeReg:
			found.gap, unreadable = "links in an archive are not followed", fmt.Errorf("the archive's %q is a link", place)
		case header.Size > room:
			// A sparse entry is larger than the bytes that it takes.
			unreadable = errTooManyBytes
		default:
			room -= header.Size
			if content, err = io.ReadAll(reader); err != nil {
				return nil, err
			}
		}
		found.read = func() ([]byte, error) { return content, unreadable }
		entries[place] = found
	}
}

// belowRoot gives "/a", "./a" and "../a" one spelling.
func belowRoot(name string) string { return strings.TrimPrefix(path.Clean("/"+name), "/") }
