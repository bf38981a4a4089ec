package enforce

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/libacs/libacs/internal/audit"
	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/sealed"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// Audit writes a line of JSON for each decision and each outcome. Goroutines may share
// it if they may share its writers. A nil *Audit writes nothing.
type Audit struct {
	// Log gets no content of a snapshot but a tool's name and its call's id.
	Log io.Writer
	// Record gets the same lines with snapshots and annotations, for acs replay.
	Record io.Writer
	// Required blocks an action whose line cannot be written.
	Required bool
	// Attributes go into each line.
	Attributes map[string]string
	// Report is told of a failed write, at most once a minute. By default it goes to standard error.
	Report func(error)

	reported atomic.Int64
	// whole is the audit that this one tells more to, and known is what it tells.
	whole *Audit
	known audit.Line
}

// For returns an audit whose lines have what a proxy knows and a snapshot does not. Each part may be
// empty. Other modules cannot call it.
func (a *Audit) For(_ sealed.Key, caller, sessionID, callID string) *Audit {
	if a == nil {
		return nil
	}
	part := &Audit{Log: a.Log, Record: a.Record, Required: a.Required, Attributes: a.Attributes, Report: a.Report, whole: a}
	if part.known = (audit.Line{Session: sessionID, CallID: callID}); sessionID != "" {
		part.known.Tenant = caller
	}
	if caller != "" {
		part.Attributes = map[string]string{"caller": caller}
		maps.Copy(part.Attributes, a.Attributes)
	}
	return part
}

// OpenAudit opens the files of an audit. A path may be empty, and the log's may be
// "stderr". Processes may share a file, and one that is rotated is opened again.
func OpenAudit(logPath, recordPath string) (*Audit, error) {
	a := &Audit{}
	if logPath == audit.StandardError {
		a.Log = os.Stderr
	} else if logPath != "" {
		file, err := audit.OpenFile(logPath, audit.Shared)
		if err != nil {
			return nil, fault.New(wire.ManifestInvalid, "audit_log: %v", err)
		}
		a.Log = file
	}
	if recordPath != "" {
		file, err := audit.OpenFile(recordPath, audit.Private)
		if log, isFile := a.Log.(*audit.File); err == nil && isFile && log.IsSame(file) {
			err = errors.Join(errors.New("it is also the audit log, which must hold no content"), file.Close())
		}
		if err != nil {
			return nil, fault.New(wire.ManifestInvalid, "record: %v", errors.Join(err, a.Close()))
		}
		a.Record = file
	}
	return a, nil
}

// Close closes the files that OpenAudit opened.
func (a *Audit) Close() (err error) {
	if a == nil {
		return nil
	}
	for _, writer := range []io.Writer{a.Log, a.Record} {
		if file, isOurs := writer.(*audit.File); isOurs {
			err = errors.Join(err, file.Close())
		}
	}
	return err
}

// trace is what an answer knows for an audit, beyond what a host needs.
type trace struct {
	// evaluated is the verdict that the step obeyed, on the snapshot judged, which lacks the history unread.
	evaluated      *wire.Result
	judged, unread value.Value
	// approvedIdentity is that of the escalation which the step settled.
	approvedIdentity, approver             string
	resumed, isNote, isFailure, unfinished bool
	// hostFailed is set if the diagnostics can be the host's own words.
	hostFailed bool
}

// Step is State.Step that also writes the step's lines.
func (a *Audit) Step(s State, runtime wire.Description, event Event) (State, Answer) {
	if a == nil {
		return s.Step(runtime, event)
	}
	s.allFacts = a.Record != nil
	hasActed := s.awaits == EventValue && s.passed > 0 && event.Type != EventEdited && event.Type != EventText && (event.Type != EventChunks || s.flow.Mode == wire.EvaluateOnly)
	next, answer := s.Step(runtime, event)
	isPending := answer.Action == UseStore || answer.Action == Evaluate
	if isPending && !hasActed && s.unaudited == nil {
		return next, answer
	}
	line := a.lineFor(answer.Point, next.flow.Mode, next.snapshot, runtime)
	if session := next.flow.Session; session != nil {
		line.Session, line.Tenant = session.ID, session.Tenant
		if len(session.Attributes) > 0 {
			line.Attributes = maps.Clone(session.Attributes)
			maps.Copy(line.Attributes, a.Attributes)
		}
	}
	line.Released = next.stream.hasReleased() && answer.Action == Block
	var lines []audit.Line
	if hasActed && event.Type == EventFailed {
		line.Released = s.stream.hasReleased()
		lines = append(lines, line.With(audit.Failed))
	} else if hasActed && s.flow.Kind.workBefore(answer.Point) == Act {
		lines = append(lines, line.With(audit.Ran))
	}
	// A step can end the flow before the stream's end has said that the model ran.
	if answer.Action == Block && !answer.trace.isFailure && next.stream.Began && !next.stream.Ended && (next.stream.Text == nil || answer.Point == wire.PostModelCall) {
		ran := line.With(audit.Ran)
		ran.Point = wire.PostModelCall
		lines = append(lines, ran)
	}
	if !isPending {
		lines = append(lines, linesOf(line, &answer)...)
	}
	switch failure := cmp.Or(a.write(lines, s.passed > 0 && s.awaits != EventValue), s.unaudited); {
	case failure == nil || next.flow.Mode == wire.EvaluateOnly || answer.Action == Block:
	case answer.Action == UseStore:
		next.unaudited = failure
	default:
		next.awaits = ""
		answer = blockAt(answer.Point, failure)
		next.withLastEvent(&answer)
	}
	return next, answer
}

