package stream

import (
	"strings"

	"github.com/libacs/libacs/wire/value"
)

// WithoutStaleCopies returns a transformed response without the members that still
// spell out text which the transform changed, such as its logprobs. A value that is
// not a chat completion or a Responses object comes back as it is.
func WithoutStaleCopies(original, transformed value.Value) value.Value {
	if transformed.Kind() != value.KindObject {
		return transformed
	}
	was, now := &tree{value: original}, membersOf(transformed)
	now["choices"] = eachChanged(was.member("choices"), now["choices"], withoutChoiceTokens)
	if output := was.member("output"); now["output"] != output.value && now["output"].Kind() == value.KindArray {
		now["output"] = eachChanged(output, now["output"], func(item *tree, changed members) {
			changed["content"] = eachChanged(item.member("content"), changed["content"], withoutPartTokens)
		})
		// Client libraries and some servers repeat the text here.
		if repeated := now["output_text"]; repeated.Kind() == value.KindString && repeated == was.member("output_text").value {
			now["output_text"] = value.String(outputText(now["output"]))
		}
	}
	return value.Object(now)
}

// eachChanged returns a list after clean has edited each object in it that the transform changed.
func eachChanged(was *tree, list value.Value, clean func(was *tree, now members)) value.Value {
	if list.Kind() != value.KindArray || list == was.value {
		return list
	}
	items := elementsOf(list)
	for i, item := range items {
		if item.Kind() == value.KindObject && item != was.element(i).value {
			edited := membersOf(item)
			clean(was.element(i), edited)
			items[i] = value.Object(edited)
		}
	}
	return value.Array(items...)
}

func withoutChoiceTokens(was *tree, choice members) {
	if choice["message"] == was.member("message").value && choice["text"] == was.member("text").value {
		return
	}
	for _, name := range []string{"logprobs", "token_ids"} {
		if choice[name].IsSet() {
			choice[name] = value.Null()
		}
	}
}

func withoutPartTokens(was *tree, part members) {
	if !isEmpty(part["logprobs"]) && part["text"] != was.member("text").value {
		part["logprobs"] = value.Array()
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
