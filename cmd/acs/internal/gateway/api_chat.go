package gateway

import (
	"slices"

	"github.com/libacs/libacs/wire/value"
)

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
