package host

import (
	"maps"

	"github.com/libacs/libacs/internal/jsonpath"
	"github.com/libacs/libacs/internal/judged"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// subjects says where in a snapshot each point has the value that the host acts on.
var subjects = map[wire.Point]jsonpath.Path{
	wire.AgentStartup:  mustParse("$.agent"),
	wire.Input:         mustParse("$.input"),
	wire.PreModelCall:  mustParse("$.model_request"),
	wire.PostModelCall: mustParse("$.model_response"),
	wire.PreToolCall:   mustParse("$.tool_call.args"),
	wire.PostToolCall:  mustParse("$.tool_result"),
	wire.Output:        mustParse("$.output"),
	wire.AgentShutdown: mustParse("$.summary"),
}

func mustParse(text string) jsonpath.Path {
	path, err := jsonpath.Parse(text, false)
	if err != nil {
		panic(err)
	}
	return path
}

func pointOf(object value.Value) wire.Point {
	return wire.Point(object.Get("intervention_point").Str())
}

func writeBack(arguments value.Value) (any, error) {
	point, transformed := pointOf(arguments), arguments.Get("transformed_policy_target")
	if !point.Valid() || !transformed.Exists() {
		return nil, invalid("write_back needs an intervention_point and a transformed_policy_target")
	}
	if !arguments.Get("judged").IsSet() {
		return value.Object(members{"edits": value.Array(edit(nil, transformed))}), nil
	}
	input, err := judged.Input(arguments.Get("judged"))
	if err != nil {
		return nil, err
	}
	target, err := jsonpath.Parse(input.Get("policy_target").Get("path").Str(), false)
	before := input.Get("snapshot")
	after, found := target.Replace(before, transformed)
	if err != nil || !found || target.Root != jsonpath.Snapshot || pointOf(input) != point {
		return nil, invalid("the judged input is not a policy input of %s", point)
	}
	if after == before {
		return value.Object(members{"edits": value.Array()}), nil
	}
	subject := subjects[point]
	// A subject that cannot be read is absent, and so fails the comparison.
	was, _ := subject.Read(before)
	now, _ := subject.Read(after)
	if expected, _ := subject.Replace(before, now); !now.Exists() || expected != after {
		return value.Object(members{"result": denial(wire.TransformInvalid,
			"the transform of %s changes the snapshot outside %s, the only value that a host can change at %s",
			target.Text, subject.Text, point)}), nil
	}
	return value.Object(members{"edits": value.Array(appendEdits(nil, nil, was, now)...)}), nil
}

// appendEdits appends the smallest replacements that turn was into now. An array
// whose length changed is replaced whole, since its elements cannot be paired.
func appendEdits(edits, path []value.Value, was, now value.Value) []value.Value {
	switch {
	case was == now:
		return edits
	case was.Kind() == value.KindObject && now.Kind() == value.KindObject:
		remaining := maps.Collect(now.Members())
		for name, member := range was.Members() {
			edits = appendEdits(edits, append(path, value.String(name)), member, remaining[name])
			delete(remaining, name)
		}
		for name, member := range now.Members() {
			if remaining[name].Exists() {
				edits = append(edits, edit(append(path, value.String(name)), member))
			}
		}
		return edits
	case was.Kind() == value.KindArray && now.Kind() == value.KindArray:
		if old, changed := elements(was), elements(now); len(old) == len(changed) {
			for i := range old {
				edits = appendEdits(edits, append(path, value.Int(int64(i))), old[i], changed[i])
			}
			return edits
		}
	}
	return append(edits, edit(path, now))
}

func edit(path []value.Value, replacement value.Value) value.Value {
	return value.Object(members{"path": value.Array(path...), "value": replacement})
}

func elements(array value.Value) (all []value.Value) {
	for _, element := range array.Elements() {
		all = append(all, element)
	}
	return all
}
