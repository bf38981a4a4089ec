package gateway

import "github.com/libacs/libacs/wire/value"

func blockCall(block value.Value) (call, bool) {
	if block.Get("type").Str() != "tool_use" {
		return call{}, false
	}
	return callIn(block, block.Get("id"), block.Get("name").Str(), "input"), true
}

func editBlockCalls(response value.Value, judge callJudge) value.Value {
	blocks := sift(response.Get("content"), blockCall, judge)
	if blocks.refusals != "" && blocks.calls == 0 && response.Get("stop_reason").Str() == "tool_use" {
		response = response.With("stop_reason", value.String("end_turn"))
	}
	return blocks.into(response, "content", textPart)
}

func editBlockResults(request value.Value, judge resultJudge) value.Value {
	calls := map[value.Value]value.Value{}
	return editList(request, "messages", func(message value.Value) value.Value {
		return editList(message, "content", func(block value.Value) value.Value {
			if c, isCall := blockCall(block); isCall {
				calls[c.id] = c.value()
			}
			if block.Get("type").Str() != "tool_result" {
				return block
			}
			id := block.Get("tool_use_id")
			content, isWithheld := judge(result{id: id, call: calls[id], content: block.Get("content"), failed: block.Get("is_error").IsTrue()})
			if isWithheld {
				block = block.With("is_error", value.Bool(true))
			}
			return block.With("content", content)
		})
	})
}
