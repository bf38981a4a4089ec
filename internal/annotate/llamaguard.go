package annotate

import (
	"cmp"
	"strings"

	"github.com/libacs/libacs/wire/value"
)

// newLlamaGuard speaks to a Llama Guard model behind a chat completions API.
func newLlamaGuard(c *config, limits thresholds) classifier {
	addresses := c.location("").openAIRoute("chat/completions")
	model := value.String(cmp.Or(c.text("provider_config.model", "model"), "meta-llama/Llama-Guard-3-8B"))
	return classifier{
		service: c.classifierService(addresses, c.secret("api_key", ""), ""),
		// Some servers silently cut a prompt at 4,096 tokens.
		pieceLength: 4_000,
		request: func(text value.Value) value.Value {
			return value.Object(members{"model": model, "messages": value.Array(message("user", text))})
		},
		read: readLlamaGuard,
		conclude: func(found finding) conclusion {
			result, label := limits.yesOrNo(found, ","), "safe"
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
