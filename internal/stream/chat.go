package stream

import (
	"cmp"
	"errors"

	"github.com/libacs/libacs/wire/value"
)

const chunkObject = "chat.completion.chunk"

var (
	chunkRule = rule{members: map[string]rule{
		"id": {policy: first}, "created": {policy: first}, "model": {policy: first},
		"system_fingerprint": {policy: first}, "service_tier": {policy: last},
		"usage": {policy: counted}, "timings": {policy: counted},
	}}
	choiceRule = rule{members: map[string]rule{
		"delta": {policy: joined, members: map[string]rule{
			"annotations": {policy: listed}, "channel": {policy: last}, "reasoning_details": {policy: joined, byType: true},
		}},
		"finish_reason": {policy: last}, "native_finish_reason": {policy: last},
		"logprobs": {policy: listed}, "token_ids": {policy: listed},
		"content_filter_results": {policy: worst}, "content_filter_offsets": {policy: counted},
	}}
)

// chat assembles OpenAI chat completion chunks.
type chat struct {
	extras           *extras
	response, choice merged
	// wholeCalls counts the tool calls that came without an index.
	wholeCalls   int
	hasFragments bool
}

func newChat(kept *extras) assembler { return &chat{extras: kept} }

func (c *chat) add(event value.Value) error {
	chunk := membersOf(event)
	choices, err := objectsOf(take(chunk, "choices"), "choices")
	if err != nil {
		return err
	}
	c.extras.keep("obfuscation", take(chunk, "obfuscation"))
	if object := take(chunk, "object"); object.Str() != chunkObject {
		c.extras.keep("object", object)
	}
	// Azure opens with a chunk whose id, model and time are blank.
	if chunk["created"] == number(0) && isEmpty(chunk["id"]) {
		delete(chunk, "created")
	}
	if err := c.response.addMembers(value.Object(chunk), chunkRule, c.extras); err != nil {
		return err
	}
	if len(choices) == 0 {
		return nil
	}
	if len(choices) > 1 || !isFirstChoice(choices[0]) {
		return errors.New("only a stream with one choice can be assembled; leave n at 1")
	}
	choice, err := c.numberWholeCalls(choices[0])
	if err != nil {
		return err
	}
	return c.choice.addMembers(choice, choiceRule, c.extras)
}

// numberWholeCalls serves Gemini, which sends each tool call whole and without an
// index. Clients differ in what they would add to such a call, so fragments may not
// come beside it.
func (c *chat) numberWholeCalls(choice value.Value) (value.Value, error) {
	delta, earlier := choice.Get("delta"), c.wholeCalls
	calls := elementsOf(delta.Get("tool_calls"))
	for i, call := range calls {
		if call.Get("index").IsSet() || !isWholeCall(call) {
			c.hasFragments = true
			continue
		}
		calls[i] = call.With("index", number(c.wholeCalls))
		c.wholeCalls++
	}
	switch {
	case c.hasFragments && c.wholeCalls > 0:
		return choice, errors.New("a tool call has no index, and another comes in fragments")
	case c.wholeCalls == earlier:
		return choice, nil
	}
	return choice.With("delta", delta.With("tool_calls", value.Array(calls...))), nil
}

func isWholeCall(call value.Value) bool {
	function := call.Get("function")
	arguments, err := value.Parse([]byte(function.Get("arguments").Str()))
	return err == nil && arguments.Kind() == value.KindObject && function.Get("name").Str() != ""
}

func isFirstChoice(choice value.Value) bool {
	index := choice.Get("index")
	return !index.IsSet() || index == number(0)
}

