package enforce

import (
	"cmp"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/jsonpath"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// writeBack turns a transform of the policy's target into edits of the host's value.
func (m *machine) writeBack(event *Event) Answer {
	was := m.subject()
	now, failure := m.transformedSubject(event, was)
	if failure == nil && now != was {
		now, failure = m.withoutStaleCopies(was, now)
	}
	if failure = cmp.Or(failure, m.checkUnstreamed(now)); failure != nil {
		return m.fail(failure)
	}
	if now != was {
		m.place(now)
	}
	switch {
	case m.stream.Assembled && m.stream.Release == nil:
		return m.releaseAnew(was)
	case now == was || m.stream.Release != nil || m.stream.Unfinished:
		return m.proceed()
	}
	answer := m.answer(Edit)
	m.awaits = EventEdited
	m.edited, _ = maskOf(was, now, 0)
	answer.Edits, answer.Value = appendChanges(nil, nil, m.edited, now), now
	return answer
}

// transformedSubject needs only the target's path from the result. A host's own
// runtime may give less, and its target is then taken to be the subject.
func (m *machine) transformedSubject(event *Event, was value.Value) (value.Value, *wire.Error) {
	transformed := m.result.TransformedTarget
	pathText, before := event.PolicyInput.Get("policy_target").Get("path"), event.PolicyInput.Get("snapshot")
	if input := m.result.PolicyInput; input != nil && !event.PolicyInput.IsSet() {
		pathText, before = input.TargetPath, input.Snapshot
	}
	switch {
	case !transformed.Exists():
		return was, fault.New(wire.TransformInvalid, "the verdict is a transform, but the result has no transformed target")
	case !pathText.IsSet():
		return transformed, nil
	case !before.IsSet():
		before = m.snapshot
	}
	target, err := jsonpath.Parse(pathText.Str(), false)
	after, found := target.Replace(before, transformed)
	switch {
	case err != nil || !found || target.Root != jsonpath.Snapshot:
		return was, fault.New(wire.TransformInvalid, "the result's policy_target.path names no place in the snapshot")
	case after == before:
		return was, nil
	}
	subject := subjects[m.point()]
	// A subject that cannot be read is absent, and so fails the comparison.
	now, _ := subject.Read(after)
	if expected, _ := subject.Replace(before, now); !now.Exists() || expected != after {
		return was, fault.New(wire.TransformInvalid,
			"the transform of %s changes the snapshot outside %s, the only value that a host can change at %s", target.Text, subject.Text, m.point())
	}
	return now, nil
}

// confirmEdits checks the host's value, since a setter can ignore an edit and a
// constructor can bring a removed member back. Later points see it as the host has it.
func (m *machine) confirmEdits(edited value.Value) Answer {
	if !edited.Exists() || !showsEdits(edited, m.subject(), m.edited) {
		return m.fail(fault.New(wire.TransformInvalid, "the value does not show the transform after it was applied; its type may ignore or undo a change"))
	}
	if failure := m.checkUnstreamed(edited); failure != nil {
		return m.fail(failure)
	}
	m.place(edited)
	return m.proceed()
}
