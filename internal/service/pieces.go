package service

// These operations each show one piece of a flow, for hosts that order the steps
// themselves. Each sets the machine up at that piece, so no rule is written twice.

import (
	"cmp"
	"errors"
	"slices"

	"github.com/libacs/libacs/enforce"
	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/jsonpath"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// drive returns the machine's answer to the last of a new flow's events.
func drive(flow enforce.Flow, snapshot value.Value, description wire.Description, events ...enforce.Event) (answer enforce.Answer, err error) {
	state, err := enforce.Start(flow, enforce.Setting{Snapshot: snapshot})
	for _, event := range events {
		state, answer = state.Step(description, event)
	}
	return answer, err
}

func writeResult(result *wire.Result) value.Value {
	return value.MustParse(string(append(appendResultMembers(nil, result, result.PolicyInput != nil, false), '}')))
}

func writeDenial(failure *wire.Error) value.Value { return writeResult(new(fault.Denial(failure))) }

func refusal(arguments value.Value) (any, error) {
	failure, err := readFailure(arguments)
	if err != nil {
		return nil, err
	}
	return writeDenial(failure), nil
}

func planFlow(arguments value.Value) (any, error) {
	points, pointsErr := readStrings("points", arguments.Get("points"))
	bound, boundErr := readStrings("bound", arguments.Get("bound"))
	isBound := func(point string) bool { return slices.Contains(bound, point) }
	switch option, err := arguments.Get("unbound_points"), errors.Join(pointsErr, boundErr); {
	case err != nil:
		return nil, err
	case len(points) == 0 || slices.ContainsFunc(points, func(name string) bool { return !wire.Point(name).Valid() }):
		return nil, invalid("points must list the flow's intervention points")
	case !arguments.Get("bound").IsSet():
		return nil, invalid("bound must list the points that the manifest binds")
	case option.Str() == "skip":
		return value.Object(members{"skip": value.Strings(slices.DeleteFunc(points, isBound))}), nil
	case option.IsSet() && option.Str() != "block":
		return nil, invalid(`unbound_points must be "block" or "skip"`)
	}
	plan := members{"skip": value.Array()}
	// An unbound first point denies by itself, when it is evaluated.
	if later := slices.DeleteFunc(points[1:], isBound); len(later) > 0 {
		plan["blocked"] = value.Object(members{"intervention_point": value.String(later[0]), "result": writeDenial(fault.Unbound(wire.Point(later[0])))})
	}
	return value.Object(plan), nil
}

func carryLabels(arguments value.Value) (any, error) {
	carried, carriedErr := readStrings("labels", arguments.Get("labels"))
	added, addedErr := readStrings("result_labels", arguments.Get("result_labels"))
	var tracker enforce.LabelTracker
	tracker.Add(slices.Concat(carried, added)...)
	answer, err := drive(enforce.Flow{Kind: enforce.Kind(wire.Input)}, value.Object(members{"ifc": arguments.Get("snapshot_ifc")}),
		wire.Description{}, enforce.Event{Type: enforce.EventValue, Labels: tracker.Labels()})
	if err := errors.Join(carriedErr, addedErr, err); err != nil {
		return nil, err
	}
	if answer.Action != enforce.Evaluate {
		return nil, &wire.Error{Reason: wire.RequestInvalid, Diagnostics: answer.Result.Diagnostics}
	}
	return value.Object(members{"labels": value.Strings(tracker.Labels()), "ifc": answer.Request.Snapshot.Get("ifc")}), nil
}

func writeBack(arguments value.Value) (_ any, err error) {
	given := membersOf(arguments)
	point, transformed := wire.Point(given["intervention_point"].Str()), given["transformed_policy_target"]
	if !point.Valid() || !transformed.Exists() {
		return nil, invalid("write_back needs an intervention_point and a transformed_policy_target")
	}
	event := enforce.Event{Type: enforce.EventResult, Result: &wire.Result{Verdict: wire.Verdict{Decision: wire.Transform}, TransformedTarget: transformed}}
	if given["judged"].IsSet() {
		if event.PolicyInput, err = judgedInput(given["judged"]); err != nil {
			return nil, err
		}
		if !isInputOf(point, event.PolicyInput) {
			return nil, invalid("the judged input is not a policy input of %s", point)
		}
	}
	answer, err := drive(enforce.Flow{Kind: enforce.Kind(point)}, event.PolicyInput.Get("snapshot"), wire.Description{}, event)
	if answer.Action == enforce.Block {
		return value.Object(members{"result": writeResult(answer.Result)}), err
	}
	return value.Object(members{"edits": writeEdits(answer.Edits)}), err
}

func isInputOf(point wire.Point, input value.Value) bool {
	path, err := jsonpath.Parse(input.Get("policy_target").Get("path").Str(), false)
	target, _ := path.Read(input.Get("snapshot"))
	return err == nil && target.Exists() && path.Root == jsonpath.Snapshot && input.Get("intervention_point").Str() == string(point)
}

// escalated returns the event of an escalation, from the arguments of approval_check.
func escalated(arguments value.Value) enforce.Event {
	result := &wire.Result{Verdict: readHostVerdict(arguments.Get("verdict")), EnforcedIdentity: arguments.Get("action_identity").Str()}
	result.Verdict.Decision = wire.Escalate
	// An input that cannot be rebuilt is absent, and so matches no identity.
	input, _ := judgedInput(arguments.Get("judged"))
	return enforce.Event{Type: enforce.EventResult, Result: result, PolicyInput: input}
}

// writeApproval leaves out a result that is the escalation itself.
func writeApproval(answer enforce.Answer, escalation *wire.Result) value.Value {
	written := members{"action": value.String(string(answer.Action))}
	if answer.Result != nil && answer.Result != escalation {
		written["result"] = writeResult(answer.Result)
	}
	if answer.Resolver != "" {
		written["resolver"] = value.String(answer.Resolver)
	}
	if answer.Timeout > 0 {
		written["timeout_ms"] = value.Int(answer.Timeout.Milliseconds())
	}
	if answer.Record != nil {
		written["record"] = writeRecord(answer.Record)
	}
	return value.Object(written)
}

func beginApproval(arguments value.Value) (any, error) {
	hasResolver, flagErr := readFlag("has_resolver", arguments.Get("has_resolver"))
	registered, listErr := readStrings("registered", arguments.Get("registered"))
	event := escalated(nothing)
	answer, err := drive(enforce.Flow{Kind: enforce.Kind(wire.Input), HasResolver: hasResolver, Resolvers: registered}, nothing,
		wire.Description{Approval: arguments.Get("approval")}, event)
	return writeApproval(answer, event.Result), errors.Join(flagErr, listErr, err)
}

func checkApproval(arguments value.Value) (any, error) {
	changed, changedErr := readFlag("changed", arguments.Get("changed"))
	allowOnTimeout, allowErr := readFlag("allow_on_timeout", arguments.Get("allow_on_timeout"))
	event := escalated(arguments)
	answer, err := drive(enforce.Flow{Kind: enforce.Kind(wire.Input), HasResolver: true, AllowOnApprovalTimeout: allowOnTimeout}, nothing,
		wire.Description{Approval: arguments.Get("approval"), PolicyDigest: arguments.Get("policy_digest").Str()},
		event, enforce.Event{Type: enforce.EventResolution, Resolution: readResolution(arguments.Get("resolution")), Changed: changed})
	return writeApproval(answer, event.Result), errors.Join(changedErr, allowErr, err)
}

func resumeApproval(arguments value.Value) (any, error) {
	// Later versions belong to a session, which this operation does not have.
	const version = 1
	record := readRecord(arguments.Get("record"))
	if record.Version != version || !record.Point.Valid() {
		return nil, invalid("record is not a suspension record of version %d", version)
	}
	answer, err := drive(enforce.Flow{}, nothing, wire.Description{PolicyDigest: arguments.Get("policy_digest").Str()},
		enforce.Event{Type: enforce.EventResume, Record: record, Resolution: readResolution(arguments.Get("resolution")), Alone: true})
	written := writeApproval(answer, nil).With("intervention_point", value.String(string(answer.Point)))
	if answer.Action == enforce.Proceed {
		written = written.With("snapshot", answer.Snapshot).With("subject", cmp.Or(answer.Value, value.Null()))
	}
	return written, err
}
