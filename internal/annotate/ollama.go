package annotate

import (
	"cmp"

	"github.com/libacs/libacs/wire/value"
)

func newOllama(c *config) chat {
	addresses := c.location("http://localhost:11434").under("api/chat")
	// Ollama passes over a member that it does not know.
	c.refuseMisplaced(optionPrefix, optionPrefix+"options.",
		"num_ctx", "num_predict", "temperature", "seed", "stop",
		"top_k", "top_p", "min_p", "repeat_penalty", "presence_penalty", "frequency_penalty")
	model := value.String(cmp.Or(c.text("model"), "llama3.1"))
	return chat{
		service: c.service(addresses, c.secret("api_key", ""), ""),
		request: func(prompt, text value.Value) members {
			return members{
				"model": model, "messages": systemAndUser(prompt, text), "format": value.String("json"), "stream": value.Bool(false),
				// By default Ollama drops what does not fit its context, and answers as if it had read it.
				"truncate": value.Bool(false), "shift": value.Bool(false),
			}
		},
		answer: func(reply value.Value) (string, error) {
			return answerText(cmp.Or(reply.Get("message").Get("content"), reply.Get("response")), "message.content", reply.Get("done_reason"))
		},
	}
}
