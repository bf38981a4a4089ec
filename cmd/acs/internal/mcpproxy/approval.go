package mcpproxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/libacs/libacs/cmd/acs/internal/cli"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

const (
	approvalKey   = "acs_approval"
	maxShownBytes = 8 << 10
)

var errCallChanged = errors.New("the retry has another tool or other arguments")

// elicitsForms reads a client's capabilities. An empty object means forms.
func elicitsForms(capabilities value.Value) bool {
	modes := capabilities.Get("elicitation")
	return modes.Kind() == value.KindObject && (modes.Get("form").IsSet() || !modes.Get("url").IsSet())
}

// approve asks the client's user about an escalation, and returns nil if they accept.
func (c *toolCall) approve(ctx context.Context, escalation *wire.Result) *block {
	point, section := escalation.PolicyInput.Point, c.Engine.Manifest.Approval
	escalated := blockOf(point, escalation)
	canAsk := c.clientElicits.Load()
	if c.retries() {
		canAsk = elicitsForms(c.params.Get("_meta").Get(mcp.MetaKeyClientCapabilities))
	}
	if !canAsk {
		return escalated.noting("It needs approval, and this MCP client cannot ask for one (elicitation).")
	}

	timeout, _ := c.operate(ctx, "approval_begin", object{"approval": section, "has_resolver": value.Bool(true)}).Get("timeout_ms").AsInt()
	reply, err := c.elicit(ctx, question(escalated, escalation.PolicyInput.Snapshot), cmp.Or(time.Duration(timeout)*time.Millisecond, defaultPatience))
	outcome := "failed"
	switch action := reply.Get("action").Str(); {
	case errors.Is(err, errNoAnswer):
		outcome = "timed_out"
	case action == "accept", errors.Is(err, errCallChanged):
		outcome = "allow"
	case action == "decline", action == "cancel":
		outcome = "deny"
	}
	identity := value.String(escalation.EnforcedIdentity)
	checked := c.operate(ctx, "approval_check", object{
		"approval": section, "action_identity": identity, "judged": judgedInput(escalation), "changed": value.Bool(errors.Is(err, errCallChanged)),
		"resolution": value.Object(object{"outcome": value.String(outcome), "action_identity": identity}),
	})
	switch {
	case checked.Get("action").Str() == "proceed":
		c.log("approved", point)
		return nil
	case checked.Get("result").IsSet():
		return blockFrom(point, checked.Get("result"), wire.ApprovalResolverFailed)
	}
	return escalated.noting("It needs approval, which was not given.")
}

// elicit returns the client's reply to a form with no fields.
func (c *toolCall) elicit(ctx context.Context, message string, patience time.Duration) (value.Value, error) {
	form := object{"message": value.String(message), "requestedSchema": value.MustParse(`{"type":"object","properties":{}}`)}
	if c.retries() {
		form["mode"] = value.String("form")
		request := value.Object(object{"method": value.String(methodElicit), "params": value.Object(form)})
		responses, err := c.askAgain(ctx, value.Object(object{approvalKey: request}), patience)
		return responses.Get(approvalKey), err
	}
	waiting, cancel := context.WithTimeoutCause(ctx, patience, errNoAnswer)
	defer cancel()
	response, err := c.client.call(waiting, methodElicit, raw(form))
	switch {
	case err != nil:
		return value.Value{}, cmp.Or(context.Cause(waiting), err)
	case response.Error != nil:
		return value.Value{}, response.Error
	}
	return value.Parse(response.Result)
}

// askAgain returns the input that the client brings with a retry of the same call.
func (c *toolCall) askAgain(ctx context.Context, inputRequests value.Value, patience time.Duration) (value.Value, error) {
	again, err := c.askByRetry(ctx, inputRequests, patience)
	if err != nil {
		return value.Value{}, err
	}
	if again.Get("name") != c.params.Get("name") || again.Get("arguments") != c.params.Get("arguments") {
		return value.Value{}, errCallChanged
	}
	c.params = again
	return again.Get("inputResponses"), nil
}

// question shows what would be approved, with nothing in it that could hide or
// pose as another line.
func question(escalated *block, snapshot value.Value) string {
	call := snapshot.Get("tool_call")
	lines := []string{"Approval required for " + string(escalated.point) + ": " + shown(cmp.Or(escalated.reason, "no reason given"))}
	if escalated.message != "" {
		lines = append(lines, shown(escalated.message))
	}
	lines = append(lines, "Tool: "+shown(call.Get("name").Str()), "Arguments: "+shown(call.Get("args").JSON()))
	if result := snapshot.Get("tool_result"); result.Exists() {
		lines = append(lines, "Result to release: "+shown(result.JSON()))
	}
	return strings.Join(lines, "\n")
}

func shown(text string) string {
	if len(text) <= maxShownBytes {
		return cli.Safe(text)
	}
	return fmt.Sprintf("%s [%d MORE BYTES NOT SHOWN]", cli.Safe(strings.ToValidUTF8(text[:maxShownBytes], "")), len(text)-maxShownBytes)
}
