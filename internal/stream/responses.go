package stream

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/libacs/libacs/wire/value"
)

// partList is a list in an output item, by its dotted path, and the event that
// adds to it.
type partList struct{ name, event, indexName string }

var (
	contentParts  = partList{"content", "response.content_part", "content_index"}
	summaryParts  = partList{"summary", "response.reasoning_summary_part", "summary_index"}
	shellCommands = partList{"action.commands", "response.shell_call_command", "command_index"}
	shellOutputs  = partList{"output", "response.shell_call_output_content", "command_index"}
)

// streamedText is a member of an item or a part that arrives as deltas.
type streamedText struct {
	// event has ".delta" or ".done" added.
	event string
	// owner is the type of the item, or of the part if there is a list.
	owner, member string
	list          partList
}

var streamedTexts = []streamedText{
	{"response.output_text", "output_text", "text", contentParts},
	{"response.refusal", "refusal", "refusal", contentParts},
	{"response.reasoning_text", "reasoning_text", "text", contentParts},
	{"response.reasoning_summary_text", "summary_text", "text", summaryParts},
	{"response.function_call_arguments", "function_call", "arguments", partList{}},
	{"response.custom_tool_call_input", "custom_tool_call", "input", partList{}},
	{"response.mcp_call_arguments", "mcp_call", "arguments", partList{}},
	{"response.code_interpreter_call_code", "code_interpreter_call", "code", partList{}},
}

var (
	// A response or an item passes through the first, and ends in one of the second.
	passingStates = []string{"created", "queued", "in_progress", "searching", "interpreting", "generating", "compacting"}
	finalStates   = []string{"completed", "incomplete", "failed"}
)

// place is an output item, or one of its parts if list is set.
type place struct {
	item int
	list string
	part int
}

// slot is a member of an item or a part, or all of it if member is empty.
type slot struct {
	place
	member string
}

// claim is what an event says about the output.
type claim struct {
	slot
	// annotation is an index into the slot's list, or -1.
	annotation int
	value      value.Value
}

// responses assembles the events of OpenAI's Responses API. Its last event holds
// the whole response, so the work is to check that no earlier one says more.
type responses struct {
	extras         *extras
	snapshots      []value.Value
	final, failure value.Value
	claims         []claim
	claimed        map[claim]bool
	texts          map[slot][]byte
	// latest and done serve a stream whose last event has no output.
	latest map[place]value.Value
	done   map[int]bool
}

func newResponses(kept *extras) assembler {
	return &responses{
		extras: kept, claimed: map[claim]bool{}, texts: map[slot][]byte{}, latest: map[place]value.Value{}, done: map[int]bool{},
	}
}

func (r *responses) add(whole value.Value) error {
	event := membersOf(whole)
	eventType := take(event, "type").Str()
	if sequence := take(event, "sequence_number"); sequence.Kind() != value.KindNumber {
		r.extras.keep("sequence_number", sequence)
	}
	r.extras.keep("obfuscation", take(event, "obfuscation"))
	switch state, _ := strings.CutPrefix(eventType, "response."); {
	case eventType == "keepalive":
	case r.final.Exists():
		return errAfterEnd
	case eventType == "error":
		r.extras.keep("error", r.failure)
		r.failure = value.Object(event)
		return nil
	case slices.Contains(passingStates, state) && event["response"].Kind() == value.KindObject:
		r.snapshots = append(r.snapshots, take(event, "response"))
	case slices.Contains(finalStates, state) && event["response"].Kind() == value.KindObject:
		r.final = take(event, "response")
	default:
		if err := r.addToOutput(eventType, event); err != nil {
			return err
		}
	}
	// Gateways add the model's name to every event.
	r.extras.keep("model", take(event, "model"))
	// The beta API names the agent of each event in a run with several.
	r.extras.keep("agent", take(event, "agent"))
	return refuseRest(event)
}

