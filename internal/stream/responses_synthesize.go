package stream

import (
	"errors"
	"maps"
	"slices"

	"github.com/libacs/libacs/wire/value"
)

// responseEvents is a Responses stream being written.
type responseEvents []value.Value

func (e *responseEvents) emit(eventType string, bodies ...members) {
	event := members{}
	for _, body := range bodies {
		maps.Copy(event, body)
	}
	event["type"], event["sequence_number"] = value.String(eventType), number(len(*e))
	*e = append(*e, value.Object(event))
}

func synthesizeResponses(whole value.Value) ([]value.Value, error) {
	response := membersOf(whole)
	output, err := objectsOf(response["output"], "output")
	if err != nil || !response["output"].IsSet() {
		return nil, errors.New("output must be a list of items")
	}
	var events responseEvents
	opening := maps.Clone(response)
	opening["status"], opening["output"] = value.String("in_progress"), value.Array()
	for _, name := range []string{"usage", "error", "incomplete_details", "completed_at", "output_text"} {
		if opening[name].Exists() {
			opening[name] = value.Null()
		}
	}
	events.emit("response.created", members{"response": value.Object(opening)})
	events.emit("response.in_progress", members{"response": value.Object(opening)})
	for i, item := range output {
		events.emitItem(i, item)
	}
	switch status := response["status"].Str(); {
	case slices.Contains(finalStates, status):
		events.emit("response."+status, members{"response": value.Object(response)})
	case response["error"].Kind() == value.KindObject:
		events.emit("error", membersOf(response["error"]))
	default:
		events.emit("response.completed", members{"response": value.Object(response)})
	}
	return events, nil
}

func (e *responseEvents) emitItem(index int, item value.Value) {
	position := members{"output_index": number(index)}
	at := members{"output_index": number(index), "item_id": item.Get("id")}
	opening := membersOf(blanked(item, partList{}))
	if opening["status"].IsSet() {
		opening["status"] = value.String("in_progress")
	}
	var lists []partList
	for _, list := range []partList{summaryParts, contentParts} {
		if parts, err := objectsOf(opening[list.name], list.name); err == nil && len(parts) > 0 {
			opening[list.name], lists = value.Array(), append(lists, list)
		}
	}
	e.emit("response.output_item.added", position, members{"item": value.Object(opening)})
	e.emitText(at, item, partList{})
	for _, list := range lists {
		for i, part := range item.Get(list.name).Elements() {
			partAt := maps.Clone(at)
			partAt[list.indexName] = number(i)
			e.emit(list.event+".added", partAt, members{"part": blanked(part, list)})
			e.emitText(partAt, part, list)
			e.emit(list.event+".done", partAt, members{"part": part})
		}
	}
	e.emit("response.output_item.done", position, members{"item": item})
}

// textOf finds the member of an item, or of a part in list, that streams as deltas.
func textOf(owner value.Value, list partList) (streamedText, bool) {
	ownerType := owner.Get("type").Str()
	for _, text := range streamedTexts {
		if text.owner == ownerType && text.list == list {
			return text, owner.Get(text.member).Kind() == value.KindString
		}
	}
	return streamedText{}, false
}

// blanked returns an item or part as it is before its deltas.
func blanked(owner value.Value, list partList) value.Value {
	if text, streams := textOf(owner, list); streams {
		return owner.With(text.member, value.String(""))
	}
	return owner
}

func (e *responseEvents) emitText(at members, owner value.Value, list partList) {
	text, streams := textOf(owner, list)
	if !streams {
		return
	}
	content := owner.Get(text.member)
	delta, done := members{"delta": content}, members{text.member: content}
	switch text.owner {
	case "output_text":
		delta["logprobs"], done["logprobs"] = value.Array(), value.Array()
	case "function_call":
		done["name"] = owner.Get("name")
	}
	e.emit(text.event+".delta", at, delta)
	e.emit(text.event+".done", at, done)
}
