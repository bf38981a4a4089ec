package mcpproxy

import (
	"cmp"
	"context"

	"github.com/libacs/libacs/enforce"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// stop tells the operator and the client of a block.
func (c *toolCall) stop(ctx context.Context, blocked *block) {
	if ctx.Err() != nil {
		return
	}
	if blocked.passOn != nil {
		c.answer(ctx, blocked.passOn)
		return
	}
	var details []any
	// A policy's own reason can quote the snapshot, so it stays out of the log.
	for _, diagnostic := range blocked.result.Diagnostics {
		details = append(details, "error", blocked.result.Verdict.ReasonText()+": "+diagnostic.String())
	}
	c.log("blocked", blocked.point, details...)
	if c.answered = (spelling{}); c.isTool() {
		c.finish(ctx, blocked.toolError())
	} else {
		c.answer(ctx, errorSaying(blocked.toolError()))
	}
}

func (c *toolCall) logAnswer(answer enforce.Answer) {
	switch {
	case answer.Action == enforce.Edit:
		c.log("transformed", answer.Point)
	case answer.Action != enforce.Proceed:
	case answer.Approval == enforce.Approved:
		c.log("approved", answer.Point)
	case answer.Result != nil && answer.Result.Verdict.Decision == wire.Warn:
		c.log("warned", answer.Point)
	}
}

// log names a tool only if the manifest does.
func (c *toolCall) log(event string, point wire.Point, details ...any) {
	if catalogOf(c.runtime).Manifest.Tools[c.name()].Exists() {
		details = append([]any{"tool", c.name()}, details...)
	}
	c.Log.With("intervention_point", point).Info(event, details...)
}

// audit writes the line of a call that is refused before any policy sees it.
func (p *proxy) audit(runtime Runtime, id string, call value.Value, blocked *block) {
	request := wire.Request{Point: wire.PreToolCall, Snapshot: cmp.Or(p.Snapshot, value.Object(nil)).With("tool_call", call)}
	p.Guard(runtime, p.Caller, p.SessionID, id).Audit.Decided(runtime.Describe(), request, &blocked.result)
}
