package annotate

import "github.com/libacs/libacs/wire/value"

const openAIBase = "https://api.openai.com/v1"

func newOpenAI(c *config) chat {
	addresses := c.location(openAIBase).openAIRoute("chat/completions")
	return chatCompletions(c.service(addresses, c.secret("api_key", "OPENAI_API_KEY"), ""), c.model())
}

func newOpenAICompatible(c *config) chat {
	addresses := c.location("").openAIRoute("chat/completions")
	return chatCompletions(c.service(addresses, c.secret("api_key", ""), ""), c.model())
}

func chatCompletions(target service, model string) chat {
	return chat{
		service: target,
		request: func(prompt, text value.Value) members {
			body := members{"messages": systemAndUser(prompt, text), "response_format": single("type", value.String("json_object"))}
			if model != "" {
				body["model"] = value.String(model)
			}
			return body
		},
		answer: readChatCompletion,
	}
}

func readChatCompletion(reply value.Value) (string, error) {
	choice := reply.Get("choices").Index(0)
	return answerText(choice.Get("message").Get("content"), "choices[0].message.content", choice.Get("finish_reason"))
}
