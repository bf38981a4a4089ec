package annotate

import (
	"cmp"
	"slices"

	"github.com/libacs/libacs/wire/value"
)

var moderationCategories = []string{
	"harassment", "harassment/threatening", "hate", "hate/threatening", "illicit", "illicit/violent",
	"self-harm", "self-harm/instructions", "self-harm/intent", "sexual", "sexual/minors", "violence", "violence/graphic",
}

// newModeration speaks OpenAI's moderations API.
func newModeration(c *config) classifier {
	at, limits := c.location(openAIBase), c.thresholds()
	model := value.String(cmp.Or(c.either("provider_config.model", "model"), "omni-moderation-latest"))
	return classifier{
		service:    c.classifierService(at.openAIRoute("moderations"), c.hostedKey(at), ""),
		pieces:     pieceLimit{size: 10_000},
		categories: slices.Concat(moderationCategories, limits.categories),
		request:    func(text value.Value) value.Value { return value.Object(members{"input": text, "model": model}) },
		read: func(reply value.Value) (finding, error) {
			result := reply.Get("results").Index(0)
			found := finding{scores: map[string]float64{}, flagged: result.Get("flagged").IsTrue()}
			for name, given := range result.Get("category_scores").Members() {
				score, ok := fraction(given)
				if !ok {
					return found, replyLacks("a number from 0 to 1 in each of category_scores")
				}
				found.scores[name] = score
			}
			if result.Get("flagged").Kind() != value.KindBool || len(found.scores) == 0 {
				return found, replyLacks("results[0] with flagged and category_scores")
			}
			return found, found.requireScores(limits.categories)
		},
		conclude: limits.fold,
	}
}
