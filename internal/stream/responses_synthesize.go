package stream

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/libacs/libacs/wire/value"
)

func spellResponse(whole value.Value, form layout) ([]piece, error) {
	response := membersOf(whole)
	output, err := objectsOf(response["output"], "output")
	if err != nil || !response["output"].IsSet() {
		return nil, errors.New("output must be a list of items")
	}
	opening := maps.Clone(response)
	opening["status"], opening["output"] = value.String("in_progress"), value.Array()
	for _, name := range []string{"usage", "error", "incomplete_details", "completed_at", "output_text"} {
		if opening[name].Exists() {
			opening[name] = value.Null()
		}
	}
	var pieces []piece
	for _, name := range []string{"response.created", "response.in_progress"} {
		pieces = append(pieces, piece{kind: opener, key: name, event: typedEvent(name, members{"response": value.Object(opening)})})
	}
	opened := elementsOf(form.opened)
	for i, item := range inOrderOf(opened, output) {
		id := item.Get("id")
		if i < len(opened) {
			id = opened[i].Get("id")
		}
		pieces = append(pieces, itemPieces(i, id, item)...)
	}
	last := typedEvent("response.completed", members{"response": whole})
	if status := response["status"].Str(); slices.Contains(finalStates, status) {
		last = last.With("type", value.String("response."+status))
	} else if response["error"].Kind() == value.KindObject {
		last = response["error"].With("type", value.String("error"))
	}
	return append(pieces, piece{event: last}), nil
}

// openedItems returns the id and type of each item of a response.
func openedItems(response value.Value) value.Value {
	var items []value.Value
	for _, item := range response.Get("output").Elements() {
		items = append(items, value.Object(members{"id": item.Get("id"), "type": item.Get("type")}))
	}
	return value.Array(items...)
}

// inOrderOf keeps items at the places where their events began. A server's final response
// can leave out one that stayed empty, or put first one that it never streamed.
func inOrderOf(opened, output []value.Value) []value.Value {
	ordered, taken := make([]value.Value, len(opened)), make([]bool, len(output))
	for _, keyOf := range []func(value.Value) string{
		func(item value.Value) string { return item.Get("type").JSON() + item.Get("id").JSON() },
		func(item value.Value) string { return item.Get("type").JSON() },
	} {
		free := map[string][]int{}
		for at, item := range output {
			if !taken[at] {
				free[keyOf(item)] = append(free[keyOf(item)], at)
			}
		}
		for i, item := range opened {
			if places := free[keyOf(item)]; !ordered[i].Exists() && len(places) > 0 {
				ordered[i], taken[places[0]], free[keyOf(item)] = output[places[0]], true, places[1:]
			}
		}
	}
	for i, item := range opened {
		ordered[i] = cmp.Or(ordered[i], item)
	}
	for at, item := range output {
		if !taken[at] {
			ordered = append(ordered, item)
		}
	}
	return ordered
}

// position has the members that tie an event to an item or a part.
type position members

func (p position) event(eventType string, body members) value.Value {
	maps.Copy(body, p)
	return typedEvent(eventType, body)
}

func partKey(item int, list string, part int) string {
	return fmt.Sprintf("output[%d].%s[%d]", item, list, part)
}

func itemPieces(index int, id, item value.Value) []piece {
	place, at := position{"output_index": number(index)}, position{"output_index": number(index), "item_id": id}
	lane, opening := itemLanes[item.Get("type").Str()], membersOf(blanked(item, partList{}))
	if opening["status"].IsSet() {
		opening["status"] = value.String("in_progress")
	}
	pieces := append([]piece{{kind: barrier}}, at.textPieces(item, partList{}, "", "")...)
	for _, list := range []partList{summaryParts, contentParts} {
		parts, _ := objectsOf(opening[list.name], list.name)
		for i, part := range parts {
			opening[list.name] = value.Array()
			pieces = append(pieces, at.partPieces(part, list, i, partKey(index, list.name, i), lane)...)
		}
	}
	if lane != "" {
		delete(opening, "encrypted_content")
		pieces[0] = piece{kind: opener, key: partKey(index, "", 0), text: item.Get("type").JSON()}
	}
	pieces[0].event = place.event("response.output_item.added", members{"item": value.Object(opening)})
	return append(pieces, piece{event: place.event("response.output_item.done", members{"item": item})})
}

func (p position) partPieces(part value.Value, list partList, index int, key, lane string) []piece {
	at, opening := maps.Clone(p), blanked(part, list)
	at[list.indexName] = number(index)
	texts := at.textPieces(part, list, key, lane)
	added := piece{kind: barrier}
	if len(texts) > 0 && lane != "" {
		added = piece{kind: opener, key: key + " start", text: part.Get("type").JSON()}
	}
	if part.Get("type").Str() == "output_text" && len(texts) > 0 {
		opening = opening.With("annotations", value.Array())
		for i, annotation := range part.Get("annotations").Elements() {
			event := at.event("response.output_text.annotation.added", members{"annotation_index": number(i), "annotation": annotation})
			texts = slices.Insert(texts, len(texts)-1, piece{event: event})
		}
	}
	if opening.Get("logprobs").IsSet() {
		opening = opening.With("logprobs", value.Array())
	}
	added.event = at.event(list.event+".added", members{"part": opening})
	return slices.Concat([]piece{added}, texts, []piece{{event: at.event(list.event+".done", members{"part": part})}})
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

// textPieces returns a text's deltas and its end, or nothing if the owner has no such text.
func (p position) textPieces(owner value.Value, list partList, key, lane string) []piece {
	text, streams := textOf(owner, list)
	if !streams {
		return nil
	}
	var logprobs value.Value
	done := members{text.member: owner.Get(text.member)}
	switch text.owner {
	case "output_text":
		logprobs, done["logprobs"] = value.Array(), value.Array()
	case "function_call":
		done["name"] = owner.Get("name")
	}
	delta := func(content string) value.Value {
		return p.event(text.event+".delta", members{"delta": value.String(content), "logprobs": logprobs})
	}
	return []piece{
		{kind: textual, key: key, lane: lane, member: text.member, text: owner.Get(text.member).Str(), delta: delta},
		{event: p.event(text.event+".done", done)},
	}
}

// responseFailure has the members of the API's own event, and the one that its client libraries raise on.
func responseFailure(kind string, code, message value.Value) value.Value {
	failure := chatFailure(kind, code, message).Get("error")
	return failure.With("type", value.String("error")).With("error", failure)
}
