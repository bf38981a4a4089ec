package proxying

import (
	"github.com/go-json-experiment/json/jsontext"

	"github.com/libacs/libacs/wire/value"
)

// Mend replaces each broken character in JSON text, such as half of an emoji where a tool cut a text.
func Mend(text []byte) []byte {
	mended, err := jsontext.AppendFormat(nil, text, jsontext.AllowInvalidUTF8(true), jsontext.PreserveRawStrings(false))
	if err != nil {
		return text
	}
	return mended
}

// ParseMended parses JSON text that may have broken characters. It also returns the text that it took.
func ParseMended(text []byte) ([]byte, value.Value, error) {
	parsed, err := value.Parse(text)
	if err != nil {
		text = Mend(text)
		parsed, err = value.Parse(text)
	}
	return text, parsed, err
}
