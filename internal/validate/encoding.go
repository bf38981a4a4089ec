package validate

import (
	"bytes"
	"regexp"

	"github.com/libacs/libacs/wire/value"
)

// escapes matches a surrogate pair, a lone surrogate, or an escaped backslash, which starts neither.
var escapes = regexp.MustCompile(`\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}|\\u[dD][89a-fA-F][[:xdigit:]]{2}|\\\\`)

// Request is Texts for arguments that are still JSON text. A strict parser refuses
// all of them for one string that is not Unicode, so Request finds that string and
// reports it as a problem of the manifest or the module.
func Request(text []byte, parse func([]byte) (value.Value, error)) (any, error) {
	arguments, err := parse(text)
	if err == nil {
		return Texts(arguments)
	}
	// Only a broken string differs between two repairs.
	first, firstErr := parse(repaired(text, "\ufffd"))
	second, secondErr := parse(repaired(text, "\ufffc"))
	if firstErr != nil || secondErr != nil {
		return nil, err
	}
	return texts(first, second)
}

func repaired(text []byte, filler string) []byte {
	return escapes.ReplaceAllFunc(bytes.ToValidUTF8(text, []byte(filler)), func(escape []byte) []byte {
		if len(escape) == len(`\ud800`) {
			return []byte(filler)
		}
		return escape
	})
}
