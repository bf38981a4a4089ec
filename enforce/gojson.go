package enforce

import (
	"cmp"
	"encoding"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"unicode/utf8"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// asJSON is encoding/json's mapping, except where that would hide content from a policy.
var asJSON = jsonv2.JoinOptions(jsonv1.DefaultOptionsV1(), jsontext.EscapeForHTML(false),
	jsonv2.WithMarshalers(jsonv2.MarshalToFunc(writeFaithfully)),
	jsonv2.WithUnmarshalers(jsonv2.UnmarshalFromFunc(readFaithfully)))

// keepsItsJSON is a response of the providers' client libraries. Its fields have only
// what the library knows of, and many of its methods read the original text.
type keepsItsJSON interface{ RawJSON() string }

// freeze returns what the policy sees of a Go value. It drops the encoder's errors,
// which can quote the value.
func freeze(given any) (frozen value.Value, failure *wire.Error) {
	if already, isFrozen := given.(value.Value); isFrozen {
		return cmp.Or(already, value.Null()), nil
	}
	defer func() {
		if recover() != nil {
			failure = invalid("a method of a %T panicked while it was written as JSON", given)
		}
	}()
	text, err := jsonv2.Marshal(given, asJSON)
	if hidden, found := errors.AsType[hiddenContent](err); found {
		return frozen, invalid("%s", hidden)
	}
	if unsupported, found := errors.AsType[*jsonv1.UnsupportedTypeError](err); found {
		return frozen, invalid("a value of type %s has no JSON form", unsupported.Type)
	}
	if err == nil {
		frozen, err = value.Parse(text)
	}
	if err != nil {
		return frozen, invalid("a %T cannot be written as JSON: it has a cycle, a NaN, a repeated key or a MarshalJSON that failed", given)
	}
	return frozen, nil
}

// hiddenContent names a type, and never quotes a value.
type hiddenContent string

func (h hiddenContent) Error() string { return string(h) }

// writeFaithfully gets a pointer to each value. ErrUnsupported leaves that to the usual mapping.
func writeFaithfully(encoder *jsontext.Encoder, pointer any) error {
	if response, keeps := pointer.(keepsItsJSON); keeps && isAsItWasRead(response) {
		return encoder.WriteValue(jsontext.Value(response.RawJSON()))
	}
	switch given := reflect.ValueOf(pointer).Elem(); {
	case hasOwnJSON(pointer):
	case given.Type() == reflect.TypeFor[json.Number]():
		return encoder.WriteValue(jsontext.Value(cmp.Or(given.String(), "0")))
	case isBytes(given) && !given.IsNil():
		if !utf8.Valid(given.Bytes()) {
			return hiddenContent("a " + given.Type().String() + " is not UTF-8 text; give it as a string of base64")
		}
		return encoder.WriteToken(jsontext.String(string(given.Bytes())))
	case given.Kind() == reflect.Struct && !hasVisibleField(given.Type()) && !given.IsZero():
		return hiddenContent("a " + given.Type().String() + " has no exported field, so a policy could not see its content; give plain data, or use enforce.Stream for a model's stream")
	}
	return errors.ErrUnsupported
}

func isAsItWasRead(response keepsItsJSON) bool {
	again := reflect.New(reflect.TypeOf(response).Elem()).Interface()
	if json.Unmarshal([]byte(response.RawJSON()), again) != nil {
		return false
	}
	want, wantErr := json.Marshal(again)
	got, err := json.Marshal(response)
	return wantErr == nil && err == nil && slices.Equal(got, want)
}

func hasOwnJSON(pointer any) bool {
	switch pointer.(type) {
	case json.Marshaler, encoding.TextMarshaler:
		return true
	}
	return false
}

func isBytes(v reflect.Value) bool {
	return v.Kind() == reflect.Slice && v.Type().Elem() == reflect.TypeFor[byte]()
}

func hasVisibleField(structure reflect.Type) bool {
	// An embedded struct gives its fields, and any other embedded value is a member itself.
	return slices.ContainsFunc(reflect.VisibleFields(structure), func(field reflect.StructField) bool {
		inner := field.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		return field.IsExported() && (!field.Anonymous || inner.Kind() != reflect.Struct || field.Tag.Get("json") != "")
	})
}

// readFaithfully is the inverse of writeFaithfully. It also keeps an integer that a float64 would round.
func readFaithfully(decoder *jsontext.Decoder, pointer any) error {
	place := reflect.ValueOf(pointer).Elem()
	switch kind := decoder.PeekKind(); {
	case kind == '"' && isBytes(place) && !hasOwnJSON(pointer):
		token, err := decoder.ReadToken()
		place.SetBytes([]byte(token.String()))
		return err
	case kind == '0' && place.Type() == reflect.TypeFor[json.Number]():
		text, err := decoder.ReadValue()
		place.SetString(string(text))
		return err
	case kind == '0' && place.Type() == reflect.TypeFor[any]():
		text, err := decoder.ReadValue()
		exact, _ := value.Parse(text)
		rounded, _ := exact.AsFloat()
		if again, _ := value.From(rounded); holds(again, exact) {
			place.Set(reflect.ValueOf(rounded))
		} else {
			place.Set(reflect.ValueOf(json.Number(text)))
		}
		return err
	}
	return errors.ErrUnsupported
}

// decodeInto sets place to a new value that is read from text, so nothing of the old one stays.
func decodeInto(place reflect.Value, text value.Value) bool {
	fresh := reflect.New(place.Type())
	if jsonv2.Unmarshal([]byte(cmp.Or(text, value.Null()).JSON()), fresh.Interface(), asJSON) != nil {
		return false
	}
	place.Set(fresh.Elem())
	return true
}

// decodeExactly is decodeInto, unless the type would add to, drop from or change the text.
func decodeExactly(place reflect.Value, text value.Value) bool {
	fresh := reflect.New(place.Type())
	if !decodeInto(fresh.Elem(), text) {
		return false
	}
	if frozen, _ := freeze(fresh.Interface()); !frozen.Exists() || !holds(frozen, text) || !holds(text, frozen) {
		return false
	}
	place.Set(fresh.Elem())
	return true
}
