package enforce_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"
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
	Text string `json:"text"`
	raw  string
}

func (r response) RawJSON() string { return r.raw }

func (r *response) UnmarshalJSON(text []byte) error {
	type fields response
	r.raw = string(text)
	return json.Unmarshal(text, (*fields)(r))
}

func TestAProvidersResponseIsJudgedAsItWasSentAndMadeAnew(t *testing.T) {
	var given response
	require.NoError(t, json.Unmarshal([]byte(`{"text":"secret","reasoning":"secret"}`), &given))
	got, err := edited(t, []*response{&given}, "[0]", `{"text":"[hidden]","reasoning":"[hidden]"}`)
	require.NoError(t, err)
	assert.Equal(t, response{"[hidden]", `{"reasoning":"[hidden]","text":"[hidden]"}`}, *got[0])

	given.Text = "set by the host"
	var judged string
	guard := guarding(t, verdicts{wire.Input: allow})
	guard.Observe = func(answer enforce.Answer) { judged += answer.Request.Snapshot.JSON() }
	_, err = enforce.Point(t.Context(), guard, wire.Input, given)
	require.NoError(t, err)
	assert.Contains(t, judged, `{"input":{"text":"set by the host"}}`)
}

// request loses its extras when it is read from JSON, as the providers' parameters do.
type request struct {
	Content content `json:"content"`
	extra   string
}

func (r request) MarshalJSON() ([]byte, error) {
	return json.Marshal(object{"content": r.Content, "extra": r.extra})
}

type content struct {
	OfText  string
	OfParts []string
}

func (c content) MarshalJSON() ([]byte, error) { return json.Marshal(c.OfParts) }

func TestARequestThatCannotBeReadBackIsEditedInPlace(t *testing.T) {
	given := request{content{OfParts: []string{"a", "secret"}}, "kept"}
	got, err := edited(t, given, ".content[1]", `"[hidden]"`)
	require.NoError(t, err)
	assert.Equal(t, request{content{OfParts: []string{"a", "[hidden]"}}, "kept"}, got)

	_, err = edited(t, given, ".extra", `"[hidden]"`)
	requireBlocked(t, err, wire.TransformInvalid)
}

func TestBytesAreTextAndIntegersStayExact(t *testing.T) {
	text, err := edited(t, []byte("secret"), "", `"[hidden]"`)
	require.NoError(t, err)
	assert.Equal(t, "[hidden]", string(text))
	numbers, err := edited(t, []any{json.Number("1")}, "", `[2.5,9007199254740993]`)
	require.NoError(t, err)
	assert.Equal(t, []any{2.5, json.Number("9007199254740993")}, numbers)
}

type panicking struct{}

func (panicking) MarshalJSON() ([]byte, error) { panic("secret") }

func TestAValueThatAPolicyCouldNotSeeIsDeniedAndNotQuoted(t *testing.T) {
	cycle := object{"secret": 1}
	cycle["self"] = cycle
	for _, unseen := range []any{
		cycle, make(chan int), panicking{}, []byte("secret\xff"), json.RawMessage(`{"secret":1,"secret":2}`),
		errors.New("secret"), io.NopCloser(strings.NewReader("secret")), struct{ *bytes.Buffer }{bytes.NewBufferString("secret")},
	} {
		_, err := enforce.Tool(t.Context(), guarding(t, verdicts{wire.PreToolCall: allow}), "send", object{"secret": unseen}, echo)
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
