package replay

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

type line struct {
	number int
	text   []byte
	// problem is set if the line is not a request.
	problem string
}

// readLines gives each line that is not blank. It passes over the rest of a line
// that is too long without keeping it, which bufio.Scanner cannot.
func readLines(input io.Reader, maxBytes int, give func(line) error) error {
	reader := bufio.NewReaderSize(transform.NewReader(input, unicode.BOMOverride(transform.Nop)), 64<<10)
	next := line{number: 1}
	for {
		piece, err := reader.ReadSlice('\n')
		if len(next.text)+len(piece) > maxBytes {
			next.text, next.problem = nil, fmt.Sprintf("the line is over %d bytes; raise max_snapshot_bytes to read it", maxBytes)
		} else if next.problem == "" {
			next.text = append(next.text, piece...)
		}
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if next.problem != "" || len(bytes.TrimSpace(next.text)) > 0 {
			next.text = bytes.TrimRight(next.text, "\r\n")
			if err := give(next); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		next = line{number: next.number + 1}
	}
}
