package mcpproxy

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/libacs/libacs/enforce"
	"github.com/libacs/libacs/internal/question"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

const approvalKey = "acs_approval"

// Some clients accept a form by themselves if it has no field.
var approvalForm = value.MustParse(`{"type":"object","properties":{"approve":{"type":"boolean","title":"Approve"}},"required":["approve"]}`)

var errCallChanged = errors.New("the retry has another tool or other arguments")

// elicitsForms reads a client's capabilities. An empty object means forms.
func elicitsForms(capabilities value.Value) bool {
	modes := capabilities.Get("elicitation")
	return modes.Kind() == value.KindObject && (modes.Get("form").IsSet() || !modes.Get("url").IsSet())
}

func (c *toolCall) canAsk() bool {
	if c.retries() {
		return elicitsForms(c.params.Get("_meta").Get(mcp.MetaKeyClientCapabilities))
	}
	return c.clientElicits.Load()
}

// askUser is the proxy's approval resolver.
func (c *toolCall) askUser(ctx context.Context, point wire.Point, escalation wire.Result) (enforce.Resolution, error) {
	if !c.canAsk() {
		return enforce.Resolution{Outcome: enforce.OutcomeDeny}, nil
	}
	verdict := escalation.Verdict
	reply, err := c.elicit(ctx, question.Text(point, verdict.ReasonText(), *cmp.Or(verdict.Message, new("")), escalation.PolicyInput.Snapshot))
	switch action, content := reply.Get("action").Str(), reply.Get("content"); {
	case errors.Is(err, errCallChanged):
		// Whatever the user accepted, it is not the call that was judged.
		return enforce.Resolution{Outcome: enforce.OutcomeAllow}, nil
	// A client that shows only buttons sends no content.
	case action == "accept" && (content.Get("approve").IsTrue() || !content.IsSet() || content == value.Object(nil)):
		return enforce.Resolution{Outcome: enforce.OutcomeAllow, ActionIdentity: escalation.EnforcedIdentity}, nil
	case action == "accept", action == "decline", action == "cancel":
		return enforce.Resolution{Outcome: enforce.OutcomeDeny}, nil
	}
	return enforce.Resolution{Outcome: enforce.OutcomeFailed}, err
}

// elicit returns the client's reply to the form.
func (c *toolCall) elicit(ctx context.Context, message string) (value.Value, error) {
	form := object{"message": value.String(message), "requestedSchema": approvalForm}
	if c.retries() {
		form["mode"] = value.String("form")
		request := value.Object(object{"method": value.String(methodElicit), "params": value.Object(form)})
		responses, err := c.askAgain(ctx, value.Object(object{approvalKey: request}))
		return responses.Get(approvalKey), err
	}
	response, err := c.client.call(ctx, methodElicit, raw(form))
	switch {
	case err != nil:
		return value.Value{}, err
	case response.Error != nil:
		return value.Value{}, response.Error
	}
	return value.Parse(response.Result)
}

// askAgain returns the input that the client brings with a retry of the same call.
func (c *toolCall) askAgain(ctx context.Context, inputRequests value.Value) (value.Value, error) {
	again, err := c.askByRetry(ctx, inputRequests)
	if err != nil {
		return value.Value{}, err
	}
	if slices.ContainsFunc([]string{"name", "uri", "arguments"}, func(name string) bool { return again.Get(name) != c.params.Get(name) }) {
		return value.Value{}, errCallChanged
	}
	c.params = again
	return again.Get("inputResponses"), nil
}
