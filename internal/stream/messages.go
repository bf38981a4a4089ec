package stream

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/libacs/libacs/wire/value"
)

// blockDelta is a kind of content_block_delta.
type blockDelta struct {
	name string
	// blockType ends the type of the blocks that take it.
	blockType string
	// from is the delta's member, and into the block's.
	from, into string
}

var blockDeltas = []blockDelta{
	{"text_delta", "text", "text", "text"},
	{"citations_delta", "text", "citation", "citations"},
	{"thinking_delta", "thinking", "thinking", "thinking"},
	{"signature_delta", "thinking", "signature", "signature"},
	{"input_json_delta", "tool_use", "partial_json", "input"},
	{"compaction_delta", "compaction", "content", "content"},
}

// sealed is a member of a compaction block that comes whole, beside its content.
const sealed = "encrypted_content"

// messages assembles the events of Anthropic's Messages API.
type messages struct {
	extras         *extras
	message, usage members
	blocks         []*contentBlock
	started, ended bool
}

type contentBlock struct {
	blockType string
	members   members
	texts     map[string][]byte
	citations []value.Value
}

func newMessages(kept *extras) assembler {
	return &messages{extras: kept, message: members{}, usage: members{}}
}

func (m *messages) add(whole value.Value) error {
	event := membersOf(whole)
	switch eventType := take(event, "type").Str(); {
	case eventType == "ping":
		return refuseRest(event)
	case m.ended:
		return errAfterEnd
	case eventType == "error" && !isEmpty(event["error"]):
		m.ended = true
		return m.update(event)
	case m.started == (eventType == "message_start"):
		return errors.New("a stream has one message_start, before its other events")
	case eventType == "message_start":
		return cmp.Or(m.start(take(event, "message")), m.update(event))
	case eventType == "message_delta" && isOptional(event["delta"], value.KindObject):
		return cmp.Or(m.update(membersOf(take(event, "delta"))), m.update(event))
	case eventType == "message_stop":
		m.ended = true
		return m.update(event)
	default:
		return cmp.Or(m.addToBlock(eventType, event), refuseRest(event))
	}
}

func (m *messages) start(message value.Value) error {
	if message.Kind() != value.KindObject {
		return errors.New("message_start has no message")
	}
	m.started = true
	fields := membersOf(message)
	content, err := objectsOf(take(fields, "content"), "content")
	for _, block := range content {
		m.startBlock(block)
	}
	return cmp.Or(err, m.update(fields))
}

// update sets members of the message. Nulls replace nothing.
func (m *messages) update(fields members) error {
	usage := take(fields, "usage")
	if !isEmpty(take(fields, "content")) || !isOptional(usage, value.KindObject) {
		return errors.New("it has content outside a content block, or usage that is not an object")
	}
	for name, member := range usage.Members() {
		if m.usage[name].Kind() == value.KindNumber && member.Kind() == value.KindNumber {
			m.usage[name] = member
		}
		m.replace(m.usage, name, member)
	}
	for name, member := range fields {
		m.replace(m.message, name, member)
	}
	return nil
}

func (m *messages) replace(in members, name string, member value.Value) {
	if old := in[name]; old != member && (member.IsSet() || !old.Exists()) {
		m.extras.keep(name, old)
		in[name] = member
	}
}

func (m *messages) startBlock(block value.Value) {
	m.blocks = append(m.blocks, &contentBlock{
		blockType: block.Get("type").Str(), members: membersOf(block), texts: map[string][]byte{},
	})
}

func (m *messages) addToBlock(eventType string, event members) error {
	index, valid := asIndex(take(event, "index"))
	switch eventType {
	case "content_block_start":
		block := take(event, "content_block")
		if !valid || index != len(m.blocks) || block.Kind() != value.KindObject {
			return errors.New("content_block_start needs a content_block and the next index")
		}
		m.startBlock(block)
		return nil
	case "content_block_delta", "content_block_stop":
		if !valid || index >= len(m.blocks) {
			return errors.New("its index names no block that has started")
		}
		if eventType == "content_block_stop" {
			// With incomplete: true, clients drop a block that the policy would count on.
			if event["incomplete"] == value.Bool(false) {
				delete(event, "incomplete")
			}
			return nil
		}
		delta := membersOf(take(event, "delta"))
		m.extras.keep("replayed", take(event, "replayed"))
		m.extras.keep("estimated_tokens", take(delta, "estimated_tokens"))
		return m.blocks[index].add(delta)
	}
	return unknownEvent(eventType)
}

