package gateway

import (
	"cmp"
	"crypto/rand"
	"slices"
	"strings"

	"github.com/libacs/libacs/internal/respell"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// api says where a provider's bodies have tool calls and their results.
type api struct {
	format wire.StreamFormat
	// editCalls hands on each call of a response with its new arguments, or puts its refusal in its place.
	editCalls func(response value.Value, judge callJudge) value.Value
	// editResults gives each result of a request its new content.
	editResults func(request value.Value, judge resultJudge) value.Value
}

type (
	callJudge   func(call) (args value.Value, refusal string)
	resultJudge func(result) (content value.Value, isWithheld bool)
)

var (
	chat      = api{wire.OpenAIChat, editChatCalls, editChatResults}
	responses = api{wire.OpenAIResponses, editItemCalls, editItemResults}
	messages  = api{wire.AnthropicMessages, editBlockCalls, editBlockResults}
)

type call struct {
	id   value.Value
	name string
	// args is absent if they are not JSON.
	args value.Value
	// with returns the call's place in the response, with other arguments.
	with func(args value.Value) value.Value
	// answeredBy is the type of the item that a provider which keeps the call wants for it.
	answeredBy string
}

func (c call) value() value.Value {
	return value.Object(object{"id": c.id, "name": value.String(c.name), "args": c.args})
}

type result struct {
	// call is absent unless the same request has it.
	id, call, content value.Value
	failed            bool
	// saying is set if the content cannot be a text. It returns one that says the text, or an absent value.
	saying func(text string) value.Value
}

// callIn reads the arguments from the first of these members that a holder has. "arguments" is JSON text.
func callIn(holder, id value.Value, name string, members ...string) call {
	member := members[max(slices.IndexFunc(members, func(name string) bool { return holder.Get(name).Exists() }), 0)]
	given := holder.Get(member)
	c := call{id: id, name: name, args: cmp.Or(given, value.Object(nil))}
	text, isText := given.AsString()
	if isText = isText && member == "arguments"; isText {
		c.args, _ = value.Parse([]byte(cmp.Or(strings.TrimSpace(text), "{}")))
	}
	c.with = func(args value.Value) value.Value {
		switch {
		case args == c.args:
			return holder
		case isText:
			args = value.String(string(respell.Like([]byte(strings.TrimSpace(text)), c.args, args)))
		}
		return holder.With(member, args)
	}
	return c
}

func listOf(list value.Value) (elements []value.Value) {
	for _, element := range list.Elements() {
		elements = append(elements, element)
	}
	return elements
}

// editList returns the holder with each element of a list edited.
func editList(holder value.Value, name string, edit func(value.Value) value.Value) value.Value {
	elements, isChanged := listOf(holder.Get(name)), false
	for i, element := range elements {
		elements[i] = edit(element)
		isChanged = isChanged || elements[i] != element
	}
	if !isChanged {
		return holder
	}
	return holder.With(name, value.Array(elements...))
}

// sifted is a list after its calls have been judged.
type sifted struct {
	kept []value.Value
	// refusals is empty if no call was taken out. firstCall is where the first one stood.
	refusals         string
	firstCall, calls int
}

func sift(list value.Value, read func(value.Value) (call, bool), judge callJudge) sifted {
	s, refusals := sifted{firstCall: -1}, []string{}
	for _, element := range list.Elements() {
		c, isCall := read(element)
		if !isCall {
			s.kept = append(s.kept, element)
			continue
		}
		if s.firstCall < 0 {
			s.firstCall = len(s.kept)
		}
		if args, refusal := judge(c); refusal != "" {
			refusals = append(refusals, refusal)
		} else {
			s.kept, s.calls = append(s.kept, c.with(args)), s.calls+1
		}
	}
	s.refusals = strings.Join(refusals, "\n\n")
	return s
}

// into puts the list back, with a note before its first call if any was taken out.
func (s sifted) into(holder value.Value, name string, note func(text value.Value) value.Value) value.Value {
	switch {
	case s.firstCall < 0:
		return holder
	case s.refusals != "":
		s.kept = slices.Insert(s.kept, s.firstCall, note(value.String(s.refusals)))
	}
	return holder.With(name, value.Array(s.kept...))
}

func textPart(text value.Value) value.Value {
	return value.Object(object{"type": value.String("text"), "text": text})
}

func chatCall(entry value.Value) (call, bool) {
	kind, member := "function", "arguments"
	if entry.Get("type").Str() == "custom" {
		kind, member = "custom", "input"
	}
	c := callIn(entry.Get(kind), entry.Get("id"), entry.Get(kind).Get("name").Str(), member)
	inner := c.with
	c.with = func(args value.Value) value.Value { return entry.With(kind, inner(args)) }
	return c, true
}

// olderChatCall reads a message's function_call, which came before tool_calls.
func olderChatCall(function value.Value) (call, bool) {
	return callIn(function, value.Value{}, function.Get("name").Str(), "arguments"), function.IsSet()
}

func editChatCalls(response value.Value, judge callJudge) value.Value {
	return editList(response, "choices", func(choice value.Value) value.Value {
		message := choice.Get("message")
		calls, older := sift(message.Get("tool_calls"), chatCall, judge), sift(value.Array(message.Get("function_call")), olderChatCall, judge)
		if calls.firstCall < 0 && older.firstCall < 0 {
			return choice
		}
		for i, kept := range calls.kept {
			if kept.Get("index").IsSet() {
				calls.kept[i] = kept.With("index", value.Int(int64(i)))
			}
		}
		if calls.calls > 0 {
			message = message.With("tool_calls", value.Array(calls.kept...))
		} else if calls.refusals != "" {
			message = message.With("tool_calls", value.Value{})
		}
		if older.firstCall >= 0 {
			message = message.With("function_call", value.Array(older.kept...).Index(0))
		}
		if calls.calls+older.calls == 0 {
			choice = choice.With("finish_reason", value.String("stop"))
		}
		switch content, note := message.Get("content"), calls.refusals+older.refusals; {
		case note == "":
		case content.Kind() == value.KindArray:
			message = message.With("content", value.Array(append(listOf(content), textPart(value.String(note)))...))
		case content.Str() == "":
			message = message.With("content", value.String(note))
		default:
			message = message.With("content", value.String(content.Str()+"\n\n"+note))
		}
		return choice.With("message", message)
	})
}

func editChatResults(request value.Value, judge resultJudge) value.Value {
	calls := map[value.Value]value.Value{}
	return editList(request, "messages", func(message value.Value) value.Value {
		for _, entry := range message.Get("tool_calls").Elements() {
			c, _ := chatCall(entry)
			calls[c.id] = c.value()
		}
		if c, isCall := olderChatCall(message.Get("function_call")); isCall {
			calls[c.id] = c.value()
		}
		// Servers have other names for the role, such as "ipython".
		if slices.Contains([]string{"system", "developer", "user", "assistant"}, message.Get("role").Str()) || message.Kind() != value.KindObject {
			return message
		}
		id := message.Get("tool_call_id")
		content, _ := judge(result{id: id, call: calls[id], content: message.Get("content")})
		return message.With("content", content)
	})
}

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

func blockCall(block value.Value) (call, bool) {
	if block.Get("type").Str() != "tool_use" {
		return call{}, false
	}
	return callIn(block, block.Get("id"), block.Get("name").Str(), "input"), true
}

func editBlockCalls(response value.Value, judge callJudge) value.Value {
	blocks := sift(response.Get("content"), blockCall, judge)
	if blocks.refusals != "" && blocks.calls == 0 && response.Get("stop_reason").Str() == "tool_use" {
		response = response.With("stop_reason", value.String("end_turn"))
	}
	return blocks.into(response, "content", textPart)
}

func editBlockResults(request value.Value, judge resultJudge) value.Value {
	calls := map[value.Value]value.Value{}
	return editList(request, "messages", func(message value.Value) value.Value {
		return editList(message, "content", func(block value.Value) value.Value {
			if c, isCall := blockCall(block); isCall {
				calls[c.id] = c.value()
			}
			if block.Get("type").Str() != "tool_result" {
				return block
			}
			id := block.Get("tool_use_id")
			content, isWithheld := judge(result{id: id, call: calls[id], content: block.Get("content"), failed: block.Get("is_error").IsTrue()})
			if isWithheld {
				block = block.With("is_error", value.Bool(true))
			}
			return block.With("content", content)
		})
	})
}
