package golden_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/libacs/libacs/core"
	"github.com/libacs/libacs/enforce"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

func readJSON(t *testing.T, file string) value.Value {
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	parsed, err := value.Parse(text)
	require.NoError(t, err, file)
	return parsed
}

func TestFlows(t *testing.T) {
	files, err := filepath.Glob("flows/*.json")
	require.NoError(t, err)
	require.Greater(t, len(files), 1)
	for _, file := range files {
		for _, c := range readJSON(t, file).Elements() {
			for _, dispatches := range []bool{false, true} {
				t.Run(filepath.Base(file)+"/"+c.Get("name").Str(), func(t *testing.T) {
					t.Parallel()
					h := flowHost{t: t, options: c.Get("options"), dispatches: dispatches}
					h.load(c.Get("manifest"))
					for _, call := range c.Get("script").Elements() {
						h.check(call)
					}
				})
			}
		}
	}
}

func mergePatch(target, patch value.Value) value.Value {
	if patch.Kind() != value.KindObject {
		return patch
	}
	if target.Kind() != value.KindObject {
		target = value.Object(nil)
	}
	for name, member := range patch.Members() {
		if !member.IsSet() {
			member = value.Value{}
		}
		target = target.With(name, mergePatch(target.Get(name), member))
	}
	return target
}

// flowHost plays a case's script; flows/README.md gives its members.
type flowHost struct {
	lastCall   string
	t          *testing.T
	options    value.Value
	dispatches bool
	guard      enforce.Guard
	record     value.Value
	// seen has the lists of the current call, under their names in expect.
	seen map[string][]any
}

func (h *flowHost) note(list string, item any) {
	frozen, _ := value.From(item)
	h.seen[list] = append(h.seen[list], frozen)
}

func (h *flowHost) load(patch value.Value) {
	var options core.Options
	require.NoError(h.t, h.options.Decode(&options.Options))
	if h.dispatches {
		options.PolicyDispatcher = func(_ context.Context, invocation value.Value) ([]byte, error) {
			input := invocation.Get("input")
			h.note("judged", []value.Value{input.Get("intervention_point"), input.Get("snapshot")})
			return []byte(invocation.Get("adapter_config").Get("verdict").JSON()), nil
		}
	}
	runtime, err := core.New(h.t.Context(), wire.Source{Text: mergePatch(readJSON(h.t, "flows/manifest.json"), patch).JSON()}, options)
	require.NoError(h.t, err)
	h.guard = enforce.Guard{
		Runtime: runtime, SkipUnbound: h.options.Get("unbound_points").Str() == "skip",
		AllowOnApprovalTimeout: h.options.Get("allow_on_approval_timeout").IsTrue(),
	}
	if gives := h.options.Get("own_runtime").Str(); gives != "" {
		h.guard.Runtime = ownRuntime{runtime, gives}
	}
	if labels, _ := h.options.Get("labels").AsStrings(); h.options.Get("labels").Exists() {
		h.guard.Labels = new(enforce.LabelTracker)
		h.guard.Labels.Add(labels...)
	}
}

type ownRuntime struct {
	inner *core.Runtime
	gives string
}

func (ownRuntime) Describe() wire.Description { return wire.Description{} }

func (o ownRuntime) Evaluate(ctx context.Context, request wire.Request) wire.Result {
	result := o.inner.Evaluate(ctx, request)
	if result.PolicyInput = (&wire.PolicyInput{TargetPath: result.PolicyInput.TargetPath}); o.gives == "nothing" {
		result.PolicyInput = nil
	}
	return result
}

type stubborn struct{}

func (stubborn) MarshalJSON() ([]byte, error) { return []byte(`{"body":"in"}`), nil }
func (*stubborn) UnmarshalJSON([]byte) error  { return nil }

var errAction = errors.New("the action failed")

func resolve(answer, identity string) enforce.Resolution {
	switch answer {
	case "other_identity":
		identity = "sha256:other"
	case "no_identity":
		identity = ""
	case "deny", "suspend", "nonsense":
		return enforce.Resolution{Outcome: enforce.Outcome(answer), ActionIdentity: identity}
	}
	return enforce.Resolution{Outcome: enforce.OutcomeAllow, ActionIdentity: identity}
}

func (h *flowHost) guardFor(call value.Value, subject any, cancel func(when string)) enforce.Guard {
	g, snapshot := h.guard, call.Get("snapshot")
	for i, argument := range call.Get("other_arguments").Elements() {
		snapshot = snapshot.With("other_arguments", snapshot.Get("other_arguments").With(strconv.Itoa(i+1), argument))
	}
	g.Snapshot, g.Mode, g.ToolCallID = snapshot, wire.Mode(call.Get("mode").Str()), call.Get("tool_call_id").Str()
	g.Observe = func(answer enforce.Answer) {
		if answer.Result != nil {
			cancel("decision")
		}
		for _, change := range answer.Edits {
			h.note("edits", value.Object(map[string]value.Value{"path": value.Array(change.Path...), "value": change.Value}))
		}
	}
	approver := func(ctx context.Context, point wire.Point, result wire.Result) (enforce.Resolution, error) {
		h.note("asked", point)
		cancel("approval")
		switch call.Get("approver").Str() {
		case "fail":
			return enforce.Resolution{}, errors.New("the resolver failed")
		case "never":
			<-ctx.Done()
			return enforce.Resolution{}, ctx.Err()
		case "change_value":
			subject.(map[string]any)["body"] = "other"
		}
		return resolve(call.Get("approver").Str(), result.EnforcedIdentity), nil
	}
	if name := h.options.Get("register_as").Str(); name != "" {
		g.Resolvers = map[string]enforce.Resolver{name: approver}
	} else if call.Get("approver").Exists() {
		g.Resolver = approver
	}
	return g
}

