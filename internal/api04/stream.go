package api04

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/libacs/libacs/wire"
)

// StreamSession keeps count of which text of a stream has been cleared. It holds no text and runs no
// policy. It is plain data, which the host keeps between calls. Offsets count Unicode scalar values.
type StreamSession struct {
	Config      StreamConfig `json:"config"`
	Request     track        `json:"request"`
	Response    track        `json:"response"`
	HasAllText  bool         `json:"has_all_text"`
	Transformed bool         `json:"transformed"`
	EndReason   *EndReason   `json:"end_reason"`
}

// StreamConfig says which tasks must clear each track's text.
type StreamConfig struct {
	SafetyLevel   string   `json:"safety_level"`
	RequestStart  int      `json:"request_start_rune_offset"`
	ResponseStart int      `json:"response_start_rune_offset"`
	RequestTasks  []string `json:"request_tasks"`
	ResponseTasks []string `json:"response_tasks"`
}

type track struct {
	Name string `json:"name"`
	// Frontiers has how far each task has cleared.
	Frontiers map[string]int `json:"frontiers"`
	// Confirmed is the watermark, which moves only when the host asks.
	Confirmed int `json:"confirmed"`
	Received  int `json:"received"`
}

// EndReason says how a session ended.
type EndReason struct {
	Kind    string  `json:"kind"`
	Track   string  `json:"track,omitzero"`
	Task    *string `json:"task,omitzero"`
	Start   *int    `json:"start,omitzero"`
	End     *int    `json:"end,omitzero"`
	Reason  string  `json:"reason,omitzero"`
	Message string  `json:"message,omitzero"`
}

const (
	maxOffset            = math.MaxInt32
	streamingUnsupported = HostPrefix + "streaming_unsupported"
	verdictInvalid       = HostPrefix + "verdict_invalid"
)

var (
	errEnded    = errors.New("the stream session has ended")
	errTooLarge = fmt.Errorf("an offset must be between 0 and %d", maxOffset)
)

func isOffset(offset int) bool { return offset >= 0 && offset <= maxOffset }

// NewStreamSession needs a task on at least one track.
func NewStreamSession(config StreamConfig) (*StreamSession, error) {
	switch {
	case !slices.Contains([]string{"blocking", "complete", "deferred"}, config.SafetyLevel):
		return nil, errors.New("the safety level must be blocking, complete or deferred")
	case len(config.RequestTasks)+len(config.ResponseTasks) == 0:
		return nil, errors.New("a stream session needs a task for the request or the response")
	case !isOffset(config.RequestStart) || !isOffset(config.ResponseStart):
		return nil, errTooLarge
	}
	newTrack := func(name string, tasks []string, start int) track {
		frontiers := map[string]int{}
		for _, task := range tasks {
			frontiers[task] = start
		}
		return track{name, frontiers, start, start}
	}
	return &StreamSession{
		Config:  config,
		Request: newTrack("request", config.RequestTasks, config.RequestStart), Response: newTrack("response", config.ResponseTasks, config.ResponseStart),
	}, nil
}

// cleared is how far every task has cleared.
func (t *track) cleared() int {
	return slices.Min(append(slices.Collect(maps.Values(t.Frontiers)), t.Received))
}

// fail ends the session, so that nothing more is released.
func (s *StreamSession) fail(reason, format string, args ...any) error {
	s.EndReason = &EndReason{Kind: "failed", Reason: reason, Message: fmt.Sprintf(format, args...)}
	return errors.New(s.EndReason.Message)
}

func (s *StreamSession) observe(t *track, runes int) error {
	switch {
	case s.EndReason != nil:
		return errEnded
	case s.HasAllText:
		return s.fail(streamingUnsupported, "text came after the end of the payloads")
	case len(t.Frontiers) == 0:
		return s.fail(streamingUnsupported, "text came on the %s track, which has no task", t.Name)
	case !isOffset(runes) || !isOffset(t.Received+runes):
		return s.fail(streamingUnsupported, "%v", errTooLarge)
	}
	t.Received += runes
	return nil
}

// span is the text that one task has judged.
type span struct {
	*track
	task       string
	start, end int
}

func (s *StreamSession) record(at span, outcome string) error {
	frontier, isTask := at.Frontiers[at.task]
	ending := &EndReason{Kind: outcome, Track: at.Name, Task: &at.task, Start: &at.start, End: &at.end}
	switch {
	case s.EndReason != nil:
		return errEnded
	case !isTask:
		return s.fail(streamingUnsupported, "the %s track has no task %q", at.Name, at.task)
	case at.end > at.Received:
		return s.fail(streamingUnsupported, "the span ends at %d, and only %d runes were observed", at.end, at.Received)
	case outcome == "denied":
		s.EndReason = ending
	case outcome == "transformed" && (s.Config.SafetyLevel == "deferred" || at.Confirmed > 0):
		return s.fail(streamingUnsupported, "text cannot be transformed once some of it has been released")
	case outcome == "transformed":
		ending.Kind, s.EndReason, s.Transformed = "rewritten", ending, true
	case at.start > frontier:
		return s.fail(streamingUnsupported, "the task %q has cleared up to %d, so a span from %d leaves a gap", at.task, frontier, at.start)
	default:
		at.Frontiers[at.task] = max(frontier, at.end)
	}
	return nil
}

var outcomes = map[wire.Decision]string{wire.Allow: "cleared", wire.Transform: "transformed", wire.Deny: "denied"}

// advance returns nil unless the watermark moves.
func (s *StreamSession) advance(t *track) *int {
	if s.EndReason != nil || t.cleared() <= t.Confirmed {
		return nil
	}
	t.Confirmed = t.cleared()
	return &t.Confirmed
}

func (s *StreamSession) finish() {
	for _, t := range []*track{&s.Request, &s.Response} {
		if left := t.Received - t.cleared(); left > 0 && s.EndReason == nil {
			// The host learns of it from the end reason.
			_ = s.fail(streamingUnsupported, "the %s track ended with %d runes that were not cleared", t.Name, left)
		}
	}
	s.advance(&s.Request)
	if s.advance(&s.Response); s.EndReason == nil {
		s.EndReason = &EndReason{Kind: "complete"}
	}
}
