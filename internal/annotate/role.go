package annotate

import (
	"cmp"
	"slices"

	"github.com/libacs/libacs/internal/jsonpath"
	"github.com/libacs/libacs/wire"
)

const (
	roleUser      = "user"
	roleAssistant = "assistant"
	roleTool      = "tool"
)

var pointRoles = map[wire.Point]string{
	wire.PostModelCall: roleAssistant, wire.PreToolCall: roleAssistant, wire.Output: roleAssistant, wire.PostToolCall: roleTool,
}

// memberRoles says who wrote each standard member of a snapshot.
var memberRoles = map[string]string{
	"input": roleUser, "model_request": roleUser, "tool_result": roleTool,
	"model_response": roleAssistant, "tool_call": roleAssistant, "output": roleAssistant,
}

// role says who wrote the text, for providers whose checks depend on that.
func (c *config) role() string {
	given := c.text("provider_config.role")
	if !slices.Contains([]string{"", roleUser, roleAssistant, roleTool}, given) {
		c.problem("provider_config.role", "must be user, assistant or tool")
	}
	// A later point can still read the user's words, as post_model_call does with $.model_request.
	var byMember string
	if c.From.Root == jsonpath.Snapshot && len(c.From.Steps) > 0 {
		byMember = memberRoles[c.From.Steps[0].Name]
	}
	return cmp.Or(given, byMember, pointRoles[c.point], roleUser)
}
