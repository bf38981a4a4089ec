package author

import (
	"io"
	"os"

	"github.com/libacs/libacs/internal/document"
)

// readDocument reads YAML or JSON of at most maxBytes as canonical JSON.
func readDocument(name string, from io.Reader, maxBytes int) (*document.Node, error) {
	// This much is enough for Parse to see that a longer text is over the limit.
	saved, err := io.ReadAll(io.LimitReader(from, int64(maxBytes+1)*document.TextAllowance))
	if err != nil {
		return nil, err
	}
	return document.Parse(name, string(saved), maxBytes)
}

func readDocumentFile(name string, maxBytes int) (*document.Node, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readDocument(name, file, maxBytes)
}
