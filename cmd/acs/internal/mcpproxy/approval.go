package mcpproxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/libacs/libacs/cmd/acs/internal/cli"
	"github.com/libacs/libacs/enforce"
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
	reply, err := c.elicit(ctx, question(blockOf(point, &escalation), escalation.PolicyInput.Snapshot))
	switch action := reply.Get("action").Str(); {
	case errors.Is(err, errCallChanged):
		// Whatever the user accepted, it is not the call that was judged.
		return enforce.Resolution{Outcome: enforce.OutcomeAllow}, nil
	case action == "accept":
		return enforce.Resolution{Outcome: enforce.OutcomeAllow, ActionIdentity: escalation.EnforcedIdentity}, nil
	case action == "decline", action == "cancel":
		return enforce.Resolution{Outcome: enforce.OutcomeDeny}, nil
	}
	return enforce.Resolution{Outcome: enforce.OutcomeFailed}, err
}

// elicit returns the client's reply to a form with no fields.
func (c *toolCall) elicit(ctx context.Context, message string) (value.Value, error) {
	form := object{"message": value.String(message), "requestedSchema": value.MustParse(`{"type":"object","properties":{}}`)}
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
