package hook

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"strings"

	"github.com/libacs/libacs/cmd/acs/internal/cli"
	"github.com/libacs/libacs/cmd/acs/internal/proxying"
	"github.com/libacs/libacs/core"
	"github.com/libacs/libacs/enforce"
	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/sealed"
	"github.com/libacs/libacs/internal/together"
	"github.com/libacs/libacs/internal/workspace"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

var points = map[kind]wire.Point{prompt: wire.Input, beforeTool: wire.PreToolCall, afterTool: wire.PostToolCall, afterFailure: wire.PostToolCall}

// trial is one event on its way to an answer.
type trial struct {
	*event
	guard enforce.Guard
}

// judge answers an event. Its error is one that has not been logged.
func (s *settings) judge(ctx context.Context, e *event, audit *enforce.Audit) (answer, error) {
	var (
		runtime      *core.Runtime
		place        workspace.Workspace
		err, noPlace error
	)
	together.Run(func() { runtime, err = s.load(ctx) }, func() { place, noPlace = workspaceOf(e, s.ownFiles()) })
	if err = cmp.Or(err, noPlace); err != nil {
		return answer{}, err
	}
	place.Protected = append(place.Protected, withTargets(runtime.Plan(sealed.Key{}).Package.Paths())...)
	sessions, err := enforce.OpenSessions(s.sessionStore, runtime.Describe().Limits)
	if err != nil {
		return answer{}, err
	}
	defer sessions.Close()
	t := trial{e, enforce.Guard{
		Runtime: runtime, Audit: audit, Sessions: sessions, Session: &enforce.Session{ID: e.session, Tenant: e.agent.name},
		// A policy that does not judge calls is a mistake, and not a way to allow them all.
		SkipUnbound: e.kind != beforeTool,
		Snapshot:    map[string]any{"workspace": place, "coding_agent": map[string]string{"name": e.agent.name, "tool": e.toolName}},
	}}
	var given answer
	switch e.kind {
	case prompt:
		given, err = t.judgePrompt(ctx)
	case beforeTool:
		given, err = t.judgeCall(ctx)
	default:
		given, err = t.judgeResult(ctx)
	}
	if block, isBlock := errors.AsType[*enforce.BlockedError](err); isBlock {
		return e.block(blockText(block)), nil
	}
	return given, err
}

func (s *settings) ownFiles() (own []string) {
	// The manifest as it is named may be a link.
	if source, err := cli.ManifestSource(s.manifest); err == nil && source.Path != "" {
		own = append(own, source.Path)
	}
	if self, err := os.Executable(); err == nil {
		own = append(own, self)
	}
	for _, flag := range pathFlags {
		if path := s.flags.Lookup(flag).Value.String(); isPath(path) {
			own = append(own, path)
		}
	}
	return own
}

func (t trial) judgePrompt(ctx context.Context) (answer, error) {
	passed, err := enforce.Point(ctx, t.guard, wire.Input, t.prompt)
	switch {
	case err != nil || passed == t.prompt:
		return answer{}, err
	case t.agent == copilot && passed.Kind() == value.KindString:
		return answer{members: object{"modifiedPrompt": passed}}, nil
	}
	return answer{}, fault.New(wire.TransformInvalid, "the policy changes this prompt, and %s does not let a hook do so", t.agent.title)
}

func (t trial) judgeCall(ctx context.Context) (_ answer, err error) {
	var (
		args    value.Value
		verdict wire.Verdict
	)
	if t.canAsk {
		args, verdict, err = enforce.RelayQuestion(ctx, sealed.Key{}, t.guard, t.call)
	} else {
		args, err = enforce.RelayCall(ctx, sealed.Key{}, t.guard, t.call)
	}
	switch {
	case err != nil:
		return answer{}, err
	case verdict.Decision == wire.Escalate:
		return t.ask("The policy wants approval" + explanation(verdict)), nil
	case args == t.call.Get("args"):
		return answer{}, nil
	}
	input, fits := t.tool.given(args, t.input)
	if !fits {
		return answer{}, fault.New(wire.TransformInvalid, "the policy changes this call in a way that the agent's tool cannot take")
	}
	return t.rewriteCall(input), nil
}

func (t trial) judgeResult(ctx context.Context) (answer, error) {
	shown := t.shownResult()
	passed, _, err := enforce.RelayResult(ctx, sealed.Key{}, t.guard, t.call, shown, t.hasFailed, false)
	if err != nil || passed == shown {
		return answer{}, err
	}
	return t.rewriteResult(passed), nil
}

func explanation(verdict wire.Verdict) string {
	return strings.TrimPrefix(proxying.BlockText("", verdict), proxying.BlockText("", wire.Verdict{}))
}

// blockText has the diagnostics of a runtime error, since the person at the agent is also its operator.
func blockText(block *enforce.BlockedError) string {
	text := proxying.BlockText(block.Point, block.Result.Verdict)
	if block.Result.Verdict.Decision == wire.Escalate {
		text += "\nThis needs a person's approval, which the hook cannot ask for here. Tell the user, who can do it by hand."
	}
	for _, diagnostic := range block.Result.Diagnostics {
		text += "\n" + diagnostic.String()
	}
	return text
}

const failedText = "Blocked, because the policy hook failed"

// fail blocks an event that got no verdict, and logs that if there is a log.
func (e *event) fail(err error, audit *enforce.Audit) answer {
	failure, point := fault.From(err, wire.RequestInvalid), points[e.kind]
	if point == "" {
		point = wire.PreToolCall
	}
	request := wire.Request{Point: point, Snapshot: value.Object(object{"tool_call": e.call})}
	audit.For(sealed.Key{}, "", e.session, "").Decided(wire.Description{}, request, new(fault.Denial(failure)))
	text := failedText + ":"
	for _, diagnostic := range failure.Diagnostics {
		text += "\n" + diagnostic.String()
	}
	return e.block(text)
}

// quietLog reports a line that could not be written. Nothing may go to standard output.
func quietLog(stderr io.Writer) *slog.Logger { return slog.New(slog.NewTextHandler(stderr, nil)) }
