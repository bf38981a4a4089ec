package mcpproxy

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/libacs/libacs/enforce"
	"github.com/libacs/libacs/internal/eval"
	"github.com/libacs/libacs/internal/sealed"
	"github.com/libacs/libacs/wire"
)

// catalog is what the manifest lets the proxy offer. It knows nothing of connections.
type catalog struct {
	Config
	plan *eval.Plan
	// isClosed is set if a tool must be in the manifest to be offered.
	isClosed bool
}

func newCatalog(config Config) (*catalog, error) {
	plan := config.Runtime.Plan(sealed.Key{})
	c := &catalog{Config: config, plan: plan, isClosed: plan.Manifest.Document.Get("tools").IsSet()}
	var unbound []wire.Point
	for _, name := range enforce.KindTool.Points() {
		if point := plan.Points[name]; point == nil {
			unbound = append(unbound, name)
		} else if point.ToolNameFrom != nil {
			c.isClosed = true
		}
	}
	switch {
	case len(unbound) == 2:
		return nil, errors.New("the manifest binds neither pre_tool_call nor post_tool_call, so nothing would be judged")
	case len(unbound) == 1 && !config.SkipUnbound:
		return nil, fmt.Errorf("the manifest does not bind %s: bind it, or leave it unjudged with --unbound-points skip", unbound[0])
	}
	return c, nil
}

func (c *catalog) binds(point wire.Point) bool { return c.plan.Points[point] != nil }

func (c *catalog) lists(tool string) bool {
	return !c.isClosed || c.plan.Manifest.Tools[tool].Exists()
}

// visibleTools edits a tools/list result. It keeps each schema's bytes, because
// the order of properties matters to a model.
func (c *catalog) visibleTools(result json.RawMessage) (json.RawMessage, error) {
	var page map[string]json.RawMessage
	tools := []map[string]json.RawMessage{}
	if err := errors.Join(json.Unmarshal(result, &page), json.Unmarshal(page["tools"], &tools)); err != nil {
		return nil, err
	}
	tools = slices.DeleteFunc(tools, func(tool map[string]json.RawMessage) bool {
		var name string
		return json.Unmarshal(tool["name"], &name) != nil || !c.lists(name)
	})
	for _, tool := range tools {
		if c.binds(wire.PostToolCall) {
			// A client rejects a result that a transform has taken out of its schema.
			delete(tool, "outputSchema")
		}
		delete(tool, "execution") // It offers the tool as a task.
	}
	var err error
	if page["tools"], err = json.Marshal(tools); err != nil {
		return nil, err
	}
	return json.Marshal(page)
}
