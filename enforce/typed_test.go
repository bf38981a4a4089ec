package enforce_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/enforce"
	"github.com/libacs/libacs/wire"
)

type Envelope struct {
	Subject string `json:"subject"`
}

type mail struct {
	*Envelope
	To      []string          `json:"to"`
	Headers map[string]string `json:"headers,omitempty"`
	Extra   any               `json:"extra"`
	Size    int               `json:"size,string"`
	Sent    time.Time
	private string
}

func newMail() *mail {
	return &mail{&Envelope{"s"}, []string{"a", "b"}, map[string]string{"k": "v", "l": "w"}, object{"n": 1, "text": "x"}, 5, time.Unix(0, 0).UTC(), "kept"}
}

func edited[T any](t *testing.T, given T, path, replacement string) (T, error) {
	return enforce.Tool(t.Context(), guarding(t, verdicts{wire.PreToolCall: transform(path, replacement)}), "send", given, echo[T])
}

func TestATransformChangesACopyAndKeepsTheRest(t *testing.T) {
	for _, tc := range []struct {
		path, replacement string
		change            func(*mail)
	}{
		{".subject", `"new"`, func(m *mail) { m.Subject = "new" }},
		{".to[1]", `"new"`, func(m *mail) { m.To[1] = "new" }},
		{".to", `["only"]`, func(m *mail) { m.To = []string{"only"} }},
		{".headers.k", `"new"`, func(m *mail) { m.Headers["k"] = "new" }},
		{".headers", `{"l":"w"}`, func(m *mail) { delete(m.Headers, "k") }},
		{".extra.text", `"new"`, func(m *mail) { m.Extra = object{"n": 1, "text": "new"} }},
		{".extra.n", `"new"`, func(m *mail) { m.Extra = object{"n": "new", "text": "x"} }},
		{".Sent", `"1970-01-01T00:01:00Z"`, func(m *mail) { m.Sent = time.Unix(60, 0).UTC() }},
	} {
		given, want := newMail(), newMail()
		tc.change(want)
		got, err := edited(t, given, tc.path, tc.replacement)
		require.NoError(t, err, tc.path)
		assert.Equal(t, want, got, tc.path)
		assert.Equal(t, newMail(), given, tc.path)
	}
}

func TestAFieldThatIsWrittenAsAStringIsEdited(t *testing.T) {
	got, err := edited(t, newMail(), ".size", `"7"`)
	require.NoError(t, err)
	assert.Equal(t, 7, got.Size)
}

func TestATransformThatTheTypeCannotHoldBlocks(t *testing.T) {
	for path, replacement := range map[string]string{".to": `"text"`, ".Sent": `"[hidden]"`, "": `{"unknown":1}`} {
		_, err := edited(t, newMail(), path, replacement)
		requireBlocked(t, err, wire.TransformInvalid)
	}
}

// response keeps the text that it was read from, as the providers' client libraries do.
type response struct {
	Text string
	raw  string
}

func (r response) MarshalJSON() ([]byte, error) { return json.Marshal(object{"Text": r.Text}) }

func TestATypeThatWritesItsOwnJSONIsMadeAnew(t *testing.T) {
	got, err := edited(t, response{"secret", "secret"}, ".Text", `"[hidden]"`)
	require.NoError(t, err)
	assert.Equal(t, response{Text: "[hidden]"}, got)
}

func TestAValueWithoutJSONIsDeniedAndNotQuoted(t *testing.T) {
	cycle := object{"secret": 1}
	cycle["self"] = cycle
	for _, given := range []object{cycle, {"secret": make(chan int)}} {
		_, err := enforce.Tool(t.Context(), guarding(t, verdicts{wire.PreToolCall: allow}), "send", given, echo)
		requireBlocked(t, err, wire.RequestInvalid)
		assert.NotContains(t, err.Error(), "secret")
	}
}

func TestAnApprovedValueMustFitItsTypeExactly(t *testing.T) {
	guard := guarding(t, verdicts{wire.PreToolCall: escalate})
	guard.Resolver = suspend
	_, err := enforce.Tool(t.Context(), guard, "send", object{"subject": "s", "cc": "a"}, echo)
	record, approval := approve(t, err)

	_, err = enforce.Resume(t.Context(), guard, record, approval, echo[Envelope])
	requireBlocked(t, err, wire.ApprovalActionMismatch)
	type wider struct {
		Envelope
		CC    string `json:"cc"`
		Force bool   `json:"force"`
	}
	_, err = enforce.Resume(t.Context(), guard, record, approval, echo[wider])
	requireBlocked(t, err, wire.ApprovalActionMismatch)
}
