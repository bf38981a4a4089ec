package eval

import (
	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/jsonpath"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// transform returns the target with the replacement made. Its diagnostics do not
// quote the path, which a policy can build from the snapshot.
func (e *Evaluation) transform(replacement *wire.Replacement) (value.Value, *wire.Error) {
	path, err := jsonpath.Parse(replacement.Path, e.plan.Manifest.Version04)
	switch {
	case err != nil:
		return value.Value{}, fault.New(wire.TransformInvalid, "transform.path does not parse: %v", err)
	case path.Root != jsonpath.PolicyTarget:
		return value.Value{}, fault.New(wire.TransformTargetForbidden, "transform.path starts at %s, and must start at $policy_target", path.Root)
	case !replacement.Value.Exists():
		return value.Value{}, fault.New(wire.TransformInvalid, "transform has no value")
	}
	target, ok := path.Replace(e.input.Target, replacement.Value)
	if !ok && len(path.Steps) > 0 && path.Steps[0].Name == "value" && !e.input.Target.Get("value").Exists() {
		return value.Value{}, fault.New(wire.TransformInvalid,
			"transform.path names no existing place: $policy_target is already the target's value, so leave out .value")
	}
	if !ok {
		return value.Value{}, fault.New(wire.TransformInvalid,
			"transform.path names no existing place in the target (%s, of type %s)", e.point.Target.Text, e.input.Target.Kind())
	}
	size := e.input.Snapshot.Size() - e.input.Target.Size() + target.Size()
	depth := len(e.point.Target.Steps) + target.Depth()
	return target, checkSnapshot("the transformed snapshot", size, depth, &e.plan.Limits)
}
