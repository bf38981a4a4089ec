package host

import (
	"errors"
	"slices"

	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

func planFlow(arguments value.Value) (any, error) {
	points, pointsErr := readStrings(arguments, "points")
	bound, boundErr := readStrings(arguments, "bound")
	if err := errors.Join(pointsErr, boundErr); err != nil {
		return nil, err
	}
	if len(points) == 0 || slices.ContainsFunc(points, func(name string) bool { return !wire.Point(name).Valid() }) {
		return nil, invalid("points must list the flow's intervention points")
	}
	if !arguments.Get("bound").IsSet() {
		return nil, invalid("bound must list the points that the manifest binds")
	}
	isBound := func(point string) bool { return slices.Contains(bound, point) }
	switch option := arguments.Get("unbound_points"); {
	case option.Str() == "skip":
		return value.Object(members{"skip": stringList(slices.DeleteFunc(points, isBound))}), nil
	case option.IsSet() && option.Str() != "block":
		return nil, invalid(`unbound_points must be "block" or "skip"`)
	}
	plan := members{"skip": value.Array()}
	// An unbound first point denies by itself, when it is evaluated.
	if later := slices.DeleteFunc(points[1:], isBound); len(later) > 0 {
		plan["blocked"] = value.Object(members{
			"intervention_point": value.String(later[0]),
			"result": denial(wire.PointUnknown, `the action was not run, because the manifest does not bind %[1]s, `+
				`which would deny afterwards; add intervention_points.%[1]s, or set the host option unbound_points to "skip"`, later[0]),
		})
	}
	return value.Object(plan), nil
}

func carryLabels(arguments value.Value) (any, error) {
	ifc := arguments.Get("snapshot_ifc")
	if ifc.IsSet() && ifc.Kind() != value.KindObject {
		return nil, invalid("the snapshot's ifc must be an object, and is of type %s", ifc.Kind())
	}
	carried, carriedErr := readStrings(arguments, "labels")
	added, addedErr := readStrings(arguments, "result_labels")
	own, ownErr := readStrings(ifc, "source_labels")
	if err := errors.Join(carriedErr, addedErr, ownErr); err != nil {
		return nil, err
	}
	return value.Object(members{
		"labels": union(carried, added),
		"ifc":    ifc.With("source_labels", union(carried, added, own)),
	}), nil
}

func union(lists ...[]string) value.Value {
	all := slices.Concat(lists...)
	slices.Sort(all)
	return stringList(slices.Compact(all))
}
