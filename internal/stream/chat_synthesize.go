package stream

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/libacs/libacs/wire/value"
)

// chatTexts are the members of a message, beside its content, that people read as they arrive.
var chatTexts = []string{"reasoning_content", "reasoning", "refusal"}

// spellChat gives one chunk with the whole message, and then the usage and any error in
// chunks of their own, where clients look for them. Texts that are apart come first.
func spellChat(response value.Value, form layout) ([]piece, error) {
	chunk := membersOf(response)
	choices, err := objectsOf(chunk["choices"], "choices")
	if err != nil || len(choices) != 1 || !isFirstChoice(choices[0]) {
		return nil, errors.New("choices must hold one choice, with index 0")
	}
	choice, delta, err := streamedChoice(choices[0])
	if err != nil {
		return nil, err
	}
	chunk["object"] = value.String(chunkObject)
	usage, failure := take(chunk, "usage"), take(chunk, "error")
	// Some clients take these from the first chunk alone.
	envelope, opening := chatEnvelope{}, maps.Clone(chunk)
	maps.DeleteFunc(opening, func(_ string, member value.Value) bool {
		return member.Kind() != value.KindString && member.Kind() != value.KindNumber
	})
	for _, name := range []string{"id", "created", "model", "object", "system_fingerprint"} {
		envelope[name] = chunk[name]
	}
	var pieces []piece
	if form.apart || delta["content"].Kind() == value.KindArray {
		pieces = append([]piece{chatEnvelope(opening).opener(delta)}, envelope.takeTexts(delta)...)
	}
	choice["delta"] = value.Object(delta)
	chunk["choices"] = value.Array(value.Object(choice))
	pieces = append(pieces, piece{event: value.Object(chunk)})
	if usage.IsSet() {
		pieces = append(pieces, piece{event: envelope.with(members{"choices": value.Array(), "usage": usage})})
	}
	if failure.IsSet() {
		pieces = append(pieces, piece{event: value.Object(members{"error": failure})})
	}
	return pieces, nil
}

// chatEnvelope has the members that every chunk repeats.
type chatEnvelope members

func (e chatEnvelope) with(others members) value.Value {
	maps.Copy(others, e)
	return value.Object(others)
}

func (e chatEnvelope) chunkOf(delta members) value.Value {
	choice := members{"index": number(0), "delta": value.Object(delta), "finish_reason": value.Null()}
	return e.with(members{"choices": value.Array(value.Object(choice))})
}

func (e chatEnvelope) chunk(name string, member value.Value) value.Value {
	return e.chunkOf(members{name: member})
}

// opener takes the role, which clients would join like a text if it came twice.
func (e chatEnvelope) opener(delta members) piece {
	first := members{"role": take(delta, "role")}
	// OpenAI's Python client fails on a second list of parts, unless a string came first.
	if delta["content"].Kind() == value.KindArray {
		first["content"] = value.String("")
	}
	return piece{kind: opener, key: "role", text: first["role"].JSON(), event: e.chunkOf(first)}
}

func (e chatEnvelope) text(key, lane, name string, text value.Value) piece {
	delta := func(text string) value.Value { return e.chunk(name, value.String(text)) }
	return piece{kind: textual, key: key, lane: lane, member: name, text: text.Str(), delta: delta}
}

func (e chatEnvelope) takeTexts(delta members) (pieces []piece) {
	for _, name := range chatTexts {
		if delta[name].Kind() == value.KindString {
			pieces = append(pieces, e.text(name, name+" of the message", name, take(delta, name)))
		}
	}
	content := take(delta, "content")
	if content.Kind() == value.KindString {
		return append(pieces, e.text(contentKey(0, 0), answerLane, "content", content))
	}
	for i, part := range content.Elements() {
		switch {
		case isPlainText(part):
			pieces = append(pieces, e.text(contentKey(i, 0), answerLane, "content", part.Get("text")))
		case part.Get("thinking").Index(0).Exists():
			pieces = append(pieces, e.thoughts(i, part)...)
		default:
			pieces = append(pieces, piece{kind: barrier, event: e.chunk("content", value.Array(part))})
		}
	}
	return pieces
}

func (e chatEnvelope) thoughts(index int, part value.Value) (pieces []piece) {
	empty := part.With("thinking", value.Value{})
	chunk := func(thought value.Value) value.Value {
		return e.chunk("content", value.Array(empty.With("thinking", value.Array(thought))))
	}
	delta := func(text string) value.Value { return chunk(textPart(value.String(text))) }
	for i, thought := range part.Get("thinking").Elements() {
		if isPlainText(thought) {
			pieces = append(pieces, piece{kind: textual, key: contentKey(index, i), lane: reasoningLane, member: "text", text: thought.Get("text").Str(), delta: delta})
		} else {
			pieces = append(pieces, piece{kind: barrier, event: chunk(thought)})
		}
	}
	return pieces
}

func contentKey(part, thought int) string { return fmt.Sprintf("content[%d][%d]", part, thought) }

func textPart(text value.Value) value.Value { return typedEvent("text", members{"text": text}) }

func isPlainText(part value.Value) bool {
	return part.Get("text").Kind() == value.KindString && part == textPart(part.Get("text"))
}

func isContent(content value.Value) bool {
	_, err := objectsOf(content, "content")
	return err == nil || content.Kind() == value.KindString
}

func streamedChoice(whole value.Value) (choice, delta members, err error) {
	choice = membersOf(whole)
	message := take(choice, "message")
	if delta = membersOf(message); message.Kind() != value.KindObject || !isContent(delta["content"]) {
		return nil, nil, errors.New("the choice needs a message whose content is a list of parts, a string or null")
	}
	calls, err := objectsOf(take(delta, "tool_calls"), "tool_calls")
	if err != nil {
		return nil, nil, err
	}
	for i, call := range calls {
		if !slices.Contains([]value.Value{{}, value.Null(), number(i)}, call.Get("index")) {
			return nil, nil, errors.New("a tool call's index is not its position")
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
	choice["index"], delta["role"] = number(0), cmp.Or(delta["role"], value.String("assistant"))
	return choice, delta, nil
}

func chatFailure(kind string, code, message value.Value) value.Value {
	return value.Object(members{"error": typedEvent(kind, members{"code": code, "message": message, "param": value.Null()})})
}
