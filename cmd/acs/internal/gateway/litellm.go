package gateway

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/libacs/libacs/cmd/acs/internal/serve"
	"github.com/libacs/libacs/enforce"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// LiteLLM sends the parts of a request or a response, and every version of it can take back
// new texts. So the parts are judged as a chat completion, and any other change blocks.

const liteLLMPath = "/beta/litellm_basic_guardrail_api"

// unfitError is a verdict that LiteLLM cannot carry out.
type unfitError string

func (e unfitError) Error() string { return string(e) }

func (x *exchange) answerLiteLLM() {
	answer := object{"action": value.String("NONE")}
	texts, err := x.judgeForLiteLLM()
	if unfit, isUnfit := errors.AsType[unfitError](err); isUnfit {
		answer = object{"action": value.String("BLOCKED"), "blocked_reason": value.String(string(unfit))}
	} else if err != nil {
		// LiteLLM can be set to take an error for an allow.
		answer = object{"action": value.String("BLOCKED"), "blocked_reason": value.String(x.explain(err).message)}
	} else if texts.Exists() {
		answer = object{"action": value.String("GUARDRAIL_INTERVENED"), "texts": texts}
	}
	x.writeJSON(http.StatusOK, []byte(value.Object(answer).JSON()))
}

// judgeForLiteLLM returns the texts if any has changed.
func (x *exchange) judgeForLiteLLM() (value.Value, error) {
	_, body, release, err := x.readJSON()
	if err != nil {
		return body, err
	}
	defer release()
	owner := body.Get("request_data")
	x.caller = strings.Trim(x.visit.Caller+"/"+serve.NameOfKey(owner.Get("user_api_key_hash").Str()), "/")
	if err := x.startGuard([]string{body.Get("litellm_trace_id").Str()}, "litellm_trace_id"); err != nil {
		return value.Value{}, err
	}
	snapshot, _ := x.guard.Snapshot.(value.Value)
	x.guard.Snapshot = cmp.Or(snapshot, value.Object(nil)).With("litellm", owner.With("user_api_key_hash", value.Value{}))
	texts, areTexts := body.Get("texts").AsStrings()
	var was, now value.Value
	switch kind := body.Get("input_type").Str(); {
	case areTexts && kind == "request":
		was = chatRequestOf(body, texts)
		if now, err = x.judgeResults(&chat, was); err == nil {
			now, err = x.passPoints(now, wire.Input, wire.PreModelCall)
		}
	case areTexts && kind == "response":
		was = chatResponseOf(body, texts)
		if now, err = x.passPoints(was, wire.PostModelCall, wire.Output); err == nil && now != was && !x.liteLLMRedacts {
			err = unfitError("The policy changes this response, and LiteLLM drops that from a stream by default; see --litellm-applies-redactions.")
		}
		if err == nil {
			err = x.judgeLiteLLMCalls(body)
		}
	default:
		err = badRequest("input_type must be request or response, and texts a list of strings")
	}
	if err != nil || now == was {
		return value.Value{}, err
	}
	changes, given := map[string]string{}, map[string]bool{}
	for _, text := range texts {
		given[text] = true
	}
	if !changedTexts(was, now, given, changes) {
		return value.Value{}, unfitError("The policy changes more than the texts that LiteLLM can take back.")
	}
	for i, text := range texts {
		if changed, isChanged := changes[text]; isChanged {
			texts[i] = changed
		}
	}
	return value.Strings(texts), nil
}

func (x *exchange) passPoints(subject value.Value, points ...wire.Point) (_ value.Value, err error) {
	for i := 0; i < len(points) && err == nil; i++ {
		subject, err = enforce.Point(x.context(), x.guard, points[i], subject)
	}
	return subject, err
}

// judgeLiteLLMCalls judges each call once, though a stream brings it again and again.
func (x *exchange) judgeLiteLLMCalls(body value.Value) error {
	if !x.judges(x.runtime, enforce.KindTool.Points()...) {
		return nil
	}
	for _, entry := range body.Get("tool_calls").Elements() {
		c, _ := chatCall(entry)
		key := x.keyOf("permitted", value.String(x.runtime.PolicyDigest), body.Get("litellm_call_id"), c.value())
		if body.Get("litellm_call_id").IsSet() && x.memory.get(key).Exists() {
			continue
		}
		switch args, refusal, err := x.judgeCall(c, body); {
		case err != nil:
			return err
		case refusal != "":
			return unfitError(refusal)
		case args != c.args:
			return unfitError("The arguments of a tool call must change, and LiteLLM cannot be relied on to take them back.")
		}
		x.memory.put(key, value.Bool(true))
	}
	return nil
}

func chatRequestOf(body value.Value, texts []string) value.Value {
	rows, shown := listOf(body.Get("structured_messages")), map[string]bool{}
	for _, row := range rows {
		shown[row.Get("content").Str()] = true
		for _, part := range row.Get("content").Elements() {
			shown[part.Get("text").Str()] = true
		}
	}
	// A request for an embedding, for one, has only these.
	for _, text := range texts {
		if !shown[text] {
			rows = append(rows, value.Object(object{"role": value.String("user"), "content": value.String(text)}))
		}
	}
	request := object{"model": body.Get("model"), "messages": value.Array(rows...)}
	if tools := body.Get("tools"); tools.IsSet() {
		request["tools"] = tools
	}
	return value.Object(request)
}

func chatResponseOf(body value.Value, texts []string) value.Value {
	choices := make([]value.Value, max(len(texts), 1))
	for i := range choices {
		message := object{"role": value.String("assistant"), "content": value.Null()}
		if i < len(texts) {
			message["content"] = value.String(texts[i])
		}
		if calls := body.Get("tool_calls"); i == 0 && calls.IsSet() {
			message["tool_calls"] = calls
		}
		choices[i] = value.Object(object{"index": value.Int(int64(i)), "message": value.Object(message)})
	}
	return value.Object(object{"model": body.Get("model"), "choices": value.Array(choices...)})
}

// changedTexts notes what each of the given texts has become, and reports whether that is the whole difference.
func changedTexts(was, now value.Value, given map[string]bool, changes map[string]string) bool {
	switch {
	case was == now:
		return true
	case was.Kind() != now.Kind():
		return false
	case was.Kind() == value.KindString:
		earlier, isRepeat := changes[was.Str()]
		changes[was.Str()] = now.Str()
		return given[was.Str()] && (!isRepeat || earlier == now.Str())
	}
	beforeNames, before := childrenOf(was)
	afterNames, after := childrenOf(now)
	return before != nil && slices.Equal(beforeNames, afterNames) && slices.EqualFunc(before, after, func(a, b value.Value) bool {
		return changedTexts(a, b, given, changes)
	})
}

func childrenOf(holder value.Value) (names []string, children []value.Value) {
	for name, member := range holder.Members() {
		names, children = append(names, name), append(children, member)
	}
	return names, append(children, listOf(holder)...)
}
