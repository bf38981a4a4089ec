package mcpproxy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/libacs/libacs/internal/jsonpath"
	"github.com/libacs/libacs/internal/service"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// guard is the policy's side of the proxy. It knows nothing of connections.
type guard struct {
	Config
	runtime    *service.Runtime
	hasCatalog bool
}

func newGuard(config Config) (*guard, error) {
	g := &guard{
		Config:     config,
		runtime:    service.FromEngine(config.Engine, service.Host{Getenv: os.Getenv}),
		hasCatalog: config.Engine.Manifest.Document.Get("tools").IsSet(),
	}
	if !g.Snapshot.Exists() {
		g.Snapshot = value.Object(nil)
	}
	var unbound []wire.Point
	for _, name := range []wire.Point{wire.PreToolCall, wire.PostToolCall} {
		if point := config.Engine.Points[name]; point == nil {
			unbound = append(unbound, name)
		} else if point.ToolNameFrom != nil {
			g.hasCatalog = true
		}
	}
	switch {
	case len(unbound) == 2:
		return nil, errors.New("the manifest binds neither pre_tool_call nor post_tool_call, so nothing would be judged")
	case len(unbound) == 1 && !config.SkipUnbound:
		return nil, fmt.Errorf("the manifest does not bind %s: bind it, or leave it unjudged with --unbound-points skip", unbound[0])
	}
	return g, nil
}

func (g *guard) binds(point wire.Point) bool { return g.Engine.Points[point] != nil }

func (g *guard) lists(tool string) bool {
	return !g.hasCatalog || g.Engine.Manifest.Tools[tool].Exists()
}

// visibleTools edits a tools/list result. It keeps each schema's bytes, because
// the order of properties matters to a model.
func (g *guard) visibleTools(result json.RawMessage) (json.RawMessage, error) {
	var page map[string]json.RawMessage
	tools := []map[string]json.RawMessage{}
	if err := errors.Join(json.Unmarshal(result, &page), json.Unmarshal(page["tools"], &tools)); err != nil {
		return nil, err
	}
	tools = slices.DeleteFunc(tools, func(tool map[string]json.RawMessage) bool {
		var name string
		return json.Unmarshal(tool["name"], &name) != nil || !g.lists(name)
	})
	for _, tool := range tools {
		if g.binds(wire.PostToolCall) {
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

func (g *guard) evaluate(ctx context.Context, point wire.Point, snapshot value.Value) *wire.Result {
	_, result := g.runtime.Evaluate(ctx, nil, raw(object{"intervention_point": value.String(string(point)), "snapshot": snapshot}))
	return result
}

// operate runs one of the host operations that the SDKs use too.
func (g *guard) operate(ctx context.Context, name string, arguments object) value.Value {
	// An unreadable answer is absent, which every caller takes for a block.
	answer, _ := value.Parse(g.runtime.Call(ctx, nil, name, raw(arguments)))
	return answer
}

func judgedInput(result *wire.Result) value.Value {
	return value.Object(object{"policy_input": result.PolicyInput.Value()})
}

// transformed returns the snapshot with a result's transform in it.
func (g *guard) transformed(ctx context.Context, result *wire.Result) (value.Value, *block) {
	input := result.PolicyInput
	checked := g.operate(ctx, "write_back", object{
		"intervention_point": value.String(string(input.Point)), "transformed_policy_target": result.TransformedTarget, "judged": judgedInput(result),
	})
	target, err := jsonpath.Parse(input.TargetPath.Str(), false)
	snapshot, found := target.Replace(input.Snapshot, result.TransformedTarget)
	if !checked.Get("edits").Exists() || err != nil || !found {
		return snapshot, blockFrom(input.Point, checked.Get("result"), wire.TransformInvalid)
	}
	return snapshot, nil
}
