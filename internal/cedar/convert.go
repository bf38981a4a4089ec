package cedar

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/cedar-policy/cedar-go/types"
	"github.com/cedar-policy/cedar-go/x/exp/schema/resolved"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// maxMixedSet bounds the arrays whose elements can share a hash in cedar-go,
// which builds such a set in quadratic time and cannot be interrupted.
const maxMixedSet = 10_000

// converter builds Cedar values directly. Cedar's JSON form would let a snapshot
// forge an entity with an __entity key.
type converter struct {
	ctx   context.Context
	place []string // the steps to the value in hand
	// hostKeys is set if the context's own keys are the snapshot's, which the host chose.
	hostKeys bool
	// isStrict refuses a null in a set, and the keys that are escapes in Cedar's JSON form.
	isStrict bool
	// isClosed refuses what a schema does not declare.
	isClosed bool
}

func (c *converter) context(members map[string]value.Value, shape resolved.RecordType) (types.Record, error) {
	return c.record(func(yield func(string, value.Value) bool) {
		for _, name := range slices.Sorted(maps.Keys(members)) {
			if !yield(name, members[name]) {
				return
			}
		}
	}, shape)
}

func (c *converter) failure(reason, format string, args ...any) error {
	return fault.New(reason, "%s %s", strings.Join(append([]string{"context"}, c.place...), "."), fmt.Sprintf(format, args...))
}

// convert gives v the declared type, or its natural one if declared is nil.
func (c *converter) convert(v value.Value, declared resolved.IsType) (types.Value, error) {
	if declared == nil {
		declared = naturalType(v)
	}
	kind, want := v.Kind(), ""
	switch declared := declared.(type) {
	case resolved.StringType:
		if want = "String"; kind == value.KindString {
			return types.String(v.Str()), nil
		}
	case resolved.BoolType:
		if want = "Bool"; kind == value.KindBool {
			return types.Boolean(v.IsTrue()), nil
		}
	case resolved.SetType:
		if want = "Set"; kind == value.KindArray {
			return c.set(v, declared.Element)
		}
	case resolved.RecordType:
		if want = "Record"; kind == value.KindObject {
			return c.record(v.Members(), declared)
		}
	case resolved.LongType:
		want = "Long, a whole number of 64 bits"
		if n, ok := wholeNumber(v); ok && (!c.isClosed || isInteger(v)) {
			return types.Long(n), nil
		}
	case resolved.ExtensionType:
		want = string(declared)
		if converted, err := extension(v, declared); err == nil {
			return converted, nil
		}
	case resolved.EntityType:
		want = string(declared) + ", written {type, id}"
		if id, ok := v.Get("id").AsString(); ok && v.Get("type").Str() == string(declared) {
			return uid(types.EntityType(declared), id), nil
		}
	}
	return nil, c.failure(wire.PolicyInvocationFailed, "holds a value of type %s that does not fit Cedar's %s", kind, want)
}

func naturalType(v value.Value) resolved.IsType {
	switch v.Kind() {
	case value.KindObject:
		return resolved.RecordType(nil)
	case value.KindArray:
		return resolved.SetType{}
	case value.KindBool:
		return resolved.BoolType{}
	case value.KindString:
		return resolved.StringType{}
	}
	if isInteger(v) {
		return resolved.LongType{}
	}
	return resolved.ExtensionType("decimal")
}

func (c *converter) record(members iter.Seq2[string, value.Value], shape resolved.RecordType) (types.Record, error) {
	attributes := types.RecordMap{}
	for name, member := range members {
		if c.isStrict && (name == "__entity" || name == "__extn" || name == "__expr") {
			return types.Record{}, c.failure(wire.PolicyInvocationFailed, "has the key %s, which Cedar reserves", name)
		} else if !member.IsSet() {
			continue
		}
		attribute, declared := shape[types.String(name)]
		if c.isClosed && !declared {
			return types.Record{}, c.failure(wire.PolicyInvocationFailed, "has a member that the schema does not declare; it must declare annotations too")
		}
		step := name
		if !declared && (len(c.place) > 0 || !c.hostKeys && name != "annotations") {
			step = "*" // A nested key can be content.
		}
		c.place = append(c.place, step)
		converted, err := c.convert(member, attribute.Type)
		if err != nil {
			return types.Record{}, err
		}
		attributes[types.String(name)], c.place = converted, c.place[:len(c.place)-1]
	}
	var missing []string
	for name, attribute := range shape {
		if !attribute.Optional && attributes[name] == nil {
			missing = append(missing, string(name))
		}
	}
	if slices.Sort(missing); len(missing) > 0 {
		return types.Record{}, c.failure(wire.PolicyInvocationFailed, "lacks %s, which the schema requires", strings.Join(missing, ", "))
	}
	return types.NewRecord(attributes), nil
}

func (c *converter) set(array value.Value, declared resolved.IsType) (types.Value, error) {
	var elements []types.Value
	isUniform := true
	for _, element := range array.Elements() {
		if !element.IsSet() && c.isStrict {
			return nil, c.failure(wire.PolicyInvocationFailed, "is a list with a null, which a set cannot hold")
		} else if !element.IsSet() {
			continue
		}
		converted, err := c.convert(element, declared)
		if err != nil {
			return nil, err
		}
		elements = append(elements, converted)
		pair := []types.Value{elements[0], converted}
		isUniform = isUniform && (all[types.String](pair) || all[types.Long](pair) || all[types.Decimal](pair))
		if len(elements) > maxMixedSet && !isUniform {
			count := 0
			for range array.Elements() {
				count++
			}
			return nil, c.failure(wire.ResourceLimitExceeded,
				"has %d elements; over %d, Cedar takes only strings, only longs or only decimals", count, maxMixedSet)
		}
	}
	if c.ctx.Err() != nil {
		return nil, interrupted(c.ctx)
	}
	return types.NewSet(elements...), nil
}

func all[T types.Value](elements []types.Value) bool {
	return !slices.ContainsFunc(elements, func(element types.Value) bool {
		_, is := element.(T)
		return !is
	})
}

func isInteger(v value.Value) bool {
	return v.Kind() == value.KindNumber && !strings.ContainsAny(v.JSON(), ".e")
}

func wholeNumber(v value.Value) (int64, bool) {
	if isInteger(v) {
		return v.AsInt()
	}
	f, ok := v.AsFloat()
	return int64(f), ok && f == math.Trunc(f) && math.Abs(f) < 1<<63
}

// extension reads a decimal from a number, and any extension type from a string.
func extension(v value.Value, name resolved.ExtensionType) (types.Value, error) {
	switch name {
	case "ipaddr":
		return types.ParseIPAddr(v.Str())
	case "datetime":
		return types.ParseDatetime(v.Str())
	case "duration":
		return types.ParseDuration(v.Str())
	}
	if isInteger(v) {
		return types.ParseDecimal(v.JSON() + ".0")
	}
	if f, ok := v.AsFloat(); ok {
		return types.ParseDecimal(strconv.FormatFloat(f, 'f', 4, 64))
	}
	return types.ParseDecimal(v.Str())
}
