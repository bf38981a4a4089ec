package session

import (
	"hash/crc32"
	"maps"
	"math"
	"slices"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// Outcome is how a tool call ended.
type Outcome string

// A call whose host never reports back stays Running.
const (
	Running   Outcome = "running"
	Succeeded Outcome = "succeeded"
	Failed    Outcome = "failed"
	// Withheld is a call whose result was blocked.
	Withheld Outcome = "withheld"
)

// Link ties a flow to its call. It has the start, since a session can expire and begin again.
type Link struct {
	StartedMS int64 `json:"started_ms"`
	Call      int64 `json:"call"`
}

// Change is what one point adds to a session.
type Change struct {
	// Began is the snapshot's tool_call, if that was permitted.
	Began value.Value
	// Opens names that call, if its result will come again and again.
	Opens string
	Ended *Ending

	ModelCalls    int64
	Tokens        int64
	TokensUnknown bool
	Counters      map[string]float64
	Labels        []string
	// StartLabels join the session's, and are no call's own.
	StartLabels []string
	UserText    string

	// Hold and Release are ids of suspension records. Hash goes with Hold.
	Hold, Hash, Release string
	// Spend joins the head's Spent. It comes only with Began.
	Spend string
}

// Ending is the end of a tool call.
type Ending struct {
	// Link is zero if the flow did not see the call begin. It is then found by Call's name and id.
	Link    Link
	Call    value.Value
	Outcome Outcome
	// Closes is what the call opened. Only the first ending of such a call counts.
	Closes string
	// Trusted are the texts of its result that can vouch for a value.
	Trusted []string
}

// These keep a head small.
const maxLabels, maxCounters, maxApprovals = 1024, 64, 256

// Changes reports whether a commit is needed.
func (c *Change) Changes(head *Head) bool {
	isNew := func(label string) bool { return !slices.Contains(head.Labels, label) }
	return c.Began.Exists() || c.Ended != nil || c.ModelCalls != 0 || c.Tokens != 0 || c.TokensUnknown && !head.TokensUnknown || len(c.Counters) > 0 ||
		c.UserText != "" || c.Hold != "" || c.Release != "" || slices.ContainsFunc(c.Labels, isNew) || slices.ContainsFunc(c.StartLabels, isNew)
}

// Apply returns the next head, and the lines to append to the log.
func (c *Change) Apply(head Head, nowMS int64, maxLogBytes int) (next Head, lines []byte, failure *wire.Error) {
	next = head
	if next.Revision++; next.Revision == 1 {
		next.StartedMS = nowMS
	}
	next.ModelCalls, next.Tokens, next.TokensUnknown = head.ModelCalls+c.ModelCalls, head.Tokens+c.Tokens, head.TokensUnknown || c.TokensUnknown
	if len(c.Labels)+len(c.StartLabels) > 0 {
		next.Labels = Union(head.Labels, c.Labels, c.StartLabels)
	}
	if len(c.Counters) > 0 {
		next.Counters = cloned(head.Counters)
		for name, amount := range c.Counters {
			// Rounding keeps ten times 0.1 from staying under a budget of 1.
			next.Counters[name] = math.Round((head.Counters[name]+amount)*1e9) / 1e9
		}
	}
	if c.Hold != "" || c.Release != "" {
		next.Approvals = cloned(head.Approvals)
		if delete(next.Approvals, c.Release); c.Hold != "" {
			next.Approvals[c.Hold] = c.Hash
		}
	}
	next.Spent, next.Open = withLatest(head.Spent, c.Spend), withLatest(head.Open, c.Opens)
	if c.Ended != nil && c.Ended.Closes != "" {
		if at := slices.Index(head.Open, c.Ended.Closes); at >= 0 {
			next.Open = slices.Concat(head.Open[:at], head.Open[at+1:])
		} else {
			c = new(*c)
			c.Ended = nil
		}
	}
	if len(next.Labels) > maxLabels || len(next.Counters) > maxCounters || len(next.Approvals) > maxApprovals {
		return head, nil, fault.New(wire.ResourceLimitExceeded, "a session holds at most %d labels, %d counters and %d pending approvals", maxLabels, maxCounters, maxApprovals)
	}
	if c.Began.Exists() {
		next.ToolCalls++
	}
	if !head.Incomplete {
		lines = c.lines(&next, nowMS, maxLogBytes)
	}
	if next.LogBytes+len(lines) > maxLogBytes {
		lines, next.Incomplete = nil, true
	}
	next.LogBytes, next.LogChecksum = next.LogBytes+len(lines), crc32.Update(next.LogChecksum, crc32.IEEETable, lines)
	return next, lines, nil
}

func (c *Change) lines(next *Head, nowMS int64, maxLogBytes int) (lines []byte) {
	// Without a source fewer values are vouched for, which is safe. So sources give way to calls.
	source := func(texts []string) value.Value {
		if encoded := value.Strings(texts); len(texts) > 0 && next.SourceBytes+encoded.Size() <= maxLogBytes/2 {
			next.SourceBytes += encoded.Size()
			return encoded
		}
		return value.Value{}
	}
	var labels value.Value
	if len(c.Labels) > 0 {
		labels = value.Strings(c.Labels)
	}
	if c.Began.Exists() {
		lines = appendLine(lines, field{"args", c.Began.Get("args")}, field{"began", value.Int(next.ToolCalls)}, field{"id", c.Began.Get("id")},
			field{"labels", labels}, field{"time_ms", value.Int(nowMS)}, field{"tool", c.Began.Get("name")})
	}
	if end := c.Ended; end != nil && (end.Link == Link{} || end.Link.StartedMS == next.StartedMS) {
		var id, tool value.Value
		if end.Link.Call == 0 {
			id, tool = end.Call.Get("id"), end.Call.Get("name")
		}
		lines = appendLine(lines, field{"ended", value.Int(end.Link.Call)}, field{"id", id}, field{"labels", labels},
			field{"outcome", value.String(string(end.Outcome))}, field{"tool", tool}, field{"trusted", source(end.Trusted)})
	}
	if c.UserText != "" {
		if texts := source([]string{c.UserText}); texts.Exists() {
			lines = appendLine(lines, field{"user", texts})
		}
	}
	return lines
}

type field struct {
	name  string
	value value.Value
}

func appendLine(lines []byte, fields ...field) []byte {
	separator := byte('{')
	for _, f := range fields {
		if f.value.Exists() {
			lines, separator = append(append(value.AppendString(append(lines, separator), f.name), ':'), f.value.JSON()...), ','
		}
	}
	return append(lines, "}\n"...)
}

// withLatest adds a name unless it is empty, and forgets the oldest to make room.
func withLatest(names []string, name string) []string {
	if name == "" {
		return names
	}
	return slices.Concat(names[max(len(names)+1-maxApprovals, 0):], []string{name})
}

func cloned[V any](members map[string]V) map[string]V {
	copied := make(map[string]V, len(members)+1)
	maps.Copy(copied, members)
	return copied
}

// Union returns the sorted labels of all the lists. It is never nil.
func Union(lists ...[]string) []string {
	all := []string{}
	for _, list := range lists {
		all = append(all, list...)
	}
	slices.Sort(all)
	return slices.Compact(all)
}
