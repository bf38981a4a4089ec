package coerce

import (
	"math"
	"slices"
	"strings"

	"github.com/libacs/libacs/wire/value"
)

func typesOf(schema value.Value) []string {
	declared := schema.Get("type")
	if name, isOne := declared.AsString(); isOne {
		return []string{name}
	}
	if names, _ := declared.AsStrings(); len(names) > 0 {
		return names
	}
	return nil
}

// convert returns the value in one of the types, or an absent one.
func convert(given value.Value, types []string) value.Value {
	fits := func(reading value.Value) bool {
		return slices.ContainsFunc(types, func(name string) bool { return hasType(reading, name) })
	}
	if fits(given) {
		return given
	}
	readings := readingsOf(given)
	if at := slices.IndexFunc(readings, fits); at >= 0 {
		return readings[at]
	}
	return value.Value{}
}

var truths = map[string]bool{
	"true": true, "t": true, "yes": true, "y": true, "on": true, "1": true, "1.0": true,
	"false": false, "f": false, "no": false, "n": false, "off": false, "0": false, "0.0": false,
}

// readingsOf lists what a lenient validator could take a value for.
func readingsOf(given value.Value) (readings []value.Value) {
	text := given.Str()
	switch given.Kind() {
	case value.KindString:
		if parsed, err := value.Parse([]byte(text)); err == nil && parsed.IsSet() {
			readings = append(readings, parsed)
		}
	case value.KindBool:
		text = given.JSON()
		readings = append(readings, value.String(text), map[bool]value.Value{true: value.Int(1), false: value.Int(0)}[given.IsTrue()])
	case value.KindNumber:
		text = given.JSON()
		readings = append(readings, value.String(text))
	default:
		return readings
	}
	if truth, isTruth := truths[strings.ToLower(text)]; isTruth {
		readings = append(readings, value.Bool(truth))
	}
	return readings
}

var kinds = map[string]value.Kind{
	"null": value.KindNull, "boolean": value.KindBool, "number": value.KindNumber,
	"string": value.KindString, "array": value.KindArray, "object": value.KindObject,
}

func hasType(given value.Value, name string) bool {
	if name == "integer" {
		number, isNumber := given.AsFloat()
		return isNumber && number == math.Trunc(number)
	}
	kind, isKnown := kinds[name]
	return !isKnown || kind == given.Kind()
}
