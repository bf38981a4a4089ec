package enforce

import (
	"cmp"
	"encoding/json"
	"reflect"
	"strconv"
	"strings"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// typed is a Go value on its way through a point.
type typed[T any] struct{ value T }

func (t *typed[T]) freeze() (value.Value, *wire.Error) { return freeze(t.value) }

// edit checks the whole value, since a type that is read anew can lose what was not edited.
func (t *typed[T]) edit(want, mask value.Value) (value.Value, *wire.Error) {
	if editInPlace(reflect.ValueOf(&t.value).Elem(), want, mask) {
		if edited, _ := t.freeze(); edited.Exists() && holds(edited, want) {
			return edited, nil
		}
	}
	return value.Value{}, fault.New(wire.TransformInvalid, "the transformed value does not fit a %s; a json.RawMessage can hold any", reflect.TypeFor[T]())
}

func approvedAs[T any](resumed Answer) (approved T, err error) {
	if decodeExactly(reflect.ValueOf(&approved).Elem(), resumed.Value) {
		return approved, nil
	}
	denial := fault.Denial(fault.New(wire.ApprovalActionMismatch,
		"a %s cannot be read from the approved JSON without changing it; resume it as a json.RawMessage", reflect.TypeFor[T]()))
	return approved, &BlockedError{Point: resumed.Point, Result: denial}
}

// editInPlace makes place show want where the mask says. It copies whatever it would
// change that the caller's value shares, and leaves the rest as it is, with its types.
func editInPlace(place reflect.Value, want, mask value.Value) bool {
	kind, pointer := place.Kind(), place.Addr().Interface()
	_, keepsJSON := pointer.(keepsItsJSON)
	_, readsItself := pointer.(json.Unmarshaler)
	isCustom := readsItself || hasOwnJSON(pointer)
	switch {
	// A container that is replaced whole need not keep its type, which could drop members.
	case kind == reflect.Interface && !place.IsNil() && (!isWhole(mask) || isScalar(want)):
		inner := reflect.New(place.Elem().Type()).Elem()
		inner.Set(place.Elem())
		if !editInPlace(inner, want, mask) {
			return decodeInto(place, want)
		}
		place.Set(inner)
		return true
	case isWhole(mask) || keepsJSON:
		return decodeInto(place, want)
	// Such a type may keep the original in a field that has no JSON, so a new one is best.
	case isCustom && decodeExactly(place, want):
		return true
	case kind == reflect.Pointer:
		return detach(place) && editInPlace(place.Elem(), want, mask)
	case kind == reflect.Map && place.Type().Key().Kind() == reflect.String:
		return editMap(place, want, mask)
	case kind == reflect.Slice:
		place.Set(reflect.AppendSlice(reflect.MakeSlice(place.Type(), 0, place.Len()), place))
	case kind != reflect.Struct && kind != reflect.Array:
		return decodeInto(place, want)
	}
	wantAt := childrenOf(want)
	for step, below := range mask.Members() {
		child, found := childAt(place, step)
		if !found {
			if variant, isUnion := onlyFieldInUse(place); isCustom && isUnion {
				return editInPlace(variant, want, mask)
			}
			return decodeInto(place, want)
		}
		if !editInPlace(child, wantAt[step], below) {
			return false
		}
	}
	return true
}

// onlyFieldInUse finds the variant of a union, which is how Go spells a choice of JSON shapes.
func onlyFieldInUse(union reflect.Value) (variant reflect.Value, found bool) {
	if union.Kind() != reflect.Struct {
		return variant, false
	}
	for field, content := range union.Fields() {
		if field.IsExported() && !content.IsZero() {
			if found {
				return variant, false
			}
			variant, found = content, true
		}
	}
	return variant, found
}

func isScalar(v value.Value) bool {
	return v.IsSet() && v.Kind() != value.KindObject && v.Kind() != value.KindArray
}

func editMap(place reflect.Value, want, mask value.Value) bool {
	edited, wantAt := reflect.MakeMapWithSize(place.Type(), place.Len()), childrenOf(want)
	for key, member := range place.Seq2() {
		edited.SetMapIndex(key, member)
	}
	for step, below := range mask.Members() {
		key, member := reflect.ValueOf(step).Convert(place.Type().Key()), reflect.New(place.Type().Elem()).Elem()
		if old := edited.MapIndex(key); old.IsValid() {
			member.Set(old)
		}
		if !wantAt[step].Exists() {
			member = reflect.Value{}
		} else if !editInPlace(member, wantAt[step], below) {
			return false
		}
		edited.SetMapIndex(key, member)
	}
	place.Set(edited)
	return true
}

// childAt finds an element, or the field that encoding/json writes under a name.
func childAt(container reflect.Value, step string) (reflect.Value, bool) {
	if index, err := strconv.Atoi(step); container.Kind() != reflect.Struct {
		if err != nil || index < 0 || index >= container.Len() {
			return reflect.Value{}, false
		}
		return container.Index(index), true
	}
	for _, field := range reflect.VisibleFields(container.Type()) {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if !field.IsExported() || cmp.Or(name, field.Name) != step || strings.Contains(options, "string") {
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