func (r *responses) addToOutput(eventType string, event members) error {
	dot := strings.LastIndexByte(eventType, '.')
	item, indexed := asIndex(take(event, "output_index"))
	if dot < 0 || !indexed {
		return unknownEvent(eventType)
	}
	subject, stage := eventType[:dot], eventType[dot+1:]
	r.claim(slot{place{item: item}, "id"}, take(event, "item_id"))
	r.claim(slot{place{item: item}, "name"}, take(event, "name"))
	r.extras.keep("logprobs", take(event, "logprobs"))
	r.extras.keep("status", take(event, "status"))
	isWhole := stage == "added" || stage == "done"
	text := slices.IndexFunc(streamedTexts, func(t streamedText) bool { return t.event == subject })
	switch {
	case text >= 0 && (stage == "delta" || stage == "done"):
		return r.addText(streamedTexts[text], stage, item, event)
	case subject == "response.output_item" && isWhole:
		r.done[item] = stage == "done"
		return r.addWhole(item, partList{}, "item", event)
	case subject == contentParts.event && isWhole:
		return r.addWhole(item, contentParts, "part", event)
	case subject == summaryParts.event && isWhole:
		return r.addWhole(item, summaryParts, "part", event)
	case subject == shellCommands.event && (isWhole || stage == "delta"):
		return r.addShellCommand(stage, item, event)
	case subject == shellOutputs.event && (stage == "done" || stage == "delta"):
		return r.addShellOutput(stage, item, event)
	case eventType == "response.output_text.annotation.added":
		return r.addAnnotation(item, event)
	case slices.Contains(hostedTools, subject) && (slices.Contains(passingStates, stage) || slices.Contains(finalStates, stage)):
		return nil
	}
	return unknownEvent(eventType)
}

// hostedTools report their progress in events that carry no content.
var hostedTools = []string{
	"response.web_search_call", "response.file_search_call", "response.code_interpreter_call",
	"response.image_generation_call", "response.mcp_call", "response.mcp_list_tools", "response.compaction",
}

func (l partList) locate(item int, event members) (place, error) {
	if l.name == "" {
		return place{item: item}, nil
	}
	part, indexed := asIndex(take(event, l.indexName))
	if !indexed {
		return place{}, errors.New("it has no " + l.indexName)
	}
	return place{item, l.name, part}, nil
}

func (r *responses) claim(at slot, said value.Value) {
	if c := (claim{at, -1, said}); !isEmpty(said) && !r.claimed[c] {
		r.claims, r.claimed[c] = append(r.claims, c), true
	}
}

func (r *responses) addWhole(item int, list partList, name string, event members) error {
	at, err := list.locate(item, event)
	r.latest[at] = take(event, name)
	r.claim(slot{place: at}, r.latest[at])
	return err
}

func (r *responses) addText(text streamedText, stage string, item int, event members) error {
	owner, err := text.list.locate(item, event)
	at := slot{owner, text.member}
	r.claim(slot{owner, "type"}, value.String(text.owner))
	if stage == "done" {
		r.claim(at, take(event, text.member))
		return err
	}
	return cmp.Or(err, r.addDelta(at, take(event, "delta")))
}

func (r *responses) addDelta(at slot, delta value.Value) error {
	if !isOptional(delta, value.KindString) {
		return errors.New("delta is not a string")
	}
	r.texts[at] = append(r.texts[at], delta.Str()...)
	return nil
}

func (r *responses) addShellCommand(stage string, item int, event members) error {
	command, err := shellCommands.locate(item, event)
	if stage == "delta" {
		return cmp.Or(err, r.addDelta(slot{place: command}, take(event, "delta")))
	}
	r.claim(slot{place: command}, take(event, "command"))
	return err
}

func (r *responses) addShellOutput(stage string, item int, event members) error {
	at, err := shellOutputs.locate(item, event)
	if stage == "delta" && event["delta"].Kind() == value.KindObject {
		delta := membersOf(take(event, "delta"))
		return cmp.Or(err, r.addDelta(slot{at, "stdout"}, take(delta, "stdout")), r.addDelta(slot{at, "stderr"}, take(delta, "stderr")), refuseRest(delta))
	}
	outputs, listErr := objectsOf(take(event, "output"), "output")
	for _, output := range outputs {
		r.claim(slot{place: at}, output)
		at.part++
	}
	return cmp.Or(err, listErr)
}

func (r *responses) addAnnotation(item int, event members) error {
	at, err := contentParts.locate(item, event)
	index, indexed := asIndex(take(event, "annotation_index"))
	if !indexed {
		return errors.New("it has no annotation_index")
	}
	r.claims = append(r.claims, claim{slot{at, "annotations"}, index, take(event, "annotation")})
	return err
}
