package service

import (
	"cmp"
	"encoding/base64"
	"maps"
	"slices"
	"strings"

	"github.com/libacs/libacs/enforce"
	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/sealed"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// flowRequest is the arguments of the flow operation.
type flowRequest struct {
	state enforce.State
	event enforce.Event
	// description is nil for that of the operation's runtime.
	description                                   *wire.Description
	hostEvaluates, waits, wantsInput, wantsEvents bool
}

func readFlowRequest(arguments value.Value) (request flowRequest, err error) {
	var (
		event, setting = &request.event, enforce.Setting{}
		flow, state    value.Value
	)
	for name, member := range arguments.Members() {
		switch {
		case name == "value":
			event.Value = member
		case !member.IsSet():
		case name == "event":
			event.Type = enforce.EventType(member.Str())
		case name == "state":
			state = member
		case name == "flow":
			flow = member
		case name == "snapshot":
			setting.Snapshot = member
		case name == "tool":
			setting.Tool = member
		case name == "other_arguments":
			setting.OtherArguments = member
		case name == "metadata":
			setting.Metadata = member
		default:
			if err := request.readMember(name, member); err != nil {
				return request, err
			}
		}
	}
	switch {
	case flow.Exists() == state.Exists() || state.Exists() && setting != enforce.Setting{Snapshot: setting.Snapshot}:
		return request, invalid("give either flow, with its tool, or state")
	case state.Exists():
		request.state, err = enforce.ReadState(state)
		event.Snapshot = setting.Snapshot
		return request, err
	}
	options, err := enforce.ReadFlow(sealed.Key{}, flow)
	if err == nil {
		request.state, err = enforce.Start(options, setting)
	}
	return request, err
}

func (r *flowRequest) readMember(name string, member value.Value) (err error) {
	switch event := &r.event; name {
	case "labels":
		event.Labels, err = readStrings(name, member)
		event.Labels = append([]string{}, event.Labels...)
	case "failure":
		event.Failure, err = readFailure(member)
	case "stream":
		event.Stream, err = readStreamBody(membersOf(member))
	case "text":
		if event.Text = member.Str(); member.Kind() != value.KindString {
			err = invalid("text must be a string")
		}
	case "frame":
		event.Frame = member
	case "unfinished":
		event.Unfinished, err = readFlag(name, member)
	case "result":
		event.Result, event.PolicyDigest = readHostResult(member), member.Get("policy_digest").Str()
	case "judged":
		event.PolicyInput, err = judgedInput(member)
	case "resolution":
		event.Resolution = readResolution(member)
	case "record":
		event.Record = readRecord(member)
	case "note":
		event.Note, err = readNote(member)
	case "changed":
		event.Changed, err = readFlag(name, member)
	case "alone":
		event.Alone, err = readFlag(name, member)
	case "host_evaluates":
		r.hostEvaluates, err = readFlag(name, member)
	case "wait":
		r.waits, err = readFlag(name, member)
	case "include_policy_input":
		r.wantsInput, err = readFlag(name, member)
	case "telemetry":
		r.wantsEvents, err = readFlag(name, member)
	case "description":
		if r.description = new(wire.Description); member.Decode(r.description) != nil {
			err = invalid("description is not the answer of describe")
		}
	default:
		err = invalid("the flow operation has no argument %.64q", name)
	}
	return err
}

// readFailure reads {reason, detail}, where the reason may lack its prefix.
func readFailure(given value.Value) (*wire.Error, error) {
	reason := wire.ReservedPrefix + strings.TrimPrefix(given.Get("reason").Str(), wire.ReservedPrefix)
	if !slices.Contains(fault.ReservedReasons(), reason) {
		return nil, invalid("reason must be one of the reserved reasons")
	}
	return fault.New(reason, "%s", given.Get("detail").Str()), nil
}

func readStreamBody(given members) (body enforce.StreamBody, err error) {
	events, text, encoded := given["events"], given["sse"], given["sse_base64"]
	forms := slices.DeleteFunc([]value.Value{events, text, encoded}, func(form value.Value) bool { return !form.IsSet() })
	switch {
	case len(forms) != 1:
	case events.Kind() == value.KindArray:
		return enforce.StreamBody{Events: events}, nil
	case text.Kind() == value.KindString:
		return enforce.StreamBody{SSE: []byte(text.Str())}, nil
	case encoded.Kind() == value.KindString:
		if body.SSE, err = base64.StdEncoding.DecodeString(encoded.Str()); err == nil {
			return body, nil
		}
	}
	return body, invalid("give exactly one of events (a list), sse (text) and sse_base64 (base64 text)")
}

// readHostResult is lenient because the machine is not: whatever is no decision blocks.
func readHostResult(result value.Value) *wire.Result {
	given := membersOf(result)
	read := &wire.Result{Verdict: readHostVerdict(given["verdict"]), EnforcedIdentity: cmp.Or(given["action_identity"].Str(), given["enforced_identity"].Str())}
	if target := given["transformed_policy_target"]; target.IsSet() || given["transformed_policy_target_applied"].IsTrue() {
		read.TransformedTarget = cmp.Or(target, value.Null())
	}
	return read
}

func readHostVerdict(given value.Value) wire.Verdict {
	verdict := wire.Verdict{Reason: optional(given.Get("reason")), Message: optional(given.Get("message"))}
	// Going on without labels that could not be read would let data flow unlabelled.
	if labels, valid := given.Get("result_labels").AsStrings(); valid {
		verdict.Decision, verdict.ResultLabels = wire.Decision(given.Get("decision").Str()), labels
	}
	return verdict
}

func readResolution(given value.Value) enforce.Resolution {
	return enforce.Resolution{Outcome: enforce.Outcome(given.Get("outcome").Str()), ActionIdentity: given.Get("action_identity").Str(), Approver: given.Get("approver").Str()}
}

func readNote(given value.Value) (note enforce.Note, err error) {
	rest := given.With("user_text", value.Value{}).With("counters", value.Value{}).With("labels", value.Value{})
	if given.Decode(&note) != nil || rest != nothing {
		err = invalid("a note has user_text (a string), counters (names to numbers) and labels (a list of strings)")
	}
	return note, err
}

func readRecord(stored value.Value) enforce.Record {
	given := membersOf(stored)
	record := enforce.Record{
		Point: wire.Point(given["intervention_point"].Str()), Kind: enforce.Kind(given["flow"].Str()),
		Reason: optional(given["reason"]), Message: optional(given["message"]), PolicyInput: given["policy_input"].Str(),
		ActionIdentity: given["action_identity"].Str(), PolicyDigest: given["policy_digest"].Str(),
		ID: given["id"].Str(), Session: given["session"].Str(), SessionState: given["session_state"].Str(),
	}
	// Some stores give every number back as a float.
	if version, _ := given["version"].AsFloat(); version == float64(int(version)) {
		record.Version = int(version)
	}
	return record
}

func optional(text value.Value) *string {
	if content, isString := text.AsString(); isString {
		return &content
	}
	return nil
}

func readStrings(name string, list value.Value) ([]string, error) {
	texts, valid := list.AsStrings()
	if !valid {
		return nil, invalid("%s must be a list of strings", name)
	}
	return texts, nil
}

// readFlag reads an optional boolean. Another type is an error, so that it is never taken for false.
func readFlag(name string, flag value.Value) (bool, error) {
	if flag.IsSet() && flag.Kind() != value.KindBool {
		return false, invalid("%s must be a boolean", name)
	}
	return flag.IsTrue(), nil
}

func membersOf(object value.Value) members { return maps.Collect(object.Members()) }
