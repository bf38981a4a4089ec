package author

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/libacs/libacs/internal/eval"
	"github.com/libacs/libacs/internal/rego"
	"github.com/libacs/libacs/internal/suggest"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// trial is a request with the annotations that stand in for annotators.
type trial struct {
	wire.Request
	annotations map[string]value.Value
}

// givenAnnotation is an annotator with a fixed answer, which may be absent.
type givenAnnotation struct{ output value.Value }

func (givenAnnotation) EnvNames() []string { return nil }

func (g givenAnnotation) Annotate(context.Context, value.Value, func(string) string) (value.Value, error) {
	if !g.output.Exists() {
		return g.output, errors.New("the case has nothing for it under annotations")
	}
	return g.output, nil
}

// decide evaluates a trial, with observe wrapped around a Rego policy. An
// annotation that the trial lacks comes from the plan's annotator, if it has one.
func decide(ctx context.Context, shared *eval.Plan, t trial, observe func(*rego.Policy) rego.Observed) (*wire.Result, error) {
	plan := *shared
	if bound := plan.Points[t.Point]; bound != nil {
		point, names := *bound, bound.AnnotatorNames()
		if point.Engine == nil {
			return nil, fmt.Errorf("the policy %q is of type %s, which only a host's dispatcher can run", point.Policy.ID, point.Policy.Type)
		}
		for _, name := range slices.Sorted(maps.Keys(t.annotations)) {
			if !slices.Contains(names, name) {
				return nil, fmt.Errorf("%s has no annotation %q%s", t.Point, name, suggest.Hint(name, names))
			}
		}
		point.Annotators = make([]eval.Annotator, len(names))
		for i, name := range names {
			point.Annotators[i] = givenAnnotation{t.annotations[name]}
			if !t.annotations[name].Exists() && bound.Annotators != nil {
				point.Annotators[i] = bound.Annotators[i]
			}
		}
		if policy, isRego := point.Engine.(*rego.Policy); isRego && observe != nil {
			point.Engine = observe(policy)
		}
		plan.Points = map[wire.Point]*eval.Point{t.Point: &point}
	}
	evaluation := plan.Start(ctx, t.Request, false)
	if evaluation.Need() == eval.NeedIO {
		evaluation.RunIO(ctx, os.Getenv)
	}
	return evaluation.Result(), nil
}

// choosePoint checks a point's name. Without one it takes the manifest's only point.
func choosePoint(plan *eval.Plan, name string) (wire.Point, error) {
	var all, bound []string
	for _, point := range wire.Points() {
		if all = append(all, string(point)); plan.Points[point] != nil {
			bound = append(bound, string(point))
		}
	}
	switch {
	case name == "" && len(bound) == 1:
		return wire.Point(bound[0]), nil
	case name == "":
		return "", fmt.Errorf("it is needed because the manifest binds several points: %v", bound)
	case !slices.Contains(all, name):
		return "", fmt.Errorf("there is no point %q%s", name, suggest.Hint(name, all))
	}
	return wire.Point(name), nil
}

func chooseMode(name string) (wire.Mode, error) {
	if mode := wire.Mode(name); mode == "" || mode == wire.Enforce || mode == wire.EvaluateOnly {
		return mode, nil
	}
	return "", fmt.Errorf("it must be %s or %s", wire.Enforce, wire.EvaluateOnly)
}
