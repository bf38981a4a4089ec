package annotate

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/libacs/libacs/wire/value"
)

// severityScale is one outputType of text:analyze.
type severityScale struct{ highest, step int64 }

var severityScales = map[string]severityScale{"FourSeverityLevels": {6, 2}, "EightSeverityLevels": {7, 1}}

// newContentSafety speaks Azure AI Content Safety.
func newContentSafety(c *config) classifier {
	at := c.location("")
	addresses, build := at.asWritten(), newTextAnalysis
	switch operation := strings.ToLower(path.Base(at.Path)); {
	case operation == "text:shieldprompt":
		build = newPromptShields
	case operation == "text:analyze":
	case strings.HasPrefix(operation, "text:"):
		c.needs("a URL for text:analyze or text:shieldPrompt")
	case !strings.Contains(strings.TrimRight(at.Path, "/"), "/contentsafety/"):
		addresses = at.joined("contentsafety/text:analyze")
	}
	p := build(c)
	addresses = withVersion(addresses, cmp.Or(c.either("provider_config.api_version", "api_version"), "2024-09-01"))
	p.service = c.classifierService(addresses, c.requiredSecret("api_key", ""), "Ocp-Apim-Subscription-Key")
	p.pieces = pieceLimit{size: 10_000}
	return p
}

func newTextAnalysis(c *config) classifier {
	c.refuseMisplaced("", optionPrefix, "categories", "blocklistNames")
	limits := c.thresholds()
	categories := slices.Clone(limits.categories)
	for _, name := range c.names("provider_config.categories") {
		if !slices.Contains(categories, name) {
			categories = append(categories, name)
		}
	}
	if len(categories) == 0 {
		categories = []string{"Hate", "SelfHarm", "Sexual", "Violence"}
	}
	outputType := cmp.Or(c.text("provider_config.outputType"), "FourSeverityLevels")
	scale, known := severityScales[outputType]
	if !known {
		c.problem("provider_config.outputType", "must be FourSeverityLevels or EightSeverityLevels")
	}
	var blocklists value.Value
	if names := c.names("provider_config.blocklistNames"); len(names) > 0 {
		blocklists = stringArray(names)
	}
	halt := c.typed("provider_config.haltOnBlocklistHit", value.KindBool)
	return classifier{
		categories: categories,
		request: func(text value.Value) value.Value {
			return value.Object(members{
				"text": text, "categories": stringArray(categories), "outputType": value.String(outputType),
				"blocklistNames": blocklists, "haltOnBlocklistHit": halt,
			})
		},
		read: func(reply value.Value) (finding, error) {
			found, err := readTextAnalysis(reply, scale)
			// Azure may stop at a blocklist, and then scores nothing.
			if err != nil || len(found.detected) > 0 {
				return found, err
			}
			return found, found.requireScores(categories)
		},
		conclude: func(found finding) conclusion {
			result := limits.fold(found)
			if len(found.detected) > 0 {
				reason := strings.TrimSuffix("Blocklist "+strings.Join(found.detected, ", ")+"; "+result.reason, "; ")
				return conclusion{flagged: true, score: 1, threshold: limits.overall, label: "Blocklist", reason: reason}
			}
			return result
		},
	}
}

// readTextAnalysis gives the names of the blocklists that matched as detected.
func readTextAnalysis(reply value.Value, scale severityScale) (finding, error) {
	found := finding{scores: map[string]float64{}}
	for _, analysis := range reply.Get("categoriesAnalysis").Elements() {
		name := analysis.Get("category").Str()
		severity, ok := analysis.Get("severity").AsInt()
		if name == "" || !ok || severity < 0 || severity > scale.highest || severity%scale.step != 0 {
			return found, replyLacks("a category with a severity of its outputType in each of categoriesAnalysis")
		}
		found.scores[name] = max(found.scores[name], float64(severity)/float64(scale.highest))
	}
	matches := reply.Get("blocklistsMatch")
	if matches.IsSet() && matches.Kind() != value.KindArray {
		return found, replyLacks("a list at blocklistsMatch")
	}
	for _, match := range matches.Elements() {
		found.detected = append(found.detected, match.Get("blocklistName").Str())
	}
	return found, nil
}
