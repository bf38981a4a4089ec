package stream

import (
	"slices"
	"strings"

	"github.com/libacs/libacs/wire/value"
)

// WithoutStaleCopies returns a transformed value without the members that still spell
// out text which the transform changed, such as a response's logprobs. It looks at any
// depth, since frameworks wrap a provider's answer in shapes of their own.
func WithoutStaleCopies(original, transformed value.Value) value.Value {
	return withoutStaleCopies(&tree{value: original}, transformed)
}

func withoutStaleCopies(was *tree, now value.Value) value.Value {
	switch {
	case now == was.value:
		return now
	case now.Kind() == value.KindArray:
		items := elementsOf(now)
		for i, item := range items {
			items[i] = withoutStaleCopies(was.element(i), item)
		}
		return value.Array(items...)
	case now.Kind() != value.KindObject:
		return now
	}
	object := membersOf(now)
	for name, member := range object {
		object[name] = withoutStaleCopies(was.member(name), member)
	}
	if slices.ContainsFunc(textMembers, func(name string) bool { return object[name] != was.member(name).value }) {
		withoutTokens(object)
	}
	// Client libraries and some servers repeat the text here.
	if repeated := object["output_text"]; object["output"].Kind() == value.KindArray && object["output"] != was.member("output").value &&
		repeated.Kind() == value.KindString && repeated == was.member("output_text").value {
		object["output_text"] = value.String(outputText(object["output"]))
	}
	return value.Object(object)
}

// textMembers hold the text that the tokens beside them spell.
var textMembers = []string{"message", "text", "content", "content_blocks", "refusal"}

func withoutTokens(object members) {
	for _, name := range []string{"logprobs", "token_ids"} {
		if tokens := object[name]; name == "logprobs" && tokens.Kind() == value.KindArray {
			object[name] = value.Array()
		} else if tokens.Kind() == value.KindArray || tokens.Kind() == value.KindObject {
			object[name] = value.Null()
		}
	}
	// LangChain and OpenAI Agents keep the provider's members one level down.
	for _, name := range []string{"response_metadata", "providerData"} {
		if object[name].Kind() == value.KindObject {
			inner := membersOf(object[name])
			withoutTokens(inner)
			object[name] = value.Object(inner)
		}
	}
}

func outputText(output value.Value) string {
	var text strings.Builder
	for _, item := range output.Elements() {
		for _, part := range item.Get("content").Elements() {
			if part.Get("type").Str() == "output_text" {
				text.WriteString(part.Get("text").Str())
			}
		}
	}
	return text.String()
}
