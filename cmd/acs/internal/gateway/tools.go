package gateway

import (
	"cmp"
	"crypto/rand"
	"errors"
	"strings"

	"github.com/libacs/libacs/enforce"
	"github.com/libacs/libacs/internal/coerce"
	"github.com/libacs/libacs/internal/sealed"
	"github.com/libacs/libacs/internal/session"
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
			refused = append(refused, value.Object(object{"type": value.String(c.answeredBy), "call_id": c.id, "output": value.String(refusal)}))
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
	// Some providers use an id again, and its next result is then a new one.
	x.memory.put(x.keyOf("call", c.id), value.Array(value.String(rand.Text()), shown.With("args", args)))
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

// judgeResults puts each result of a request as the policy leaves it, and the text of the block in place of one that is denied.
func (x *exchange) judgeResults(api *api, request value.Value) (_ value.Value, err error) {
	if !x.judges(x.runtime, enforce.KindTool.Points()...) {
		return request, nil
	}
	request = api.editResults(request, func(r result) (content value.Value, isWithheld bool) {
		if err == nil {
			content, isWithheld, err = x.judgeResult(r)
		}
		if kind := content.Kind(); content != r.content && kind != value.KindString && (kind != value.KindArray || r.content.Kind() != kind) {
			content = value.String(content.JSON())
		}
		return content, isWithheld
	})
	return request, err
}

// judgeResult judges a result when it first comes. Each later request repeats it, and gets the same outcome.
func (x *exchange) judgeResult(r result) (content value.Value, isWithheld bool, err error) {
	permitted := x.memory.get(x.keyOf("call", r.id))
	shown := cmp.Or(r.call, permitted.Index(1), value.Object(object{"id": r.id}))
	key := x.keyOf("result", value.String(x.runtime.PolicyDigest), permitted.Index(0), shown, r.content, value.Bool(r.failed))
	outcome := x.memory.get(key)
	if !outcome.Exists() {
		judged, labels, err := enforce.RelayResult(x.context(), sealed.Key{}, x.guard, shown, cmp.Or(r.content, value.Null()), r.failed)
		block, isBlock := errors.AsType[*enforce.BlockedError](err)
		switch {
		case isBlock:
			outcome = value.Object(object{"content": value.String(x.blockText(block)), "withheld": value.Bool(true)})
		case err != nil:
			return content, false, err
		case judged == cmp.Or(r.content, value.Null()):
			outcome = value.Object(object{"labels": value.Strings(labels)})
		default:
			outcome = value.Object(object{"labels": value.Strings(labels), "content": judged})
		}
		if !isBlock || !strings.HasPrefix(block.Result.Verdict.ReasonText(), wire.ReservedPrefix) {
			x.memory.put(key, outcome)
		}
	}
	// The session may have expired since, while the model still reads the result.
	if labels, _ := outcome.Get("labels").AsStrings(); x.guard.Session != nil && len(labels) > 0 {
		x.guard.Session.Labels = session.Union(x.guard.Session.Labels, labels)
	}
	return cmp.Or(outcome.Get("content"), r.content), outcome.Get("withheld").IsTrue(), nil
}
