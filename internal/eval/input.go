package eval

import (
	"fmt"
	"maps"
	"slices"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/suggest"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

var noAnnotations = value.Object(nil)

// buildInput checks the request and forms the policy input, without annotations.
func (e *Evaluation) buildInput() *wire.Error {
	input, limits := &e.input, &e.plan.Limits
	e.step = stepRequest
	if e.mode != "" && e.mode != wire.Enforce && e.mode != wire.EvaluateOnly {
		return fault.New(wire.RequestInvalid, "mode must be %q or %q", wire.Enforce, wire.EvaluateOnly)
	}
	if kind := input.Snapshot.Kind(); kind != value.KindObject {
		return fault.New(wire.RequestInvalid, "snapshot must be an object, and is %s", kind)
	}

	e.step = stepPoint
	if e.point = e.plan.Points[input.Point]; e.point == nil {
		return e.unknownPoint()
	}

	e.step = stepSnapshot
	depth := input.Snapshot.Depth()
	if failure := checkSnapshot("the snapshot", input.Snapshot.Size(), depth, limits); failure != nil {
		return failure
	}

	e.step = stepTarget
	var failure *wire.Error
	if input.Target, failure = e.point.Target.Read(input.Snapshot); failure != nil {
		return located(failure, e.point.Target.Position)
	}

	e.step = stepTool
	if e.point.ToolNameFrom != nil {
		if input.Tool, failure = e.projectTool(); failure != nil {
			return located(failure, e.point.ToolNameFrom.Position)
		}
	}

	e.step = stepInput
	input.TargetKind, input.TargetPath, input.Annotations = e.point.TargetKind, e.point.TargetPath, noAnnotations
	if len(e.point.Target.Steps) == 0 {
		// The target sits one level deeper than the snapshot, which only counts when it is all of it.
		depth++
	}
	if failure := checkInputDepth(1+max(depth, input.Tool.Depth()), limits); failure != nil {
		return failure
	}
	e.built = true
	return nil
}

func (e *Evaluation) unknownPoint() *wire.Error {
	if !e.input.Point.Valid() {
		return fault.New(wire.PointUnknown, "intervention_point must be one of %v", wire.Points())
	}
	return fault.New(wire.PointUnknown, "the manifest binds no policy to %s; it binds %v",
		e.input.Point, slices.Sorted(maps.Keys(e.plan.Points)))
}

func (e *Evaluation) projectTool() (value.Value, *wire.Error) {
	path, catalog := e.point.ToolNameFrom, e.plan.Manifest.Tools
	found, failure := path.Read(e.input.Snapshot)
	if failure != nil {
		return value.Value{}, failure
	}
	name, isString := found.AsString()
	if !isString {
		return value.Value{}, fault.New(wire.PathTypeMismatch, "%s is of type %s, and a tool's name is a string", path.Text, found.Kind())
	}
	if tool, known := catalog[name]; known {
		return tool, nil
	}
	hint := ""
	if len(name) <= maxSuggestedName {
		if nearest, ok := suggest.Nearest(name, slices.Sorted(maps.Keys(catalog))); ok {
			hint = fmt.Sprintf("; the nearest is %q", nearest)
		}
	}
	return value.Value{}, fault.New(wire.ToolUnknown, "the name at %s is not under the manifest's tools%s", path.Text, hint)
}

// A longer name is not compared with the catalog, which would cost their product.
const maxSuggestedName = 128

func checkSnapshot(subject string, size, depth int, limits *wire.Limits) *wire.Error {
	if size > limits.MaxSnapshotBytes {
		return fault.New(wire.ResourceLimitExceeded, "%s has %d bytes, over max_snapshot_bytes (%d)", subject, size, limits.MaxSnapshotBytes)
	}
	if depth > limits.MaxPolicyInputDepth {
		return fault.New(wire.ResourceLimitExceeded, "%s is nested %d deep, over max_policy_input_depth (%d)", subject, depth, limits.MaxPolicyInputDepth)
	}
	return nil
}

func checkInputDepth(depth int, limits *wire.Limits) *wire.Error {
	return checkSnapshot("the policy input", 0, depth, limits)
}
