package annotate

import (
	"cmp"
	"strings"

	"github.com/libacs/libacs/wire/value"
)

const highestSeverity = 6

// newContentSafety speaks Azure AI Content Safety's text:analyze.
func newContentSafety(c *config, limits thresholds) classifier {
	at := c.location("")
	addresses := at.asWritten()
	if !strings.Contains(strings.TrimRight(at.Path, "/"), "/contentsafety/") {
		addresses = at.joined("contentsafety/text:analyze")
	}
	addresses = withVersion(addresses, cmp.Or(c.text("provider_config.api_version"), "2024-09-01"))
	categories := contentSafetyCategories(c, limits)
	return classifier{
		service:     c.classifierService(addresses, c.requiredSecret("api_key", ""), "Ocp-Apim-Subscription-Key"),
		pieceLength: 10_000,
		request: func(text value.Value) value.Value {
			return value.Object(members{"text": text, "categories": stringArray(categories), "outputType": value.String("FourSeverityLevels")})
		},
		read: func(reply value.Value) (finding, error) {
			found := finding{scores: map[string]float64{}}
			for _, analysis := range reply.Get("categoriesAnalysis").Elements() {
				name := analysis.Get("category").Str()
				severity, ok := analysis.Get("severity").AsInt()
				if name == "" || !ok || severity < 0 || severity > highestSeverity || severity%2 != 0 {
					return found, replyLacks("a category with a severity of 0, 2, 4 or 6 in each of categoriesAnalysis")
				}
				found.scores[name] = max(found.scores[name], float64(severity)/highestSeverity)
			}
			return found, found.requireScores(categories)
		},
		conclude: limits.fold,
	}
}

func contentSafetyCategories(c *config, limits thresholds) (categories []string) {
	if len(limits.categories) > 0 {
		return limits.categories
	}
	for _, name := range c.typed("provider_config.categories", value.KindArray).Elements() {
		if name.Str() == "" {
			c.problem("provider_config.categories must hold names")
		}
		categories = append(categories, name.Str())
	}
	if len(categories) == 0 {
		return []string{"Hate", "SelfHarm", "Sexual", "Violence"}
	}
	return categories
}
