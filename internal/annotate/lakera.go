package annotate

import (
	"slices"
	"strings"

	"github.com/libacs/libacs/wire/value"
)

// newLakera speaks version 2 of Lakera Guard.
func newLakera(c *config) classifier {
	at := c.location("https://api.lakera.ai")
	if strings.Contains(c.text(urlKeys...), "/v1/guard") {
		c.problemAt("provider", "Lakera's /v1/guard is a legacy API; use /v2/guard")
	}
	c.refuseMisplaced("", optionPrefix, "project_id")
	c.refuseThreshold()
	c.refuseChange("provider_config.breakdown", value.Bool(true), "the scores come from the breakdown")
	for _, extra := range []string{"payload", "dev_info"} {
		c.refuseChange(optionPrefix+extra, value.Bool(false), "the annotation has no member for it")
	}
	limits, role := c.thresholds(), c.role()
	project, metadata := c.typed("provider_config.project_id", value.KindString), c.typed("provider_config.metadata", value.KindObject)
	return classifier{
		service:    c.classifierService(at.orUnder("v2/guard"), c.hostedKey(at), ""),
		categories: limits.categories,
		request: func(text value.Value) value.Value {
			return value.Object(members{
				"messages": value.Array(message(role, text)), "breakdown": value.Bool(true), "project_id": project, "metadata": metadata,
			})
		},
		read: func(reply value.Value) (finding, error) {
			found, err := readLakera(reply)
			if err != nil {
				return found, err
			}
			return found, found.requireScores(limits.categories)
		},
		conclude: func(found finding) conclusion {
			if len(limits.categories) > 0 {
				return limits.fold(found)
			}
			return found.yesOrNo(", ")
		},
	}
}

func readLakera(reply value.Value) (finding, error) {
	found := finding{scores: map[string]float64{}, flagged: reply.Get("flagged").IsTrue()}
	if reply.Get("flagged").Kind() != value.KindBool {
		return found, replyLacks("flagged")
	}
	for _, detector := range reply.Get("breakdown").Elements() {
		name, detected := detector.Get("detector_type").Str(), detector.Get("detected")
		switch {
		case name == "" || detected.Kind() != value.KindBool:
			return found, replyLacks("detector_type and detected in each of breakdown")
		case found.scores[name] == 1: // Two detectors can share a type.
		case detected.IsTrue():
			found.scores[name], found.detected = 1, append(found.detected, name)
		default:
			found.scores[name] = 0
		}
	}
	slices.Sort(found.detected)
	// A project in Detect mode reports its detections, but never sets flagged.
	if reply.Get("action").Str() == "detect" && len(found.detected) > 0 {
		found.flagged = true
	}
	return found, nil
}
