package hook

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/libacs/libacs/cmd/acs/internal/proxying"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// event is one payload, whichever agent sent it.
type event struct {
	// agent is the sender, which need not be the agent that the command line names.
	agent *agent
	kind  kind
	// name is the event's, as its answer must repeat it.
	name         string
	session, cwd string
	canAsk       bool
	prompt       value.Value

	toolName string
	tool     tool
	input    value.Value
	// call is what a policy sees of those.
	call      value.Value
	response  value.Value
	hasFailed bool
}

const maxEventBytes = 32 << 20

// readEvent returns as much as it could read, since that decides the form of a failure's answer.
// Its errors quote nothing.
func readEvent(named *agent, source io.Reader) (e event, err error) {
	e.agent = named
	text, err := io.ReadAll(io.LimitReader(source, maxEventBytes+1))
	if err != nil {
		return e, err
	} else if len(text) > maxEventBytes {
		return e, fmt.Errorf("the event is over %d MiB", maxEventBytes>>20)
	}
	_, payload, err := proxying.ParseMended(bytes.TrimPrefix(text, []byte("\ufeff")))
	if err != nil || payload.Kind() != value.KindObject {
		return e, errors.New("standard input is not one JSON object")
	}
	member := func(names ...string) (found value.Value) {
		for _, name := range names {
			found = cmp.Or(found, payload.Get(name))
		}
		return found
	}
	e.name, e.toolName, e.cwd = member("hook_event_name").Str(), member("tool_name", "toolName").Str(), member("cwd").Str()
	e.session, e.prompt = member("session_id", "sessionId", "conversation_id").Str(), member("prompt")
	e.input, e.response = member("tool_input", "toolArgs"), member("tool_response", "toolResult", "tool_result", "tool_output", "error")
	e.identify(payload)
	switch {
	case e.kind == unreadable:
		return e, fmt.Errorf("this is no event of %s that the hook knows", named.title)
	case e.kind == unjudged:
		return e, nil
	case e.session == "":
		return e, errors.New("the event names no session")
	case e.kind == prompt && e.prompt.Kind() != value.KindString:
		return e, errors.New("the event has no prompt")
	case e.kind == prompt:
		return e, nil
	case e.kind != beforeTool && !e.response.Exists():
		return e, errors.New("the event has no result")
	}
	e.hasFailed = e.kind == afterFailure || e.agent == gemini && e.response.Get("error").IsSet()
	return e, e.readCall(member("tool_use_id").Str())
}

// identify goes by fields, since other agents also run the hooks in Claude Code's settings.
func (e *event) identify(payload value.Value) {
	has := func(name string) bool { return payload.Get(name).Exists() }
	if e.agent == claude && has("timestamp") && !has("transcript_path") && !has("tool_use_id") {
		e.agent = copilot
	} else if e.agent == claude && has("turn_id") {
		e.agent = codex
	}
	e.canAsk = e.agent.asks && !has("cursor_version")
	switch {
	case e.agent != copilot:
		e.kind = e.agent.kindOf(e.name)
	case e.name != "":
		e.kind, e.toolName = claude.kindOf(e.name), cmp.Or(copilotNames[e.toolName], e.toolName)
	// Copilot's own payloads do not name their event.
	case has("toolResult"):
		e.kind = afterTool
	case has("toolName") && has("error"):
		e.kind = afterFailure
	case has("toolName") || has("toolArgs"):
		e.kind = beforeTool
	case has("prompt"):
		e.kind = prompt
	case has("sessionId") && (has("source") || has("stopReason") || has("reason")):
		e.kind = unjudged
	}
}

func (e *event) readCall(id string) error {
	// Some versions of Copilot send the arguments as JSON in a string.
	if parsed, _ := value.Parse([]byte(e.input.Str())); e.agent == copilot && parsed.Kind() == value.KindObject {
		e.input = parsed
	}
	e.tool = e.agent.toolNamed(e.toolName)
	args, ok := e.tool.shown(e.input)
	if !ok || e.toolName == "" {
		return errors.New("the event has no tool's name, or no arguments that fit it")
	}
	// Without an id, a result finds its call by their arguments.
	if id == "" {
		identity := wire.Identity(e.input)
		id = "args-" + identity[len(identity)-12:]
	}
	e.call = value.Object(object{"name": value.String(e.tool.name), "id": value.String(id), "args": args})
	return nil
}
