package lint

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/libacs/libacs/internal/suggest"
	"github.com/libacs/libacs/internal/toolschema"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

const libraryRoot = "data.agent_control_specification.lib."

const (
	aText     = `{"type": "string"}`
	aRole     = `{"type": "string", "enum": ["system", "user", "assistant", "tool"]}`
	toolCalls = `{"type": "array", "items": {"type": "object", "properties": {"id": ` + aText + `, "name": ` + aText + `, "args": {}}}}`
	ofAResult = `"id": ` + aText + `, "name": ` + aText + `, "is_error": {"type": "boolean"}`
	aVerdict  = `{"type": "object", "additionalProperties": true, "properties": {"decision": {"type": "string", "enum": ["allow", "warn", "deny", "escalate", "transform"]}}}`
	pastCalls = `{"type": "array", "items": {"type": "object", "properties": {"id": ` + aText + `, "tool": ` + aText + `, "args": {}, "time_ms": {"type": "number"}, ` +
		`"labels": {"type": "array"}, "outcome": {"type": "string", "enum": ["running", "succeeded", "withheld", "failed"]}}}}`
	messages = `{"type": "array", "items": {"type": "object", "properties": {"role": ` + aRole + `, "text": ` + aText + `, "reasoning": ` + aText +
		`, "tool_calls": ` + toolCalls + `, "tool_result": {"type": ["object", "null"], "properties": {` + ofAResult + `}}}}}`
	someTexts = `{"type": "array", "items": ` + aText + `}`
	commands  = `{"type": "array", "items": {"type": "object", "properties": {"program": ` + aText + `, "args": ` + someTexts + `, "flags": ` + someTexts +
		`, "operands": ` + someTexts + `, "piped_from": ` + someTexts + `, "through": ` + someTexts + `, "has_computed_args": {"type": "boolean"}` +
		`, "redirects": {"type": "array", "items": {"type": "object", "properties": {"operator": ` + aText + `, "target": ` + aText + `}}}` +
		`, "unknown": {"type": "string", "enum": ["computed_program", "computed_code", "eval", "inline_code", "parse_error", "too_complex"]}}}}`
)

// libraryResults holds the JSON Schema of what a rule or a function of the library
// gives. Each is always defined, and comes from what the agent supplies.
var libraryResults = map[string]string{
	libraryRoot + "egress.host":             `{"type": ["string", "null"]}`,
	libraryRoot + "budgets.verdict":         aVerdict,
	libraryRoot + "combine.verdict":         aVerdict,
	libraryRoot + "egress.verdict":          aVerdict,
	libraryRoot + "egress.verdict_for":      aVerdict,
	libraryRoot + "egress.tool_verdict":     aVerdict,
	libraryRoot + "redact.verdict":          aVerdict,
	libraryRoot + "messages.redact_text":    aVerdict,
	libraryRoot + "history.calls":           pastCalls,
	libraryRoot + "history.calls_of":        pastCalls,
	libraryRoot + "history.limit_calls":     aVerdict,
	libraryRoot + "history.limit_sum":       aVerdict,
	libraryRoot + "history.only_after":      aVerdict,
	libraryRoot + "history.never_after":     aVerdict,
	libraryRoot + "shell.commands":          commands,
	libraryRoot + "shell.parse":             commands,
	libraryRoot + "messages.list":           messages,
	libraryRoot + "messages.of":             messages,
	libraryRoot + "messages.text":           aText,
	libraryRoot + "messages.text_of":        aText,
	libraryRoot + "messages.last_user_text": aText,
	libraryRoot + "messages.roles":          `{"type": "array", "items": ` + aRole + `}`,
	libraryRoot + "messages.tool_calls":     toolCalls,
	libraryRoot + "messages.tool_results":   `{"type": "array", "items": {"type": "object", "properties": {` + ofAResult + `, "text": ` + aText + `}}}`,
}

func (s *symbol) isFromLibrary() bool { return libraryResults[s.base().function] != "" }

// followLibrary follows a place in a result of the library, as Schema.Follow does.
func followLibrary(place *symbol) (last *toolschema.Schema, lacking int) {
	path, _ := place.path()
	return toolschema.New(value.MustParse(libraryResults[place.base().function])).Follow(path)
}

func (c *checker) checkLibraryMember(s site, place *symbol, where *ast.Location) {
	if place.function == libraryRoot+"messages.last_user_text" && slices.Equal(c.pointsOf(s.live[byPoint]), []wire.Point{wire.PostModelCall}) &&
		hasPrefix(toolschema.Steps(c.manifest.Points[wire.PostModelCall].Target.Steps), []string{"model_response"}) {
		c.warn("condition_impossible", at(where), `%s is always "" in a model's response; read it at pre_model_call, or use messages.text`, place)
	}
	parent, lacking := followLibrary(place)
	if path, _ := place.path(); lacking >= 0 && c.first([2]any{place.base(), strings.Join(path[:lacking+1], ".")}) {
		hint := suggest.Hint(path[lacking], parent.Names())
		if hint == "" && parent.Names() != nil {
			hint = "; the members there are " + strings.Join(parent.Names(), ", ")
		} else if hint == "" {
			hint = "; it is read from " + describe(parent.Types())
		}
		c.warn("library_member_unknown", at(where), "%s is never defined: the library gives no %q%s", place, path[lacking], hint)
	}
}

var patternAsPhrase = regexp.MustCompile(`\\[sbdw]|\w\.[*+]|^\(\?i\)|^\*\.\w+$|^\w+(\|\w+){2,}$`)

// checkLibraryUse checks the phrases of a search, and the names that a model's calls are tested for.
func (c *checker) checkLibraryUse(s site, call *ast.Expr) {
	if name := call.Operator().String(); strings.HasPrefix(name, libraryRoot+"text.contains_any") {
		operands := c.operands(s.frame, call)
		if c.values(s, operands[0]) != nil && c.isJudged(s, unwrapped(operands[1]), true) {
			c.warn("arguments_swapped", at(call.Location), "this looks for %s in a fixed text; the phrases come second", operands[1])
		}
		for _, phrase := range c.texts(s, call.Operand(1), true) {
			if patternAsPhrase.MatchString(stepName(phrase)) {
				c.warn("pattern_syntax", at(call.Location), "the text library takes %s as plain text; use regex.match for a pattern", phrase)
			}
		}
	}
	for _, d := range c.demands(s, call) {
		if path, _ := d.of.path(); d.by == nil || !d.of.isFromLibrary() || len(path) != 2 || path[1] != "name" && path[1] != "tool" {
			continue
		}
		for _, other := range c.values(s, d.by) {
			if meant, isTypo := nearMiss(stepName(other), slices.Sorted(maps.Keys(c.manifest.Tools))); isTypo {
				c.warn("tool_unknown", at(call.Location), "%s is not under the manifest's tools; did you mean %q?", other, meant)
			}
		}
	}
}
