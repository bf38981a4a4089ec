package stream

import (
	"errors"
	"maps"
	"strconv"
	"strings"

	"github.com/libacs/libacs/internal/respell"
	"github.com/libacs/libacs/wire/value"
)

// blockLanes has the blocks that people read as they arrive. Each has its text under its type's name.
var blockLanes = map[string]string{"text": answerLane, "thinking": reasoningLane}

func spellMessage(response value.Value, form layout) ([]piece, error) {
	message := membersOf(response)
	content, err := objectsOf(message["content"], "content")
	if err != nil || !message["content"].IsSet() {
		return nil, errors.New("content must be a list of blocks")
	}
	failure, delta := take(message, "error"), members{}
	for _, name := range []string{"stop_reason", "stop_sequence", "stop_details"} {
		if delta[name] = message[name]; delta[name].Exists() {
			message[name] = value.Null()
		}
	}
	// Clients add to the usage without checking that there is one.
	if !message["usage"].IsSet() {
		message["usage"] = value.Object(members{"input_tokens": number(0), "output_tokens": number(0)})
	}
	ending := members{"usage": message["usage"]}
	if form.apart {
		// The start may have left before these were known.
		ending = maps.Clone(message)
		delta["container"] = take(ending, "container")
		for _, name := range []string{"id", "type", "role", "model", "content", "stop_reason", "stop_sequence", "stop_details"} {
			delete(ending, name)
		}
	}
	message["content"], ending["delta"] = value.Array(), value.Object(delta)
	pieces := []piece{{kind: opener, key: "message", event: typedEvent("message_start", members{"message": value.Object(message)})}}
	for i, block := range content {
		pieces = append(pieces, blockPieces(i, block, form.inputs[block.Get("id")])...)
	}
	pieces = append(pieces, piece{event: typedEvent("message_delta", ending)})
	if !isEmpty(failure) {
		return append(pieces, piece{event: typedEvent("error", members{"error": failure})}), nil
	}
	return append(pieces, piece{event: typedEvent("message_stop", nil)}), nil
}

func blockKey(index int) string { return "block " + strconv.Itoa(index) }

// blockPieces starts a block empty and sends its content as deltas, since
// programs that print a stream read only those.
func blockPieces(index int, whole value.Value, spelt string) []piece {
	block, key := membersOf(whole), blockKey(index)
	blockType := block["type"].Str()
	lane, text := blockLanes[blockType], block[blockType]
	isText := lane != "" && text.Kind() == value.KindString
	pieces := []piece{{kind: barrier}}
	for _, kind := range blockDeltas {
		content := block[kind.into]
		event := func(content, alongside value.Value) value.Value {
			delta := typedEvent(kind.name, members{kind.from: content, sealed: alongside})
			return typedEvent("content_block_delta", members{"index": number(index), "delta": delta})
		}
		var contents []value.Value
		switch {
		case isText && kind.into == blockType:
			delta := func(text string) value.Value { return event(value.String(text), value.Value{}) }
			pieces = append(pieces, piece{kind: textual, key: key, lane: lane, member: blockType, text: text.Str(), delta: delta})
			block[blockType] = value.String("")
		case isEmpty(content) || !strings.HasSuffix(blockType, kind.blockType):
		case kind.into == "input":
			was, _ := value.Parse([]byte(spelt))
			contents, block[kind.into] = []value.Value{value.String(string(respell.Like([]byte(spelt), was, content)))}, value.Object(nil)
		case kind.into == "citations" && content.Kind() == value.KindArray:
			contents, block[kind.into] = elementsOf(content), value.Array()
		case kind.into != "citations" && content.Kind() == value.KindString:
			contents, block[kind.into] = []value.Value{content}, value.String("")
		}
		for _, content := range contents {
			p := piece{kind: barrier, event: event(content, take(block, sealed))}
			// Clients drop a signature that comes after the next block has started.
			if isText && kind.into == "signature" {
				p.kind, p.key, p.text = seal, key+" signature", content.JSON()
			}
			pieces = append(pieces, p)
		}
	}
	pieces[0].event = typedEvent("content_block_start", members{"index": number(index), "content_block": value.Object(block)})
	stop := piece{event: typedEvent("content_block_stop", members{"index": number(index)})}
	if isText {
		pieces[0].kind, pieces[0].key, pieces[0].text = opener, key+" start", block["type"].JSON()
		stop.kind, stop.key, stop.text = seal, key+" stop", strconv.Itoa(len(pieces))+" pieces, "+strconv.Itoa(text.Size())+" bytes"
	}
	return append(pieces, stop)
}

func messageFailure(kind string, code, message value.Value) value.Value {
	return typedEvent("error", members{"error": typedEvent(kind, members{"code": code, "message": message})})
}
