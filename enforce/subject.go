package enforce

import (
	"github.com/libacs/libacs/internal/jsonpath"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// subjects says where in a snapshot each point has the value that the host acts on.
var subjects = map[wire.Point]jsonpath.Path{
	wire.AgentStartup:  mustParse("$.agent"),
	wire.Input:         mustParse("$.input"),
	wire.PreModelCall:  mustParse("$.model_request"),
	wire.PostModelCall: mustParse("$.model_response"),
	wire.PreToolCall:   mustParse("$.tool_call.args"),
	wire.PostToolCall:  mustParse("$.tool_result"),
	wire.Output:        mustParse("$.output"),
	wire.AgentShutdown: mustParse("$.summary"),
}

func mustParse(text string) jsonpath.Path {
	path, err := jsonpath.Parse(text, false)
	if err != nil {
		panic(err)
	}
	return path
}

// subject returns the current point's value, which is absent if the snapshot has none.
func (m *machine) subject() value.Value {
	found, _ := subjects[m.point()].Read(m.snapshot)
	return found
}

func (m *machine) place(subject value.Value) {
	m.snapshot = withMember(m.snapshot, subjects[m.point()].Steps, subject)
}

func withMember(object value.Value, steps []jsonpath.Step, member value.Value) value.Value {
	if len(steps) > 1 {
		member = withMember(object.Get(steps[0].Name), steps[1:], member)
	}
	return object.With(steps[0].Name, member)
}
