package gateway

import (
	"cmp"
	"errors"

	"github.com/libacs/libacs/enforce"
	"github.com/libacs/libacs/internal/coerce"
	"github.com/libacs/libacs/internal/sealed"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// judgeCalls takes the calls that are denied out of a response, which then says why.
func (x *exchange) judgeCalls(api *api, request, response value.Value) (_ value.Value, err error) {
	if !x.judges(x.runtime, enforce.KindTool.Points()...) {
		return response, nil
	}
	var refused []value.Value
	response = api.editCalls(response, func(c call) (args value.Value, refusal string) {
		if err == nil {
			args, refusal, err = x.judgeCall(c, request)
		}
		if refusal != "" && c.answeredBy != "" {
			refused = append(refused, refusalOf(c, refusal))
		}
		return args, refusal
	})
	if refused != nil {
		x.memory.put(x.keyOf("refused", response.Get("id")), value.Array(refused...))
	}
	return response, err
}

func (x *exchange) judgeCall(c call, request value.Value) (args value.Value, refusal string, err error) {
	shown := c.value()
	// The client may convert them after the verdict.
	if schema := schemaOf(request, c.name); c.args.Exists() && schema.IsSet() {
		if args, err = coerce.Arguments(schema, c.args); err == nil {
			shown = shown.With("args", args)
		}
	}
	if err != nil || !c.args.Exists() {
		// The cause would name the arguments.
		block := blocked(wire.PreToolCall, wire.RequestInvalid, "a call's arguments are not JSON of the types that its tool takes")
		x.guard.Audit.Decided(x.runtime, wire.Request{Point: block.Point, Snapshot: value.Object(object{"tool_call": shown})}, &block.Result)
		err = block
	} else {
		args, err = enforce.RelayCall(x.context(), sealed.Key{}, x.guard, shown)
	}
	if block, isBlock := errors.AsType[*enforce.BlockedError](err); isBlock {
		return args, x.blockText(block) + "\nThe call of " + c.name + " was not made.", nil
	}
	x.memory.put(x.keyOf("call", c.id), shown.With("args", args))
	return args, "", err
}

func schemaOf(request value.Value, name string) value.Value {
	for _, list := range []string{"tools", "functions"} {
		for _, tool := range request.Get(list).Elements() {
			if tool = cmp.Or(tool.Get("function"), tool); tool.Get("name").Str() == name {
				return cmp.Or(tool.Get("parameters"), tool.Get("input_schema"))
			}
		}
	}
	return value.Value{}
}

// withRefusedCalls answers the calls that were taken out of a response which the provider has kept. It insists on that.
func (x *exchange) withRefusedCalls(request value.Value) value.Value {
	previous, input := request.Get("previous_response_id"), request.Get("input")
	if !previous.IsSet() {
		return request
	}
	items := listOf(x.memory.get(x.keyOf("refused", previous)))
	if items == nil {
		return request
	}
	if input.Kind() == value.KindString {
		input = value.Array(value.Object(object{"role": value.String("user"), "content": input}))
	}
	return request.With("input", value.Array(append(items, listOf(input)...)...))
}
