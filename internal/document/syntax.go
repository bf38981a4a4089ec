package document

import (
	"errors"
	"io"
	"regexp"
	"sort"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"gopkg.in/yaml.v3"

	"github.com/libacs/libacs/wire"
)

var (
	jsonStart  = regexp.MustCompile(`^\s*\{\s*"`)
	yamlPrefix = regexp.MustCompile(`^(?:yaml: )?(?:line \d+: )?`)
	tabIndent  = regexp.MustCompile(`(?m)^ *\t`)
)

func meantAsJSON(text string) bool { return jsonStart.MatchString(text) }

// checkJSON fails, with the place, unless text is one JSON value with unique keys.
func (b *builder) checkJSON(text string) error {
	decoder := jsontext.NewDecoder(strings.NewReader(text), jsontext.AllowInvalidUTF8(true))
	_, err := decoder.ReadValue()
	if rest := strings.TrimLeft(text[decoder.InputOffset():], " \t\n"); err == nil && rest != "" {
		return invalid(b.positionAt(text, len(text)-len(rest)), "not valid JSON: more text follows the value")
	} else if err == nil {
		return nil
	}
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case !ok:
		return invalid(wire.Position{File: b.file}, "not valid JSON: the file is empty")
	case errors.Is(err, jsontext.ErrDuplicateName):
		return invalid(b.positionAt(text, int(syntax.ByteOffset)), "the key %q is repeated", syntax.JSONPointer.LastToken())
	}
	return invalid(b.positionAt(text, int(syntax.ByteOffset)), "not valid JSON: %v", syntax.Err)
}

func (b *builder) positionAt(text string, offset int) wire.Position {
	before := text[:min(offset, len(text))]
	line := before[strings.LastIndexByte(before, '\n')+1:]
	return wire.Position{File: b.file, Line: 1 + strings.Count(before, "\n"), Column: 1 + len([]rune(line))}
}

func (b *builder) yamlDocuments(text string) ([]*yaml.Node, error) {
	documents, err := decodeYAML(text)
	if err == nil {
		return documents, nil
	}
	if meantAsJSON(text) && !isJSON(text) {
		return nil, b.checkJSON(text)
	}
	hint := ""
	switch {
	case tabIndent.MatchString(text):
		hint = " (YAML indents with spaces, and this file has tabs)"
	case strings.Contains(text, "\u00a0"):
		hint = " (this file has a no-break space, U+00A0, which YAML does not take for a space)"
	case strings.HasPrefix(text, "```"):
		hint = " (remove the Markdown fence)"
	case strings.Contains(err.Error(), "did not find expected key"):
		hint = " (check the indentation)"
	}
	at := wire.Position{File: b.file, Line: failingLine(text, err)}
	return nil, invalid(at, "not valid YAML or JSON: %s%s", yamlPrefix.ReplaceAllString(err.Error(), ""), hint)
}

// decodeYAML stops at the third document, since no caller accepts that many.
func decodeYAML(text string) (documents []*yaml.Node, err error) {
	for decoder := yaml.NewDecoder(strings.NewReader(text)); len(documents) < 3; {
		document := new(yaml.Node)
		if err := decoder.Decode(document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		documents = append(documents, document)
	}
	return documents, nil
}

// failingLine finds the first line by whose end the text has this error. The
// library's own number is often that of the enclosing mapping, less one.
func failingLine(text string, failure error) int {
	var ends []int
	end := 0
	for line := range strings.Lines(text) {
		end += len(line)
		ends = append(ends, end)
	}
	return 1 + sort.Search(len(ends)-1, func(i int) bool {
		_, err := decodeYAML(text[:ends[i]])
		return err != nil && err.Error() == failure.Error()
	})
}
