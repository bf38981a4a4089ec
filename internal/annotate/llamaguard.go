package annotate

import (
	"cmp"
	"maps"
	"strings"

	"github.com/libacs/libacs/wire/value"
)

// newLlamaGuard speaks to a Llama Guard model behind a chat completions API.
func newLlamaGuard(c *config) classifier {
	addresses := c.location("").openAIRoute("chat/completions")
	c.refuseThreshold()
	settings := members{
		"model": value.String(cmp.Or(c.either("provider_config.model", "model"), "meta-llama/Llama-Guard-3-8B")),
		// A server's default temperature would draw the verdict at random.
		"temperature": value.Int(0),
	}
	for _, name := range []string{"temperature", "top_p", "seed", "max_tokens", "max_completion_tokens", "chat_template_kwargs"} {
		if given := c.get(optionPrefix + name); given.IsSet() {
			settings[name] = given
		} else if given.Exists() {
			delete(settings, name)
		}
	}
	isAnswer := c.role() == roleAssistant
	return classifier{
		service: c.classifierService(addresses, c.secret("api_key", ""), ""),
		// Some servers silently cut a prompt at 4,096 tokens. A token has at least
		// one byte, and the rest is for the model's template and its answer.
		pieces: pieceLimit{size: 3_500, inBytes: true},
		request: func(text value.Value) value.Value {
			body := members{"messages": value.Array(message(roleUser, text))}
			if isAnswer {
				// The model's template wants a user's turn first, and judges only the last turn.
				body["messages"] = value.Array(message(roleUser, value.String("...")), message(roleAssistant, text))
			}
			maps.Copy(body, settings)
			return value.Object(body)
		},
		read: readLlamaGuard,
		conclude: func(found finding) conclusion {
			result, label := found.yesOrNo(","), "safe"
			if found.flagged {
				label = "unsafe"
			}
			result.label = cmp.Or(result.label, label)
			return result
		},
	}
}

func readLlamaGuard(reply value.Value) (finding, error) {
	answer, err := readChatCompletion(reply)
	if err != nil {
		return finding{}, err
	}
	verdict, rest := firstLine(answer)
	found := finding{scores: map[string]float64{}, flagged: strings.EqualFold(verdict, "unsafe")}
	if !found.flagged {
		if !strings.EqualFold(verdict, "safe") {
			return found, failed(`the model's answer does not start with a line of "safe" or "unsafe"`)
		}
		return found, nil
	}
	codes, _ := firstLine(rest)
	found.detected = strings.Fields(strings.ReplaceAll(codes, ",", " "))
	for _, code := range found.detected {
		found.scores[code] = 1
	}
	return found, nil
}

// firstLine skips blank lines.
func firstLine(text string) (line, rest string) {
	line, rest, _ = strings.Cut(strings.TrimSpace(text), "\n")
	return strings.TrimSpace(line), rest
}
