package mcpproxy

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/libacs/libacs/cmd/acs/internal/mcplink"
	"github.com/libacs/libacs/cmd/acs/internal/pins"
	"github.com/libacs/libacs/cmd/acs/internal/proxying"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// A server need not say that its tools have changed, so the proxy asks again after this long.
const listingLife = 10 * time.Second

var errUnreadable = errors.New("the MCP server's answer cannot be read")

// listing has each tool's definitions as the server last gave them. A name can come twice.
type listing struct {
	mu    sync.Mutex
	tools map[string]listed
}

type listed struct {
	definitions []value.Value
	at          time.Time
}

func (l *listing) note(tools []value.Value) {
	now, page := time.Now(), map[string]listed{}
	for _, tool := range tools {
		name := tool.Get("name").Str()
		page[name] = listed{append(page[name].definitions, pins.Definition(tool)), now}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for name, earlier := range l.tools {
		if _, isNew := page[name]; !isNew && now.Sub(earlier.at) < listingLife {
			page[name] = earlier
		}
	}
	l.tools = page
}

func (l *listing) forget() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tools = nil
}

func (l *listing) fresh(name string) []value.Value {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.tools[name].at) < listingLife {
		return l.tools[name].definitions
	}
	return nil
}

// definitions asks the server unless it has listed the tool of late.
func (c *toolCall) definitions(ctx context.Context) ([]value.Value, error) {
	if known := c.listed.fresh(c.name()); known != nil {
		return known, nil
	}
	tools, err := mcplink.AllTools(without(c.meta(), "progressToken"), func(method string, params value.Value) (*jsonrpc.Response, error) {
		return c.server.call(ctx, method, json.RawMessage(params.JSON()))
	})
	c.listed.note(tools)
	return c.listed.fresh(c.name()), err
}

// visibleTools edits a tools/list result. It keeps each schema's bytes, because
// the order of properties matters to a model.
func (p *proxy) visibleTools(result json.RawMessage) (json.RawMessage, error) {
	var page map[string]json.RawMessage
	var given []json.RawMessage
	if json.Unmarshal(proxying.Mend(result), &page) != nil || json.Unmarshal(page["tools"], &given) != nil {
		return nil, errUnreadable
	}
	approves, err := p.readPins()
	if err != nil {
		return nil, errors.New("the pins cannot be read, so no tool is offered")
	}
	offered, visible, all := catalogOf(p.Runtime()), []map[string]json.RawMessage{}, []value.Value{}
	for _, text := range given {
		var members map[string]json.RawMessage
		tool, _ := value.Parse(text)
		name, isNamed := tool.Get("name").AsString()
		needsTasks := tool.Get("execution").Get("taskSupport").Str() == "required"
		if !isNamed || needsTasks || !offered.lists(name) || json.Unmarshal(text, &members) != nil {
			continue
		}
		if all = append(all, tool); !approves(tool) {
			p.reportUnpinned(name)
			continue
		}
		if offered.Points[wire.PostToolCall] != nil {
			// A client rejects a result that a transform has taken out of its schema.
			delete(members, "outputSchema")
		}
		delete(members, "execution") // It offers the tool as a task.
		visible = append(visible, members)
	}
	p.listed.note(all)
	if page["tools"], err = json.Marshal(visible); err != nil {
		return nil, errUnreadable
	}
	return json.Marshal(page)
}

func (p *proxy) readPins() (approves func(tool value.Value) bool, _ error) {
	if p.Pins == nil {
		return func(value.Value) bool { return true }, nil
	}
	set, err := p.Pins.Read()
	if err != nil {
		p.Log.Error("every tool is refused", "error", err)
	}
	return set.Approves, err
}

const unpinnedDetail = "the tool is new or has changed since it was pinned; review it with acs pins"

func unpinned() *block {
	return failure(wire.PreToolCall, "tool_not_pinned", unpinnedDetail).noting("The tool has changed since it was approved, and waits for a review.")
}

// reportUnpinned leaves a line for a hidden tool, which no client will call.
func (p *proxy) reportUnpinned(name string) {
	runtime := p.Runtime()
	// The log names a tool only if the manifest does.
	if !catalogOf(runtime).Manifest.Tools[name].Exists() {
		name = ""
	}
	p.Log.Warn("hid a tool: "+unpinnedDetail, "tool", name)
	p.audit(runtime, "", value.Object(object{"name": value.String(name)}), unpinned())
}