var approvalEvents = map[Approval]audit.Event{
	Approved: audit.Approved, Declined: audit.Declined, TimedOut: audit.TimedOut, LimitReached: audit.TimedOut,
}

func linesOf(line audit.Line, answer *Answer) (lines []audit.Line) {
	t := &answer.trace
	line.HostFailed = t.hostFailed
	if event := approvalEvents[answer.Approval]; event != "" {
		settled := line.With(event)
		settled.Approver, settled.ActionIdentity = t.approver, t.approvedIdentity
		lines = append(lines, settled)
	}
	if answer.Unjudged {
		lines = append(lines, line.Deciding(answer.Result, value.Value{}))
	} else if t.evaluated != nil {
		decision := line.Deciding(t.evaluated, withHistory(t.judged, t.unread))
		decision.Unfinished = t.unfinished
		lines = append(lines, decision)
	}
	line.ActionIdentity = t.approvedIdentity
	switch {
	case answer.Action == Block && !t.isFailure:
		lines = append(lines, line.With(audit.Blocked).Because(answer.Result))
	case answer.Action == Suspend:
		line.Approver = t.approver
		lines = append(lines, line.With(audit.Suspended))
	case answer.Action == Proceed && t.resumed:
		lines = append(lines, line.With(audit.Resumed))
	}
	return lines
}

// Decided writes the line of an evaluation that is outside any flow. It returns the
// result, or a deny if a required line could not be written.
func (a *Audit) Decided(runtime wire.Description, request wire.Request, result *wire.Result) *wire.Result {
	if a == nil {
		return result
	}
	line := a.lineFor(request.Point, request.Mode, request.Snapshot, runtime).Deciding(result, request.Snapshot)
	if failure := a.write([]audit.Line{line}, false); failure != nil && request.Mode != wire.EvaluateOnly {
		return new(fault.Denial(failure))
	}
	return result
}

func (a *Audit) lineFor(point wire.Point, mode wire.Mode, snapshot value.Value, runtime wire.Description) audit.Line {
	line := audit.Line{Point: point, Mode: mode, PolicyDigest: runtime.PolicyDigest, Attributes: a.Attributes, Session: a.known.Session, Tenant: a.known.Tenant}
	if point.IsTool() {
		call := snapshot.Get("tool_call")
		line.Tool, line.CallID = call.Get("name").Str(), cmp.Or(call.Get("id").Str(), a.known.CallID)
	}
	return line
}

// write gives each writer one piece. It returns a failure only if the lines are required.
func (a *Audit) write(lines []audit.Line, continues bool) *wire.Error {
	if len(lines) == 0 {
		return nil
	}
	var err error
	now := time.Now()
	for withContent, writer := range slices.All([]io.Writer{a.Log, a.Record}) {
		if writer == nil {
			continue
		}
		text := make([]byte, 0, 512*len(lines))
		for i := range lines {
			text = lines[i].Append(text, now, withContent == 1)
		}
		write := writer.Write
		if file, isOurs := writer.(*audit.File); isOurs && continues {
			write = file.Continue
		}
		_, failed := write(text)
		err = errors.Join(err, failed)
	}
	if err == nil {
		return nil
	}
	reported := &cmp.Or(a.whole, a).reported
	if last := reported.Load(); now.Unix()-last >= 60 && reported.CompareAndSwap(last, now.Unix()) {
		if a.Report != nil {
			a.Report(err)
		} else {
			fmt.Fprintln(os.Stderr, "libacs: an audit line could not be written:", err)
		}
	}
	if a.Required {
		return fault.New(wire.PolicyInvocationFailed, "the audit is required, and its line could not be written: %v", err)
	}
	return nil
}
