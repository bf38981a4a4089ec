// Package judged rebuilds a policy input from the request that the host still
// holds, so that a result need not send the snapshot back.
package judged

import (
	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/jsonpath"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// AppendFrame appends, as a JSON string, the parts of an input that are not in
// the request. It is a string so that no binding parses or respells it.
func AppendFrame(dst []byte, input *wire.PolicyInput) []byte {
	dst = append(dst, '"')
	for i, part := range [...]value.Value{input.TargetPath, input.TargetKind, input.Annotations, input.Tool} {
		dst = append(dst, "[,,,"[i])
		// Canonical text has no control characters, so only these two need an escape.
		for _, character := range []byte(part.JSON()) {
			if character == '"' || character == '\\' {
				dst = append(dst, '\\')
			}
			dst = append(dst, character)
		}
	}
	return append(dst, `]"`...)
}

// Input returns the policy input given as {frame, request} or {policy_input}.
func Input(judged value.Value) (value.Value, error) {
	if input := judged.Get("policy_input"); input.IsSet() {
		return input, nil
	}
	mismatch := fault.New(wire.RequestInvalid, "expected policy_input, or a result's frame with the request that was judged")
	frame, err := value.Parse([]byte(judged.Get("frame").Str()))
	if err != nil {
		return value.Value{}, mismatch
	}
	request := judged.Get("request")
	input := wire.PolicyInput{
		Point:      wire.Point(request.Get("intervention_point").Str()),
		Snapshot:   request.Get("snapshot"),
		TargetPath: frame.Index(0), TargetKind: frame.Index(1), Annotations: frame.Index(2), Tool: frame.Index(3),
	}
	path, err := jsonpath.Parse(input.TargetPath.Str(), false)
	if err != nil || !input.Point.Valid() || !input.Snapshot.Exists() {
		return value.Value{}, mismatch
	}
	var missing *wire.Error
	if input.Target, missing = path.Read(input.Snapshot); missing != nil {
		return value.Value{}, mismatch
	}
	return input.Value(), nil
}
