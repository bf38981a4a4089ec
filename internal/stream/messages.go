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
	Message, Usage members
	Blocks         []*contentBlock
	Started, Ended bool
}

type contentBlock struct {
	Members   members
	Texts     map[string]joinedText `json:",omitempty"`
	Citations []value.Value         `json:",omitempty"`
	Stopped   bool                  `json:",omitempty"`
}

var messageEvents = []string{"message_start", "message_delta", "message_stop", "content_block_start", "content_block_delta", "content_block_stop"}

func (m *messages) add(whole value.Value, kept *extras) error {
	event := membersOf(whole)
	switch eventType := take(event, "type").Str(); {
	case eventType == "ping":
		kept.keepRest(event)
		return nil
	case m.Ended:
		return errAfterEnd
	case eventType == "error" && !isEmpty(event["error"]):
		m.Ended = true
		return m.update(event, kept)
	case !slices.Contains(messageEvents, eventType):
		// Clients skip an event that they do not know.
		kept.keepRest(membersOf(whole))
		return nil
	case m.Started == (eventType == "message_start"):
		return errors.New("a stream has one message_start, before its other events")
	case eventType == "message_start":
		return cmp.Or(m.start(take(event, "message"), kept), m.update(event, kept))
	case eventType == "message_delta" && !isOptional(event["delta"], value.KindObject):
		return errors.New("delta is not an object")
	case eventType == "message_delta":
		return cmp.Or(m.update(membersOf(take(event, "delta")), kept), m.update(event, kept))
	case eventType == "message_stop":
		m.Ended = true
		return m.update(event, kept)
	default:
		defer kept.keepRest(event)
		return m.addToBlock(eventType, event, kept)
	}
}

func (m *messages) start(message value.Value, kept *extras) error {
	if message.Kind() != value.KindObject {
		return errors.New("message_start has no message")
	}
	m.Started = true
	fields := membersOf(message)
	content, err := objectsOf(take(fields, "content"), "content")
	for _, block := range content {
		m.startBlock(block, kept)
	}
	return cmp.Or(err, m.update(fields, kept))
}

// update sets members of the message. Nulls replace nothing.
func (m *messages) update(fields members, kept *extras) error {
	usage := take(fields, "usage")
	if !isEmpty(take(fields, "content")) || !isOptional(usage, value.KindObject) {
		return errors.New("it has content outside a content block, or usage that is not an object")
	}
	for name, member := range usage.Members() {
		if m.Usage[name].Kind() == value.KindNumber && member.Kind() == value.KindNumber {
			m.Usage[name] = member
		}
		replace(m.Usage, name, member, kept)
	}
	for name, member := range fields {
		replace(m.Message, name, member, kept)
	}
	return nil
}

func replace(in members, name string, member value.Value, kept *extras) {
	if old := in[name]; old != member && (member.IsSet() || !old.Exists()) {
		kept.keep(name, old)
		in[name] = member
	}
}

func (m *messages) startBlock(block value.Value, kept *extras) {
	m.Blocks = append(m.Blocks, &contentBlock{Members: membersOf(block)})
	if block.Get("type").Str() == "fallback" && block.Get("to").Get("model").IsSet() {
		replace(m.Message, "model", block.Get("to").Get("model"), kept)
	}
}

func (m *messages) addToBlock(eventType string, event members, kept *extras) error {
	index, valid := asIndex(take(event, "index"))
	if eventType == "content_block_start" {
		block := take(event, "content_block")
		if !valid || index != len(m.Blocks) || block.Kind() != value.KindObject {
			return errors.New("content_block_start needs a content_block and the next index")
		}
		m.startBlock(block, kept)
		return nil
	}
	switch incomplete := event["incomplete"]; {
	case !valid || index >= len(m.Blocks):
		return errors.New("its index names no block that has started")
	case eventType == "content_block_delta":
		delta := membersOf(take(event, "delta"))
		defer kept.keepRest(delta)
		return m.Blocks[index].add(delta)
	case incomplete.IsSet() && incomplete != value.Bool(false):
		return errors.New("it marks a block as incomplete, so clients would drop what the policy counts on")
	}
	delete(event, "incomplete")
	m.Blocks[index].Stopped = true
	return nil
}

func (m *messages) inputs() map[value.Value]string {
	inputs := map[value.Value]string{}
	for i := 0; m != nil && i < len(m.Blocks); i++ {
		inputs[m.Blocks[i].Members["id"]] = string(m.Blocks[i].Texts["input"])
	}
	return inputs
}

func (b *contentBlock) add(delta members) error {
	blockType := b.Members["type"].Str()
	name := take(delta, "type").Str()
	at := slices.IndexFunc(blockDeltas, func(d blockDelta) bool { return d.name == name && strings.HasSuffix(blockType, d.blockType) })
	if at < 0 {
		return fmt.Errorf("a delta of type %s cannot be assembled into a block of type %s", shown(name), shown(blockType))
	}
	kind := blockDeltas[at]
	switch piece := take(delta, kind.from); {
	case isEmpty(piece):
	case kind.into == "citations":
		b.Citations = append(b.Citations, piece)
	default:
		if appendDelta(&b.Texts, kind.into, piece) != nil {
			return fmt.Errorf("%s is not a string", kind.from)
		}
	}
	if !isEmpty(delta[sealed]) && isEmpty(b.Members[sealed]) {
		b.Members[sealed] = take(delta, sealed)
	}
	return nil
}

func (b *contentBlock) value() (value.Value, error) {
	block := maps.Clone(b.Members)
	if len(b.Citations) > 0 {
		if !isOptional(block["citations"], value.KindArray) {
			return value.Value{}, errors.New("citations is not a list")
		}
		block["citations"] = value.Array(append(elementsOf(block["citations"]), b.Citations...)...)
	}
	for _, name := range slices.Sorted(maps.Keys(b.Texts)) {
		switch opening, text := block[name], b.Texts[name]; {
		case name != "input" && isOptional(opening, value.KindString):
			block[name] = value.String(opening.Str() + string(text))
		case name != "input" || !isEmpty(opening):
			return value.Value{}, fmt.Errorf("its deltas cannot be added to the %s that it starts with", name)
		default:
			// Clients make what they can of unfinished JSON, which a policy could not follow.
			input, err := value.ParseWithin(text, maxEventDepth, math.MaxInt)
			if err != nil {
				return value.Value{}, fmt.Errorf("the tool's input is not whole JSON, as when max_tokens cuts it short: %w", err)
			}
			block[name] = input
		}
	}
	return value.Object(block), nil
}

func (m *messages) unfinished() (value.Value, map[string]bool, error) {
	closed := map[string]bool{}
	for i, block := range m.Blocks {
		if blockLanes[block.Members["type"].Str()] == "" {
			break
		}
		closed[blockKey(i)] = block.Stopped
	}
	message, err := m.withBlocks(m.Blocks[:len(closed)])
	return message, closed, err
}

func (m *messages) finish(*extras, func(string) string) (value.Value, error) {
	if !m.Ended {
		return value.Value{}, errors.New("the stream ends without message_stop")
	}
	return m.withBlocks(m.Blocks)
}

func (m *messages) withBlocks(blocks []*contentBlock) (_ value.Value, err error) {
	content := make([]value.Value, len(blocks))
	for i, block := range blocks {
		if content[i], err = block.value(); err != nil {
			return value.Value{}, fmt.Errorf("content block %d: %w", i, err)
		}
	}
	message := maps.Clone(m.Message)
	message["content"] = value.Array(content...)
	if len(m.Usage) > 0 {
		message["usage"] = value.Object(m.Usage)
	}
	return value.Object(message), nil
}
