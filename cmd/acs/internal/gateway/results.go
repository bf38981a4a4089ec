package gateway

import (
	"cmp"
	"errors"
	"strings"

	"github.com/libacs/libacs/enforce"
	"github.com/libacs/libacs/internal/sealed"
	"github.com/libacs/libacs/internal/session"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// A result is judged with its call, so many results of one large call would cost far more than their request.
const callsPerRequest, spareCallBytes = 4, 8 << 20

// judgeResults puts each result of a request as the policy leaves it, and the text of the block in place of one that is denied.
func (x *exchange) judgeResults(api *api, request value.Value) (_ value.Value, err error) {
	if !x.judges(x.runtime, enforce.KindTool.Points()...) {
		return request, nil
	}
	// Some providers use an id again. Only its last result can be that of the call which is open.
	total, seen := map[value.Value]int{}, map[value.Value]int{}
	api.editResults(request, func(r result) (value.Value, bool) {
		total[r.id]++
		return r.content, false
	})
	if len(total) == 0 {
		return request, nil
	}
	room, previous := callsPerRequest*request.Size()+spareCallBytes, request.Get("previous_response_id")
	request = api.editResults(request, func(r result) (content value.Value, isWithheld bool) {
		seen[r.id]++
		r.call = cmp.Or(r.call, x.memory.get(x.keyOf("call", r.id)), value.Object(object{"id": r.id}))
		if room -= r.call.Size() + previous.Size(); room < 0 {
			err = badRequest("the request has too many results of one tool call")
		}
		if err == nil {
			content, isWithheld, err = x.judgeResult(r, value.Array(value.Int(int64(seen[r.id])), value.String(previous.Str())), seen[r.id] < total[r.id])
		}
		if isWithheld && r.saying != nil {
			text := content.Str()
			if content = r.saying(text); !content.Exists() {
				err = badRequest("%s\nA result of this kind cannot be replaced by a text.", text)
			}
		} else if kind := content.Kind(); content != r.content && kind != value.KindString && kind != r.content.Kind() {
			content = value.String(content.JSON())
		}
		return content, isWithheld
	})
	return request, err
}

// judgeResult judges a result when it first comes at its place. Each later request repeats it, and gets the same outcome.
func (x *exchange) judgeResult(r result, place value.Value, isSuperseded bool) (content value.Value, isWithheld bool, err error) {
	key := x.keyOf("result", value.String(x.runtime.PolicyDigest), place, r.call, r.content, value.Bool(r.failed))
	outcome := x.memory.get(key)
	if !outcome.Exists() {
		judged, labels, err := enforce.RelayResult(x.context(), sealed.Key{}, x.guard, r.call, cmp.Or(r.content, value.Null()), r.failed, isSuperseded)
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
