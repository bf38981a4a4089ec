package enforce

import (
	"cmp"
	"encoding/json"
	"errors"
	"reflect"
	"strings"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

var errChanged = fault.New(wire.ApprovalActionMismatch, "the value changed while it was being judged")

// freeze returns what the policy sees of a Go value. It uses encoding/json, which
// finds cycles, and drops that package's errors, which can quote the value.
func freeze(given any) (frozen value.Value, failure *wire.Error) {
	if already, isFrozen := given.(value.Value); isFrozen {
		return cmp.Or(already, value.Null()), nil
	}
	text, err := json.Marshal(given)
	if err == nil {
		frozen, err = value.Parse(text)
	}
	if unsupported, found := errors.AsType[*json.UnsupportedTypeError](err); found {
		return frozen, invalid("a value of type %s has no JSON form", unsupported.Type)
	} else if err != nil {
		return frozen, invalid("a %T cannot be written as JSON: it has a cycle, a NaN or a MarshalJSON that failed", given)
	}
	return frozen, nil
}

// typed is a Go value on its way through a point.
type typed[T any] struct{ value T }

func (t *typed[T]) freeze() (value.Value, *wire.Error) { return freeze(t.value) }

func (t *typed[T]) edit(answer Answer) *wire.Error {
	paths := make([][]value.Value, len(answer.Edits))
	for i, change := range answer.Edits {
		paths[i] = change.Path
	}
	if !editInPlace(reflect.ValueOf(&t.value).Elem(), answer.Value, paths) {
		return fault.New(wire.TransformInvalid, "the transformed value does not fit a %s", reflect.TypeFor[T]())
	}
	return nil
}

// approvedAs blocks if the type would add to, drop from or change what was approved.
func approvedAs[T any](resumed Answer) (approved T, err error) {
	if decodeInto(reflect.ValueOf(&approved).Elem(), resumed.Value) {
		if frozen, _ := freeze(approved); frozen.Exists() && holds(frozen, resumed.Value) && holds(resumed.Value, frozen) {
			return approved, nil
		}
	}
	denial := fault.Denial(fault.New(wire.ApprovalActionMismatch, "the approved value does not fit a %s", reflect.TypeFor[T]()))
	return *new(T), &BlockedError{Point: resumed.Point, Result: denial}
}

var marshaler = reflect.TypeFor[json.Marshaler]()

// editInPlace makes place show want at the paths. It copies whatever it would change
// that the caller's value shares, and leaves the rest as it is, with its types.
func editInPlace(place reflect.Value, want value.Value, paths [][]value.Value) bool {
	kind, isCustom := place.Kind(), reflect.PointerTo(place.Type()).Implements(marshaler)
	switch {
	// A container that is replaced whole need not keep its type, which could drop members.
	case kind == reflect.Interface && !place.IsNil() && (!endsHere(paths) || isScalar(want)):
		inner := reflect.New(place.Elem().Type()).Elem()
		inner.Set(place.Elem())
		if !editInPlace(inner, want, paths) {
			return decodeInto(place, want)
		}
		place.Set(inner)
		return true
	// A type that writes its own JSON may keep the original in a field that has none.
	case endsHere(paths) || isCustom:
		return decodeInto(place, want)
	case kind == reflect.Pointer:
		return detach(place) && editInPlace(place.Elem(), want, paths)
	case kind == reflect.Map && place.Type().Key().Kind() == reflect.String:
		return editMap(place, want, paths)
	case kind == reflect.Slice:
		place.Set(reflect.AppendSlice(reflect.MakeSlice(place.Type(), 0, place.Len()), place))
	case kind != reflect.Struct && kind != reflect.Array:
		return decodeInto(place, want)
	}
	wantAt := childrenOf(want)
	for step, rests := range byFirstStep(paths) {
		child, found := childAt(place, step)
		if !found {
			return decodeInto(place, want)
		}
		if !editInPlace(child, wantAt[step], rests) {
			return false
		}
	}
	return true
}

func isScalar(v value.Value) bool {
	return v.IsSet() && v.Kind() != value.KindObject && v.Kind() != value.KindArray
}

func editMap(place reflect.Value, want value.Value, paths [][]value.Value) bool {
	edited, wantAt := reflect.MakeMapWithSize(place.Type(), place.Len()), childrenOf(want)
	for key, member := range place.Seq2() {
		edited.SetMapIndex(key, member)
	}
	for step, rests := range byFirstStep(paths) {
		key, member := reflect.ValueOf(step.Str()).Convert(place.Type().Key()), reflect.New(place.Type().Elem()).Elem()
		if old := edited.MapIndex(key); old.IsValid() {
			member.Set(old)
		}
		if !wantAt[step].Exists() {
			member = reflect.Value{}
		} else if !editInPlace(member, wantAt[step], rests) {
			return false
		}
		edited.SetMapIndex(key, member)
	}
	place.Set(edited)
	return true
}

// childAt finds an element, or the field that encoding/json writes under a name.
func childAt(container reflect.Value, step value.Value) (reflect.Value, bool) {
	if index, isIndex := step.AsInt(); container.Kind() != reflect.Struct {
		if !isIndex || int(index) >= container.Len() {
			return reflect.Value{}, false
		}
		return container.Index(int(index)), true
	}
	for _, field := range reflect.VisibleFields(container.Type()) {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if !field.IsExported() || cmp.Or(name, field.Name) != step.Str() || strings.Contains(options, "string") {
			continue
		}
		for _, index := range field.Index {
			if container.Kind() == reflect.Pointer {
				if !detach(container) {
					return reflect.Value{}, false
				}
				container = container.Elem()
			}
			container = container.Field(index)
		}
		return container, container.CanSet()
	}
	return reflect.Value{}, false
}

// detach points a pointer at a copy of its value.
func detach(pointer reflect.Value) bool {
	if pointer.IsNil() || !pointer.CanSet() {
		return false
	}
	copied := reflect.New(pointer.Type().Elem())
	copied.Elem().Set(pointer.Elem())
	pointer.Set(copied)
	return true
}

func decodeInto(place reflect.Value, text value.Value) bool {
	fresh := reflect.New(place.Type())
	if json.Unmarshal([]byte(text.JSON()), fresh.Interface()) != nil {
		return false
	}
	place.Set(fresh.Elem())
	return true
}
