package annotate

import (
	"cmp"
	"net/url"
	"strings"

	"github.com/libacs/libacs/wire/value"
)

func newOpenAI(c *config) chat {
	address := c.address(cmp.Or(c.text("endpoint", "base_url", "url"), "https://api.openai.com/v1/chat/completions"))
	return chatCompletions(c.service(chatCompletionsURL(address), c.secret("api_key", "OPENAI_API_KEY"), ""), c.model())
}

func newOpenAICompatible(c *config) chat {
	address := c.address(c.required("endpoint", "endpoint", "base_url", "url"))
	return chatCompletions(c.service(chatCompletionsURL(address), c.secret("api_key", ""), ""), c.model())
}

func newAzureOpenAI(c *config) chat {
	address := chatCompletionsURL(c.address(c.required("endpoint", "endpoint", "base_url", "url")))
	isComplete := strings.Contains(address.Path, "/chat/completions") || c.text("endpoint") == "" && strings.Trim(address.Path, "/") != ""
	if version := c.text("api_version"); !isComplete && version == "" {
		address = address.JoinPath("openai/v1/chat/completions")
	} else if !isComplete {
		address = address.JoinPath("openai/deployments", url.PathEscape(c.required("deployment", "deployment")), "chat/completions")
	}
	// The v1 API takes the deployment in the body, and the dated ones in the path.
	var model string
	if strings.Contains(address.Path, "openai/v1/") {
		model = c.required("deployment", "deployment", "model", "provider_config.model")
	} else {
		address = withVersion(address, c.text("api_version"))
	}
	return chatCompletions(c.service(address, c.requiredSecret("api_key", "AZURE_OPENAI_API_KEY"), "api-key"), model)
}

// chatCompletionsURL completes a base URL as OpenAI's clients take it.
func chatCompletionsURL(address *url.URL) *url.URL {
	if strings.HasSuffix(strings.TrimSuffix(address.Path, "/"), "/v1") {
		return address.JoinPath("chat/completions")
	}
	return address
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
