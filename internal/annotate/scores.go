package annotate

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/libacs/libacs/internal/suggest"
	"github.com/libacs/libacs/wire/value"
)

const defaultThreshold = 0.5

// finding is what a provider said of a text.
type finding struct {
	scores  map[string]float64
	flagged bool // by the provider itself
	// detected lists the categories of a provider that answers yes or no.
	detected []string
}

// add keeps the worse of the two findings in every respect.
func (f *finding) add(other finding) {
	f.flagged = f.flagged || other.flagged
	for name, score := range other.scores {
		f.scores[name] = max(f.scores[name], score)
	}
	for _, name := range other.detected {
		if !slices.Contains(f.detected, name) {
			f.detected = append(f.detected, name)
		}
	}
}

// conclusion is a classifier's annotation. An empty label or reason is null.
type conclusion struct {
	flagged          bool
	score, threshold float64
	label, reason    string
}

func (c conclusion) annotation(scores map[string]float64) value.Value {
	verdict, categories := "allow", members{}
	if c.flagged {
		verdict = "block"
	}
	for name, score := range scores {
		categories[name] = value.Float(score)
	}
	return value.Object(members{
		"verdict": value.String(verdict), "flagged": value.Bool(c.flagged),
		"score": value.Float(c.score), "threshold": value.Float(c.threshold),
		"label": stringOrNull(c.label), "reason": stringOrNull(c.reason), "category_scores": value.Object(categories),
	})
}

func stringOrNull(text string) value.Value {
	if text == "" {
		return value.Null()
	}
	return value.String(text)
}

type thresholds struct {
	overall    float64
	byCategory map[string]float64
	categories []string // the keys of byCategory, sorted
}

func (c *config) thresholds() thresholds {
	t := thresholds{overall: defaultThreshold, byCategory: map[string]float64{}}
	read := func(place string, given value.Value) float64 {
		threshold, ok := fraction(given)
		if !ok {
			c.problem(place, "must be a number from 0 to 1")
		}
		return threshold
	}
	if given := c.get("threshold"); given.IsSet() {
		t.overall = read("threshold", given)
	}
	for name, given := range c.typed("category_thresholds", value.KindObject).Members() {
		t.byCategory[name], t.categories = read("category_thresholds."+name, given), append(t.categories, name)
	}
	return t
}

// refuseThreshold is for a provider that answers yes or no.
func (c *config) refuseThreshold() {
	c.refuseChange("threshold", value.Float(defaultThreshold), "this provider answers yes or no")
}

func fraction(v value.Value) (float64, bool) {
	number, ok := v.AsFloat()
	return number, ok && number >= 0 && number <= 1
}

// requireScores fails for a category without a score, which could never flag.
func (f finding) requireScores(categories []string) error {
	for _, name := range categories {
		if _, scored := f.scores[name]; !scored {
			return failed("the reply has no score for the category %q%s", name, suggest.Hint(name, slices.Sorted(maps.Keys(f.scores))))
		}
	}
	return nil
}

// fold judges scores by the category thresholds, or else by the overall one.
func (t thresholds) fold(f finding) conclusion {
	result := conclusion{threshold: t.overall}
	if len(t.categories) == 0 {
		result.label, result.score = f.highest(slices.Sorted(maps.Keys(f.scores)))
		result.flagged = f.flagged || result.score >= t.overall
		return result
	}
	if result.label, result.score = f.highest(t.categories); result.label != "" {
		result.threshold = t.byCategory[result.label]
	}
	var tripped []string
	for _, name := range t.categories {
		if score, threshold := f.scores[name], t.byCategory[name]; score >= threshold {
			tripped = append(tripped, fmt.Sprintf("%s %.3f >= %.3f", name, score, threshold))
		}
	}
	result.flagged, result.reason = len(tripped) > 0, strings.Join(tripped, "; ")
	return result
}

// highest returns the first category with the top score, or "" if all are 0.
func (f finding) highest(categories []string) (label string, score float64) {
	for _, name := range categories {
		if f.scores[name] > score {
			label, score = name, f.scores[name]
		}
	}
	return label, score
}

// yesOrNo concludes for a provider that gives no graded scores.
func (f finding) yesOrNo(separator string) conclusion {
	result := conclusion{flagged: f.flagged, threshold: defaultThreshold, reason: strings.Join(f.detected, separator)}
	if f.flagged {
		result.score = 1
	}
	if len(f.detected) > 0 {
		result.label = f.detected[0]
	}
	return result
}
