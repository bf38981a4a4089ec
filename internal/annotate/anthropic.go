package annotate

import (
	"cmp"

	"github.com/libacs/libacs/wire/value"
)

// anthropicMaxTokens leaves room for thinking, which counts against it.
const anthropicMaxTokens = 4096

func newAnthropic(c *config) chat {
	addresses := c.location("https://api.anthropic.com").under("v1/messages")
	target := c.service(addresses, c.requiredSecret("api_key", "ANTHROPIC_API_KEY"), "x-api-key")
	target.header.Set("Anthropic-Version", cmp.Or(target.header.Get("Anthropic-Version"), "2023-06-01"))
	model := value.String(c.model())
	schema := answerSchema(c.labelField())
	output := single("format", value.Object(members{"type": value.String("json_schema"), "schema": schema}))
	return chat{
		service: target,
		request: func(prompt, text value.Value) members {
			return members{
				"model": model, "max_tokens": value.Int(anthropicMaxTokens), "output_config": output,
				"system": prompt, "messages": value.Array(message("user", text)),
			}
		},
		answer: func(reply value.Value) (string, error) {
			return answerText(reply.Get("content"), "content", reply.Get("stop_reason"), "end_turn", "stop_sequence")
		},
	}
}
