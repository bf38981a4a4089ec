// Package host turns a result into what a host does next: proceed, change its
// value, block or suspend. docs/host-operations.md gives the formats.
package host

import (
	"slices"
	"strings"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// Operations are the flow and approval operations, by name.
var Operations = map[string]func(value.Value) (any, error){
	"refusal":         refusal,
	"plan_flow":       planFlow,
	"write_back":      writeBack,
	"carry_labels":    carryLabels,
	"approval_begin":  beginApproval,
	"approval_check":  checkApproval,
	"approval_resume": resumeApproval,
}

type members = map[string]value.Value

var reservedReasons = []string{
	wire.ManifestInvalid, wire.RequestInvalid, wire.PointUnknown, wire.PathMissing, wire.PathTypeMismatch,
	wire.ToolUnknown, wire.AnnotationFailed, wire.AnnotationTimeout, wire.PolicyInvocationFailed,
	wire.PolicyOutputInvalid, wire.TransformTargetForbidden, wire.TransformInvalid, wire.ResourceLimitExceeded,
	wire.ApprovalActionMismatch, wire.ApprovalResolverMissing, wire.ApprovalResolverFailed,
	wire.StreamingUnsupported, wire.AdapterUnsupported,
}

func refusal(arguments value.Value) (any, error) {
	reason := wire.ReservedPrefix + strings.TrimPrefix(arguments.Get("reason").Str(), wire.ReservedPrefix)
	if !slices.Contains(reservedReasons, reason) {
		return nil, invalid("reason must be one of the reserved reasons")
	}
	return denial(reason, "%s", arguments.Get("detail").Str()), nil
}

// denial returns the JSON of a result that denies with one diagnostic.
func denial(reason, format string, args ...any) value.Value {
	return encode(fault.Denial(fault.New(reason, format, args...)))
}

func encode(result wire.Result) value.Value {
	return value.MustParse(string(append(result.AppendMembers([]byte{'{'}), '}')))
}

func invalid(format string, args ...any) error {
	return fault.New(wire.RequestInvalid, format, args...)
}

// readStrings reads an optional list of strings.
func readStrings(from value.Value, name string) ([]string, error) {
	list := from.Get(name)
	valid := !list.IsSet() || list.Kind() == value.KindArray
	var texts []string
	for _, element := range list.Elements() {
		text, isString := element.AsString()
		texts, valid = append(texts, text), valid && isString
	}
	if !valid {
		return nil, invalid("%s must be a list of strings", name)
	}
	return texts, nil
}

// readFlag reads an optional boolean. Another type is an error, so that it is
// never taken for false.
func readFlag(from value.Value, name string) (bool, error) {
	flag := from.Get(name)
	if flag.IsSet() && flag.Kind() != value.KindBool {
		return false, invalid("%s must be a boolean", name)
	}
	return flag.IsTrue(), nil
}

func stringList(texts []string) value.Value {
	elements := make([]value.Value, len(texts))
	for i, text := range texts {
		elements[i] = value.String(text)
	}
	return value.Array(elements...)
}
