package api04

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// StreamCall is a method of a StreamSession, with those arguments that it has.
type StreamCall struct {
	Method     string      `json:"method"`
	Track      string      `json:"track"`
	SourceType string      `json:"source_type"`
	Task       string      `json:"task"`
	Runes      int         `json:"runes"`
	Start      int         `json:"start"`
	End        int         `json:"end"`
	Outcome    string      `json:"outcome"`
	Verdict    value.Value `json:"verdict"`
}

type watermark struct {
	Track     string   `json:"track"`
	Confirmed int      `json:"confirmed"`
	Received  int      `json:"received"`
	Pending   int      `json:"pending"`
	Tasks     []string `json:"tasks"`
}

type completion struct {
	Reason      *EndReason `json:"reason"`
	Transformed bool       `json:"transformed"`
	IsClean     bool       `json:"is_clean"`
}

// Call returns what the method returns. The session can have changed even if there is an error.
func (s *StreamSession) Call(c StreamCall) (any, error) {
	switch c.Method {
	case "end_of_payloads":
		s.HasAllText = true
		return nil, nil
	case "finish":
		s.finish()
		return completion{s.EndReason, s.Transformed, s.EndReason.Kind == "complete"}, nil
	case "observe", "record_outcome", "record_verdict":
		return s.callWithSource(c)
	}
	t := map[string]*track{"request": &s.Request, "response": &s.Response}[c.Track]
	switch {
	case t == nil:
		return nil, errors.New("the track must be request or response")
	case c.Method == "advance":
		return s.advance(t), nil
	case c.Method == "safe_offset" && s.EndReason != nil:
		return nil, nil
	case c.Method == "safe_offset":
		return t.Confirmed, nil
	case c.Method == "pending":
		return t.Received - t.Confirmed, nil
	case c.Method == "watermark":
		return watermark{t.Name, t.Confirmed, t.Received, t.Received - t.Confirmed, slices.Sorted(maps.Keys(t.Frontiers))}, nil
	}
	return nil, errors.New("a stream session has no such method")
}

func (s *StreamSession) callWithSource(c StreamCall) (any, error) {
	t := map[string]*track{"user_request": &s.Request, "model_generated": &s.Response}[c.SourceType]
	switch {
	case t == nil:
		return nil, errors.New("the source type must be user_request or model_generated")
	case c.Method == "observe":
		err := s.observe(t, c.Runes)
		return t.Received, err
	case !isOffset(c.Start) || !isOffset(c.End):
		return nil, errTooLarge
	case c.Start >= c.End:
		return nil, errors.New("a span must end after its start")
	case c.Method == "record_verdict":
		return nil, s.recordVerdict(span{t, c.Task, c.Start, c.End}, c.Verdict)
	case !slices.Contains(slices.Collect(maps.Values(outcomes)), c.Outcome):
		return nil, errors.New("the outcome must be cleared, transformed or denied")
	}
	return nil, s.record(span{t, c.Task, c.Start, c.End}, c.Outcome)
}

func (s *StreamSession) recordVerdict(at span, given value.Value) error {
	var verdict struct {
		wire.Verdict
		Approval map[string]value.Value `json:"approval"`
	}
	hasNull := func(list value.Value) bool {
		for _, element := range list.Elements() {
			if !element.IsSet() {
				return true
			}
		}
		return false
	}
	if hasNull(given.Get("warnings")) || hasNull(given.Get("result_labels")) || given.Decode(&verdict) != nil || outcomes[verdict.Decision] == "" {
		return errors.New("a verdict has the decision allow, deny or transform, and members of the documented types")
	} else if s.EndReason != nil {
		return errEnded
	}
	isDeny, problem := verdict.Decision == wire.Deny, ""
	switch {
	case !isDeny && (verdict.Approval != nil || strings.HasPrefix(verdict.ReasonText(), HostPrefix)):
		problem = "only a deny can have an approval, or a reason that starts with " + HostPrefix
	case (verdict.Transform != nil) != (verdict.Decision == wire.Transform):
		problem = "the member transform goes with the decision transform"
	case verdict.Transform != nil && !IsInTarget(verdict.Transform.Path):
		problem = "a transform's path must lead into " + TargetRoot
	case slices.ContainsFunc(verdict.Warnings, func(warning wire.Warning) bool { return IsReserved(warning.Reason) }):
		problem = "a warning has a reserved reason"
	case verdict.Evidence != nil && len(EvidenceJSON(*verdict.Evidence)) > maxEvidenceBytes:
		problem = "its evidence is over the cap"
	default:
		return s.record(at, outcomes[verdict.Decision])
	}
	return s.fail(verdictInvalid, "the verdict is not valid: %s", problem)
}

// agent-hooks has fewer characters in a path than a manifest does.
var targetPath = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^\$(?:policy_)?target(?:\.[\w-]+|\[\d{1,18}\]|\["[\w-]*"\])*$`)
})

// IsInTarget reports whether a host could follow a transform's path.
func IsInTarget(path string) bool { return targetPath().MatchString(path) }

// IsReserved reports whether a reason is one that only the runtime or the host may give.
func IsReserved(reason *string) bool {
	return reason != nil && (strings.HasPrefix(*reason, wire.ReservedPrefix) || strings.HasPrefix(*reason, HostPrefix))
}
