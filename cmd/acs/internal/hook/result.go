package hook

import (
	"slices"
	"strings"

	"github.com/libacs/libacs/wire/value"
)

// A policy sees a result as {text, details}: the text that the model reads, and the rest in the agent's own shape.

// textPlaces are where the agents' tools have that text.
var textPlaces = [][]string{{}, {"stdout"}, {"file", "content"}, {"llmContent"}, {"textResultForLlm"}, {"text_result_for_llm"}, {"content"}, {"result"}}

func memberAt(holder value.Value, place []string) value.Value {
	for _, name := range place {
		holder = holder.Get(name)
	}
	return holder
}

func withMemberAt(holder value.Value, place []string, member value.Value) value.Value {
	if len(place) == 0 {
		return member
	}
	return holder.With(place[0], withMemberAt(holder.Get(place[0]), place[1:], member))
}

// textOf reads a string, or a list that has only blocks of text.
func textOf(content value.Value) (text string, ok bool) {
	if content.Kind() != value.KindArray {
		return content.AsString()
	}
	var texts []string
	for _, block := range content.Elements() {
		text, isText := block.Get("text").AsString()
		if !isText || block.With("type", value.Value{}) != value.Object(object{"text": value.String(text)}) {
			return "", false
		}
		texts = append(texts, text)
	}
	return strings.Join(texts, "\n"), true
}

// textPlace is nil if a response has none.
func textPlace(response value.Value) []string {
	for _, place := range textPlaces {
		if _, isText := textOf(memberAt(response, place)); isText {
			return place
		}
	}
	return nil
}

func (e *event) shownResult() value.Value {
	response, text := e.response, ""
	if e.agent == gemini {
		// This is for the screen alone.
		response = response.With("returnDisplay", value.Value{})
	}
	if place := textPlace(response); place != nil {
		text, _ = textOf(memberAt(response, place))
		response = withMemberAt(response, place, value.Value{})
	}
	return value.Object(object{"text": value.String(text), "details": response})
}

// asText is a changed result for an agent that takes only a text in its place.
func asText(result value.Value) string {
	text, isText := result.AsString()
	if isText {
		return text
	}
	text = result.Get("text").Str()
	details := result.Get("details")
	for _, said := range []string{"resultType", "result_type"} {
		if details.Get(said).Exists() {
			details = details.With(said, value.Value{})
		}
	}
	if details.IsSet() && details != value.Object(nil) {
		text = strings.TrimPrefix(text+"\n"+details.JSON(), "\n")
	}
	return text
}

// shapeKeys name members by which Claude Code tells one shape of result from another.
var shapeKeys = []string{"type", "mode", "cellType", "cell_type", "edit_mode"}

// blanked keeps a value's shape and none of its text.
func blanked(given value.Value) value.Value {
	switch given.Kind() {
	case value.KindString:
		return value.String("")
	case value.KindArray:
		var elements []value.Value
		for _, element := range given.Elements() {
			elements = append(elements, blanked(element))
		}
		return value.Array(elements...)
	case value.KindObject:
		members := object{}
		for name, member := range given.Members() {
			if members[name] = member; member.Kind() != value.KindString || !slices.Contains(shapeKeys, name) {
				members[name] = blanked(member)
			}
		}
		return value.Object(members)
	}
	return given
}

// inOwnShape returns a changed result as Claude Code takes it. Given any other shape, that sends the original.
func (e *event) inOwnShape(result value.Value) (response value.Value, ok bool) {
	text, details, place := result.Get("text"), result.Get("details"), textPlace(e.response)
	if text.Kind() != value.KindString || place == nil && text.Str() != "" || blanked(details) != blanked(e.shownResult().Get("details")) {
		return response, false
	}
	if place == nil {
		return details, true
	}
	if memberAt(e.response, place).Kind() == value.KindArray {
		text = value.Array(value.Object(object{"type": value.String("text"), "text": text}))
	}
	return withMemberAt(details, place, text), true
}

// saying returns a result for Claude Code that has nothing but a text. It is not sure that
// the agent takes it if the tool is one whose shape has not been tried.
func (e *event) saying(text string) (response value.Value, isSure bool) {
	one := value.Int(1)
	switch {
	case strings.HasPrefix(e.tool.name, "mcp_"):
		return value.String(text), true
	case e.toolName == "Read":
		file := object{"filePath": value.String(""), "content": value.String(text), "numLines": one, "startLine": one, "totalLines": one}
		return value.Object(object{"type": value.String("text"), "file": value.Object(file)}), true
	}
	response = blanked(e.response)
	if place := textPlace(response); place != nil && memberAt(response, place).Kind() == value.KindString {
		response = withMemberAt(response, place, value.String(text))
	}
	return response, response.Exists() && slices.Contains([]string{"Bash", "Grep", "Glob", "Write", "Edit", "NotebookEdit"}, e.toolName)
}
