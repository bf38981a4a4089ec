package gateway

import (
	"cmp"
	"crypto/rand"
	"slices"
	"strings"

	"github.com/libacs/libacs/wire/value"
)

// itemCall reads any item that asks the client to act. The calls that a provider makes itself have no call_id.
func itemCall(item value.Value) (call, bool) {
	kind := item.Get("type").Str()
	tool, isCall := strings.CutSuffix(kind, "_call")
	if kind != "function_call" && kind != "mcp_approval_request" && (!isCall || !item.Get("call_id").IsSet()) {
		return call{}, false
	}
	name := cmp.Or(item.Get("name").Str(), tool)
	if space := item.Get("namespace").Str(); space != "" && space != name {
		name = space + "." + name
	}
	c := callIn(item, cmp.Or(item.Get("call_id"), item.Get("id")), name, "arguments", "input", "action", "actions", "operation")
	if slices.Contains([]string{"function_call", "custom_tool_call", "shell_call", "apply_patch_call"}, kind) {
		c.answeredBy = kind + "_output"
	}
	return c, true
}

// outputShapes has the items whose output is no text.
var outputShapes = map[string]func(text string) value.Value{
	"shell_call_output": func(text string) value.Value {
		return value.Array(value.MustParse(`{"stdout":"","outcome":{"type":"exit","exit_code":1}}`).With("stderr", value.String(text)))
	},
	"tool_search_output":   func(string) value.Value { return value.Array() },
	"computer_call_output": func(string) value.Value { return value.Value{} },
}

func refusalOf(c call, text string) value.Value {
	item := object{"type": value.String(c.answeredBy), "call_id": c.id, "output": value.String(text)}
	if saying := outputShapes[c.answeredBy]; saying != nil {
		item["output"] = saying(text)
	} else if c.answeredBy == "apply_patch_call_output" {
		item["status"] = value.String("failed")
	}
	return value.Object(item)
}

func editItemCalls(response value.Value, judge callJudge) value.Value {
	return sift(response.Get("output"), itemCall, judge).into(response, "output", func(text value.Value) value.Value {
		part := value.Object(object{"type": value.String("output_text"), "text": text, "annotations": value.Array()})
		note := value.MustParse(`{"type":"message","role":"assistant","status":"completed"}`)
		return note.With("id", value.String("msg_acs"+rand.Text())).With("content", value.Array(part))
	})
}

func editItemResults(request value.Value, judge resultJudge) value.Value {
	calls := map[value.Value]value.Value{}
	return editList(request, "input", func(item value.Value) value.Value {
		if c, isCall := itemCall(item); isCall {
			calls[c.id] = c.value()
		}
		kind, member := item.Get("type").Str(), "output"
		if !strings.HasSuffix(kind, "_call_output") && (!strings.HasSuffix(kind, "_output") || !item.Get("call_id").IsSet()) {
			return item
		}
		if kind == "tool_search_output" {
			member = "tools"
		}
		id := cmp.Or(item.Get("call_id"), item.Get("id"))
		content, _ := judge(result{id: id, call: calls[id], content: item.Get(member), failed: item.Get("status").Str() == "failed", saying: outputShapes[kind]})
		return item.With(member, content)
	})
}
