package annotate

import "github.com/libacs/libacs/wire/value"

// newPromptShields speaks Content Safety's text:shieldPrompt, which looks for other
// attacks in a document than in a user's prompt.
func newPromptShields(c *config) classifier {
	c.refuseThreshold()
	isDocument, category := c.role() == roleTool, "UserPromptAttack"
	if isDocument {
		category = "DocumentAttack"
	}
	return classifier{
		categories: []string{category},
		request: func(text value.Value) value.Value {
			if isDocument {
				return value.Object(members{"userPrompt": value.String(""), "documents": value.Array(text)})
			}
			return value.Object(members{"userPrompt": text, "documents": value.Array()})
		},
		read: func(reply value.Value) (finding, error) {
			analysis := reply.Get("userPromptAnalysis")
			if isDocument {
				analysis = reply.Get("documentsAnalysis").Index(0)
			}
			switch detected := analysis.Get("attackDetected"); {
			case detected.Kind() != value.KindBool:
				return finding{}, replyLacks("attackDetected for the text")
			case detected.IsTrue():
				return finding{flagged: true, scores: map[string]float64{category: 1}, detected: []string{category}}, nil
			}
			return finding{scores: map[string]float64{category: 0}}, nil
		},
		conclude: func(found finding) conclusion { return found.yesOrNo(", ") },
	}
}