func (c *chat) finish() (value.Value, error) {
	response, choice := c.response.memberValues(), c.choice.memberValues()
	delta := take(choice, "delta")
	message := membersOf(delta)
	switch {
	case choice["message"].Exists():
		return value.Value{}, errors.New("a chunk has a whole message in place of a delta")
	case !isOptional(delta, value.KindObject):
		return value.Value{}, errors.New("delta is not an object")
	case !isOptional(message["content"], value.KindString) || !isOptional(choice["finish_reason"], value.KindString):
		return value.Value{}, errors.New("content and finish_reason must be strings or null")
	}
	calls, err := objectsOf(message["tool_calls"], "tool_calls")
	if err != nil {
		return value.Value{}, err
	}
	for i, call := range calls {
		if calls[i], err = completeToolCall(call); err != nil {
			return value.Value{}, err
		}
	}
	if len(calls) > 0 {
		message["tool_calls"] = value.Array(calls...)
	}
	message["role"] = cmp.Or(message["role"], value.String("assistant"))
	message["content"] = cmp.Or(message["content"], value.String(""))
	choice["index"], choice["message"] = number(0), value.Object(message)
	choice["finish_reason"] = cmp.Or(choice["finish_reason"], value.Null())
	response["object"], response["choices"] = value.String("chat.completion"), value.Array(value.Object(choice))
	return value.Object(response), nil
}

// completeToolCall gives merged fragments the shape of a call that was not streamed.
func completeToolCall(fragments value.Value) (value.Value, error) {
	call := membersOf(fragments)
	if _, indexed := asIndex(take(call, "index")); !indexed {
		return value.Value{}, errors.New("a tool call has no index")
	}
	function, blank := membersOf(call["function"]), value.String("")
	valid := isOptional(call["function"], value.KindObject)
	for _, text := range []value.Value{call["id"], call["type"], function["name"], function["arguments"]} {
		valid = valid && isOptional(text, value.KindString)
	}
	if !valid {
		return value.Value{}, errors.New("a tool call's id, type, function.name and function.arguments must be strings")
	}
	call["id"], call["type"] = cmp.Or(call["id"], blank), cmp.Or(call["type"], value.String("function"))
	if call["type"].Str() == "function" {
		function["name"], function["arguments"] = cmp.Or(function["name"], blank), cmp.Or(function["arguments"], blank)
		call["function"] = value.Object(function)
	}
	return value.Object(call), nil
}

// synthesizeChat returns one chunk with the whole message, and then the usage and
// any error in chunks of their own, where clients look for them.
func synthesizeChat(response value.Value) ([]value.Value, error) {
	chunk := membersOf(response)
	choices, err := objectsOf(chunk["choices"], "choices")
	if err != nil || len(choices) != 1 || !isFirstChoice(choices[0]) {
		return nil, errors.New("choices must hold one choice, with index 0")
	}
	choice, err := streamedChoice(choices[0])
	if err != nil {
		return nil, err
	}
	usage, failure := take(chunk, "usage"), take(chunk, "error")
	chunk["object"], chunk["choices"] = value.String(chunkObject), value.Array(choice)
	events := []value.Value{value.Object(chunk)}
	if usage.IsSet() {
		events = append(events, value.Object(members{
			"id": chunk["id"], "created": chunk["created"], "model": chunk["model"], "object": chunk["object"],
			"system_fingerprint": chunk["system_fingerprint"], "choices": value.Array(), "usage": usage,
		}))
	}
	if failure.IsSet() {
		events = append(events, value.Object(members{"error": failure}))
	}
	return events, nil
}

func streamedChoice(whole value.Value) (value.Value, error) {
	choice := membersOf(whole)
	message := take(choice, "message")
	delta := membersOf(message)
	if message.Kind() != value.KindObject || !isOptional(delta["content"], value.KindString) {
		return value.Value{}, errors.New("the choice needs a message whose content is a string or null")
	}
	calls, err := objectsOf(take(delta, "tool_calls"), "tool_calls")
	if err != nil {
		return value.Value{}, err
	}
	for i, call := range calls {
		if index := call.Get("index"); index.IsSet() && index != number(i) {
			return value.Value{}, errors.New("a tool call's index is not its position")
		}
		calls[i] = call.With("index", number(i))
	}
	finishReason := "stop"
	if len(calls) > 0 {
		delta["tool_calls"], finishReason = value.Array(calls...), "tool_calls"
	}
	if !choice["finish_reason"].IsSet() {
		choice["finish_reason"] = value.String(finishReason)
	}
	if !delta["content"].IsSet() {
		delete(delta, "content")
	}
	delta["role"] = cmp.Or(delta["role"], value.String("assistant"))
	choice["index"], choice["delta"] = number(0), value.Object(delta)
	return value.Object(choice), nil
}