func (b *contentBlock) add(delta members) error {
	name := take(delta, "type").Str()
	at := slices.IndexFunc(blockDeltas, func(d blockDelta) bool { return d.name == name && strings.HasSuffix(b.blockType, d.blockType) })
	if at < 0 {
		return fmt.Errorf("a delta of type %s cannot be assembled into a block of type %s", shown(name), shown(b.blockType))
	}
	kind := blockDeltas[at]
	switch piece := take(delta, kind.from); {
	case isEmpty(piece):
	case kind.into == "citations":
		b.citations = append(b.citations, piece)
	case piece.Kind() != value.KindString:
		return fmt.Errorf("%s is not a string", kind.from)
	default:
		b.texts[kind.into] = append(b.texts[kind.into], piece.Str()...)
	}
	if !isEmpty(delta[sealed]) && isEmpty(b.members[sealed]) {
		b.members[sealed] = take(delta, sealed)
	}
	return refuseRest(delta)
}

func (b *contentBlock) finish() (value.Value, error) {
	if len(b.citations) > 0 {
		if !isOptional(b.members["citations"], value.KindArray) {
			return value.Value{}, errors.New("citations is not a list")
		}
		b.members["citations"] = value.Array(append(elementsOf(b.members["citations"]), b.citations...)...)
	}
	for _, name := range slices.Sorted(maps.Keys(b.texts)) {
		switch opening, text := b.members[name], b.texts[name]; {
		case name != "input" && isOptional(opening, value.KindString):
			b.members[name] = value.String(opening.Str() + string(text))
		case name != "input" || !isEmpty(opening):
			return value.Value{}, fmt.Errorf("its deltas cannot be added to the %s that it starts with", name)
		default:
			// Clients make what they can of unfinished JSON, which a policy could not follow.
			input, err := value.ParseWithin(text, maxEventDepth, math.MaxInt)
			if err != nil {
				return value.Value{}, fmt.Errorf("the tool's input is not whole JSON, as when max_tokens cuts it short: %w", err)
			}
			b.members[name] = input
		}
	}
	return value.Object(b.members), nil
}

func (m *messages) finish() (value.Value, error) {
	if !m.ended {
		return value.Value{}, errors.New("the stream ends without message_stop")
	}
	content := make([]value.Value, len(m.blocks))
	for i, block := range m.blocks {
		var err error
		if content[i], err = block.finish(); err != nil {
			return value.Value{}, fmt.Errorf("content block %d: %w", i, err)
		}
	}
	m.message["content"] = value.Array(content...)
	if len(m.usage) > 0 {
		m.message["usage"] = value.Object(m.usage)
	}
	return value.Object(m.message), nil
}

func synthesizeMessages(response value.Value) ([]value.Value, error) {
	message := membersOf(response)
	content, err := objectsOf(message["content"], "content")
	if err != nil || !message["content"].IsSet() {
		return nil, errors.New("content must be a list of blocks")
	}
	failure, ending := take(message, "error"), members{}
	for _, name := range []string{"stop_reason", "stop_sequence", "stop_details"} {
		if ending[name] = message[name]; ending[name].Exists() {
			message[name] = value.Null()
		}
	}
	// Clients add to the usage without checking that there is one.
	if !message["usage"].IsSet() {
		message["usage"] = value.Object(members{"input_tokens": number(0), "output_tokens": number(0)})
	}
	message["content"] = value.Array()
	events := []value.Value{typedEvent("message_start", members{"message": value.Object(message)})}
	for i, block := range content {
		events = append(events, blockEvents(number(i), block)...)
	}
	events = append(events, typedEvent("message_delta", members{"delta": value.Object(ending), "usage": message["usage"]}))
	if !isEmpty(failure) {
		return append(events, typedEvent("error", members{"error": failure})), nil
	}
	return append(events, typedEvent("message_stop", nil)), nil
}

// blockEvents starts a block empty and sends its content as deltas, since
// programs that print a stream read only those.
func blockEvents(index, whole value.Value) []value.Value {
	block := membersOf(whole)
	var deltas []value.Value
	for _, kind := range blockDeltas {
		content := block[kind.into]
		if isEmpty(content) || !strings.HasSuffix(block["type"].Str(), kind.blockType) {
			continue
		}
		var pieces []value.Value
		switch {
		case kind.into == "input":
			pieces, block[kind.into] = []value.Value{value.String(content.JSON())}, value.Object(nil)
		case kind.into == "citations" && content.Kind() == value.KindArray:
			pieces, block[kind.into] = elementsOf(content), value.Array()
		case kind.into != "citations" && content.Kind() == value.KindString:
			pieces, block[kind.into] = []value.Value{content}, value.String("")
		}
		for _, piece := range pieces {
			delta := typedEvent(kind.name, members{kind.from: piece, sealed: take(block, sealed)})
			deltas = append(deltas, typedEvent("content_block_delta", members{"index": index, "delta": delta}))
		}
	}
	start := typedEvent("content_block_start", members{"index": index, "content_block": value.Object(block)})
	return slices.Concat([]value.Value{start}, deltas, []value.Value{typedEvent("content_block_stop", members{"index": index})})
}