func (h *flowHost) play(call value.Value) (outcome map[string]any, err error) {
	var subject, returned any
	require.NoError(h.t, errors.Join(call.Get("value").Decode(&subject), call.Get("returns").Decode(&returned)))
	if call.Get("value_is").Str() == "unreadable" {
		subject = make(chan int)
	}
	ctx, stop := context.WithCancel(h.t.Context())
	defer stop()
	cancel := func(when string) {
		if call.Get("cancel").Str() == when {
			stop()
		}
	}
	cancel("before")
	g := h.guardFor(call, subject, cancel)
	act := func(_ context.Context, argument any) (any, error) {
		h.note("received", argument)
		switch call.Get("action").Str() {
		case "fail":
			return nil, errAction
		case "clear_argument":
			clear(argument.(map[string]any))
		}
		return returned, nil
	}
	same := func(v any) any { return v }
	var got any
	if kind := call.Get("call").Str(); kind != "resume" {
		h.lastCall = kind
	}
	switch kind := call.Get("call").Str(); {
	case call.Get("value_is").Str() == "stubborn":
		got, err = enforce.Tool(ctx, g, "send", stubborn{}, func(ctx context.Context, s stubborn) (any, error) { return act(ctx, s) })
	case kind == "tool":
		got, err = enforce.Tool(ctx, g, "send", subject, act)
	case kind == "run":
		got, err = enforce.Run(ctx, g, subject, act)
	case kind == "model":
		got, err = enforce.Model(ctx, g, subject, act)
	case kind == "turn":
		got, err = enforce.Turn(ctx, g, subject, same, act, same)
	case kind == "lifecycle":
		got, err = enforce.Lifecycle(ctx, g, subject, act)
	case kind == "shutdown":
		_, err = enforce.Point(ctx, g, wire.AgentShutdown, subject)
		return map[string]any{"passes": true}, err
	case kind == "stream":
		return h.stream(ctx, g, subject, act)
	default:
		var record enforce.Record
		stored := h.record
		if call.Get("edit_record").Exists() {
			stored = mergePatch(stored, call.Get("edit_record"))
		}
		require.NoError(h.t, json.Unmarshal([]byte(stored.JSON()), &record))
		resolution := resolve(call.Get("resolution").Str(), record.ActionIdentity)
		if h.lastCall == "turn" {
			got, err = enforce.ResumeTurn(ctx, g, record, resolution, same, act, same)
		} else {
			got, err = enforce.Resume(ctx, g, record, resolution, act)
		}
	}
	return map[string]any{"returns": got}, err
}

func (h *flowHost) stream(ctx context.Context, g enforce.Guard, request any, act func(context.Context, any) (any, error)) (map[string]any, error) {
	released, err := enforce.Stream(ctx, g, wire.OpenAIChat, request, func(ctx context.Context, request any) (io.ReadCloser, error) {
		text, err := act(ctx, request)
		return io.NopCloser(strings.NewReader(text.(string))), err
	})
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(released)
	return map[string]any{"releases": string(text)}, err
}

func (h *flowHost) check(call value.Value) {
	t, expect := h.t, call.Get("expect")
	if call.Get("manifest").Exists() {
		h.load(call.Get("manifest"))
	}
	h.seen = map[string][]any{"judged": {}, "asked": {}, "received": {}, "edits": {}}
	outcome, err := h.play(call)
	blocked, isBlocked := errors.AsType[*enforce.BlockedError](err)
	suspended, isSuspended := errors.AsType[*enforce.SuspendedError](err)
	switch {
	case isBlocked:
		outcome = map[string]any{"blocked": blocked.Point, "reason": blocked.Result.Verdict.Reason}
	case isSuspended:
		outcome = map[string]any{"suspended": suspended.Point}
		h.record, _ = value.From(suspended.Record)
	case errors.Is(err, errAction):
		outcome = map[string]any{"failed": true}
	case errors.Is(err, context.Canceled):
		outcome = map[string]any{"cancelled": true}
	default:
		require.NoError(t, err)
	}
	got := map[string]any{"outcome": outcome}
	for name, list := range h.seen {
		got[name] = list
	}
	if h.guard.Labels != nil {
		got["labels"] = h.guard.Labels.Labels()
	}
	for name, want := range expect.With("asked", cmp.Or(expect.Get("asked"), value.Array())).Members() {
		if name != "judged" || h.dispatches {
			text, err := json.Marshal(got[name])
			require.NoError(t, err)
			assert.JSONEq(t, want.JSON(), string(text), name)
		}
	}
}
