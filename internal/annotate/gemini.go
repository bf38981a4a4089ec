package annotate

import (
	"net/url"
	"regexp"
	"strings"

	"github.com/libacs/libacs/wire/value"
)

var geminiModelInPath = regexp.MustCompile(`/models/([^/]+):generateContent$`)

func newGemini(c *config) chat {
	at := c.location("https://generativelanguage.googleapis.com")
	at.refuseOther(c, "model", geminiModelInPath)
	addresses := at.asWritten()
	if at.needsRoute(":generateContent") {
		addresses = at.joined("v1beta/models/" + url.PathEscape(strings.TrimPrefix(c.model(), "models/")) + ":generateContent")
	}
	return chat{
		service: c.service(addresses, c.requiredSecret("api_key", "GEMINI_API_KEY"), "x-goog-api-key"),
		request: func(prompt, text value.Value) members {
			return members{
				"systemInstruction": single("parts", textParts(prompt)),
				"contents":          value.Array(value.Object(members{"role": value.String("user"), "parts": textParts(text)})),
				"generationConfig":  single("responseMimeType", value.String("application/json")),
			}
		},
		answer: func(reply value.Value) (string, error) {
			if reply.Get("promptFeedback").Get("blockReason").IsSet() {
				return "", failed("Gemini's own filter blocked the prompt")
			}
			candidate := reply.Get("candidates").Index(0)
			return answerText(candidate.Get("content").Get("parts"), "candidates[0].content.parts", candidate.Get("finishReason"), "stop")
		},
	}
}
