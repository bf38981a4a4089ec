package load

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/fetch"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

const (
	// maxSourceBytes bounds all that one load reads, archives counted inflated.
	maxSourceBytes = 64 << 20
	// Each read costs at least this, which bounds the number of files and fetches.
	minReadCost = 256
)

var errTooManyBytes = fault.New(wire.ResourceLimitExceeded, "the manifest and its sources are over %d MiB in all", maxSourceBytes>>20)

// world is the disk and the network. It asks each question once and keeps the
// answer, so a second load from those answers sees what the first one saw.
type world struct {
	network   fetch.Network
	limits    wire.Limits
	answers   map[string][]byte
	replaying bool
	spent     int
}

func newWorld(options Options) (*world, error) {
	w := &world{network: options.Network, limits: options.Limits, answers: map[string][]byte{}, replaying: options.Captured != ""}
	if !w.replaying {
		return w, nil
	}
	captured, err := value.Parse([]byte(options.Captured))
	if err != nil || captured.Decode(&w.answers) != nil {
		return nil, errors.New("captured is not the text of a capture operation")
	}
	return w, nil
}

func (w *world) spend(bytes int) error {
	if w.spent += max(bytes, minReadCost); w.spent > maxSourceBytes {
		return errTooManyBytes
	}
	return nil
}

func (w *world) ask(question string, find func() ([]byte, error)) ([]byte, error) {
	if answer, known := w.answers[question]; known {
		return answer, nil
	}
	if w.replaying {
		return nil, errors.New("it is not among the captured sources")
	}
	if w.spent > maxSourceBytes {
		return nil, errTooManyBytes
	}
	answer, err := find()
	if withPath, ok := errors.AsType[*fs.PathError](err); ok {
		err = withPath.Err
	}
	if err == nil {
		w.answers[question], err = answer, w.spend(len(answer))
	}
	return answer, err
}

// realPath returns a path that is absolute and has no links.
func (w *world) realPath(path string) (string, error) {
	answer, err := w.ask("path "+path, func() ([]byte, error) {
		resolved, err := filepath.Abs(path)
		if err == nil {
			resolved, err = filepath.EvalSymlinks(resolved)
		}
		return []byte(resolved), err
	})
	return string(answer), err
}

func (w *world) isDirectory(path string) (bool, error) {
	answer, err := w.ask("directory "+path, func() ([]byte, error) {
		info, err := os.Stat(path)
		return fmt.Append(nil, err == nil && info.IsDir()), err
	})
	return string(answer) == "true", err
}

func (w *world) read(path string, maxBytes int) ([]byte, error) {
	return w.ask("file "+path, func() ([]byte, error) {
		// Opening a pipe or a device could wait for ever.
		switch info, err := os.Stat(path); {
		case err != nil:
			return nil, err
		case info.IsDir():
			return nil, errors.New("it is a folder, not a file")
		case !info.Mode().IsRegular():
			return nil, errors.New("it is not a regular file")
		case info.Size() > int64(maxBytes):
			return nil, fault.New(wire.ResourceLimitExceeded, "it is over the limit of %d bytes", maxBytes)
		}
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }()
		return io.ReadAll(io.LimitReader(file, maxSourceBytes+1))
	})
}

// list returns what walk finds below a directory.
func (w *world) list(directory string) ([]string, error) {
	answer, err := w.ask("list "+directory, func() ([]byte, error) {
		paths, err := walk(directory)
		return []byte(strings.Join(paths, "\x00")), err
	})
	return strings.FieldsFunc(string(answer), func(r rune) bool { return r == 0 }), err
}

func (w *world) fetch(ctx context.Context, address string) ([]byte, error) {
	return w.ask("url "+address, func() ([]byte, error) { return w.network.Get(ctx, address, w.limits) })
}
