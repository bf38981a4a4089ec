package gateway

import (
	"cmp"
	"slices"
	"strings"

	"github.com/libacs/libacs/internal/respell"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// api says where a provider's bodies have tool calls and their results.
type api struct {
	format wire.StreamFormat
	// editCalls hands on each call of a response with its new arguments, or puts its refusal in its place.
	editCalls func(response value.Value, judge callJudge) value.Value
	// editResults gives each result of a request its new content.
	editResults func(request value.Value, judge resultJudge) value.Value
}

type (
	callJudge   func(call) (args value.Value, refusal string)
	resultJudge func(result) (content value.Value, isWithheld bool)
)

var (
	chat      = api{wire.OpenAIChat, editChatCalls, editChatResults}
	responses = api{wire.OpenAIResponses, editItemCalls, editItemResults}
	messages  = api{wire.AnthropicMessages, editBlockCalls, editBlockResults}
)

type call struct {
	id   value.Value
	name string
	// args is absent if they are not JSON.
	args value.Value
	// with returns the call's place in the response, with other arguments.
	with func(args value.Value) value.Value
	// answeredBy is the type of the item that a provider which keeps the call wants for it.
	answeredBy string
}

func (c call) value() value.Value {
	return value.Object(object{"id": c.id, "name": value.String(c.name), "args": c.args})
}

type result struct {
	// call is absent unless the same request has it.
	id, call, content value.Value
	failed            bool
	// saying is set if the content cannot be a text. It returns one that says the text, or an absent value.
	saying func(text string) value.Value
}

// callIn reads the arguments from the first of these members that a holder has. "arguments" is JSON text.
func callIn(holder, id value.Value, name string, members ...string) call {
	member := members[max(slices.IndexFunc(members, func(name string) bool { return holder.Get(name).Exists() }), 0)]
	given := holder.Get(member)
	c := call{id: id, name: name, args: cmp.Or(given, value.Object(nil))}
	text, isText := given.AsString()
	if isText = isText && member == "arguments"; isText {
		c.args, _ = value.Parse([]byte(cmp.Or(strings.TrimSpace(text), "{}")))
	}
	c.with = func(args value.Value) value.Value {
		switch {
		case args == c.args:
			return holder
		case isText:
			args = value.String(string(respell.Like([]byte(strings.TrimSpace(text)), c.args, args)))
		}
		return holder.With(member, args)
	}
	return c
}

func listOf(list value.Value) (elements []value.Value) {
	for _, element := range list.Elements() {
		elements = append(elements, element)
	}
	return elements
}

// editList returns the holder with each element of a list edited.
func editList(holder value.Value, name string, edit func(value.Value) value.Value) value.Value {
	elements, isChanged := listOf(holder.Get(name)), false
	for i, element := range elements {
		elements[i] = edit(element)
		isChanged = isChanged || elements[i] != element
	}
	if !isChanged {
		return holder
	}
	return holder.With(name, value.Array(elements...))
}

// sifted is a list after its calls have been judged.
type sifted struct {
	kept []value.Value
	// refusals is empty if no call was taken out. firstCall is where the first one stood.
	refusals         string
	firstCall, calls int
}

func sift(list value.Value, read func(value.Value) (call, bool), judge callJudge) sifted {
	s, refusals := sifted{firstCall: -1}, []string{}
	for _, element := range list.Elements() {
		c, isCall := read(element)
		if !isCall {
			s.kept = append(s.kept, element)
			continue
		}
		if s.firstCall < 0 {
			s.firstCall = len(s.kept)
		}
		if args, refusal := judge(c); refusal != "" {
			refusals = append(refusals, refusal)
		} else {
			s.kept, s.calls = append(s.kept, c.with(args)), s.calls+1
		}
	}
	s.refusals = strings.Join(refusals, "\n\n")
	return s
}

// into puts the list back, with a note before its first call if any was taken out.
func (s sifted) into(holder value.Value, name string, note func(text value.Value) value.Value) value.Value {
	switch {
	case s.firstCall < 0:
		return holder
	case s.refusals != "":
		s.kept = slices.Insert(s.kept, s.firstCall, note(value.String(s.refusals)))
	}
	return holder.With(name, value.Array(s.kept...))
}

func textPart(text value.Value) value.Value {
	return value.Object(object{"type": value.String("text"), "text": text})
}
