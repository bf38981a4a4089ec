package value

import (
	"bytes"

	jsoniter "github.com/json-iterator/go"
)

// json-iterator is not strict, so it only reads text that Parse has checked,
// and what it writes goes through Parse.
var structs = jsoniter.Config{CaseSensitive: true, UseNumber: true}.Froze()

// From converts a Go value by the rules of encoding/json, under which invalid
// UTF-8 becomes U+FFFD.
func From(goValue any) (Value, error) {
	text, err := structs.Marshal(goValue)
	if err != nil {
		return Value{}, err
	}
	return Parse(bytes.ToValidUTF8(text, []byte("\uFFFD")))
}

// Decode fills a Go value by the rules of encoding/json, with exact-case names
// and json.Number for numbers of no declared type. Its error can quote v.
func (v Value) Decode(into any) error {
	return structs.UnmarshalFromString(v.JSON(), into)
}

// MarshalJSON returns the canonical text.
func (v Value) MarshalJSON() ([]byte, error) { return []byte(v.JSON()), nil }

// UnmarshalJSON is Parse.
func (v *Value) UnmarshalJSON(data []byte) (err error) {
	*v, err = Parse(data)
	return err
}
