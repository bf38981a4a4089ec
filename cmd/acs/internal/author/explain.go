package author

import (
	"fmt"
	"io"
	"strings"

	"github.com/libacs/libacs/cmd/acs/internal/cli"
	"github.com/libacs/libacs/internal/eval"
	"github.com/libacs/libacs/internal/jsonpath"
	"github.com/libacs/libacs/internal/rego"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// explanation has as much as the evaluation got to.
type explanation struct {
	Point       wire.Point  `json:"intervention_point"`
	PolicyID    string      `json:"policy_id,omitempty"`
	Target      value.Value `json:"policy_target,omitzero"`
	Tool        value.Value `json:"tool,omitzero"`
	Annotations value.Value `json:"annotations,omitzero"`
	Rules       []rego.Rule `json:"rules,omitempty"`
	Changes     []change    `json:"changes,omitempty"`
}

func explain(plan *eval.Plan, point wire.Point, result *wire.Result, trail *rego.Trail) *explanation {
	why := &explanation{Point: point, Rules: trail.Deciders()}
	if bound := plan.Points[point]; bound != nil {
		why.PolicyID = bound.Policy.ID
	}
	input := result.PolicyInput
	if input == nil {
		return why
	}
	why.Target, why.Tool, why.Annotations = input.PolicyTarget(), input.Tool, input.Annotations
	if transform := result.Verdict.Transform; transform != nil {
		// In evaluate_only the result has no new target. The runtime has checked the path.
		path, _ := jsonpath.Parse(transform.Path, plan.Manifest.Version04)
		after, _ := path.Replace(input.Target, transform.Value)
		why.Changes = compare(string(jsonpath.PolicyTarget), input.Target, after)
	}
	return why
}

func printResultJSON(out io.Writer, result *wire.Result, why *explanation) error {
	report, err := value.From(result)
	if err == nil && why != nil {
		var member value.Value
		member, err = value.From(why)
		report = report.With("explanation", member)
	}
	if err != nil {
		return err
	}
	return cli.PrintJSON(out, report)
}

func printResult(out cli.Terminal, result *wire.Result, why *explanation) {
	verdict := result.Verdict
	out.Printf("%s\n", out.Paint(cli.DecisionStyle(verdict.Decision), string(verdict.Decision)))
	row := func(label, text string) {
		if text != "" {
			out.Printf("  %s %s\n", out.Paint(cli.Faint, fmt.Sprintf("%-11s", label)), text)
		}
	}
	row("reason", verdict.ReasonText())
	if verdict.Message != nil {
		row("message", *verdict.Message)
	}
	row("labels", strings.Join(verdict.ResultLabels, ", "))
	for _, warning := range verdict.Warnings {
		text, _ := value.From(warning)
		row("warning", text.JSON())
	}
	if result.TransformedTarget.Exists() {
		row("new target", abridge(result.TransformedTarget))
	}
	for _, diagnostic := range result.Diagnostics {
		row("cause", diagnostic.String())
	}
	if why == nil {
		return
	}
	out.Printf("\n")
	row("point", string(why.Point))
	row("policy", why.PolicyID)
	if why.Target.Exists() {
		row("target", why.Target.Get("path").Str()+" = "+abridge(why.Target.Get("value")))
		row("tool", abridge(why.Tool))
		row("annotations", abridge(why.Annotations))
	}
	for i, rule := range why.Rules {
		label, name := "", rule.Name
		if i == 0 {
			label = "decided by"
		}
		if rule.Default {
			name = "default " + name
		}
		row(label, rule.String()+" "+name)
	}
	for _, c := range why.Changes {
		row("changed", c.Path)
		before, after := c.texts()
		row("  before", before)
		row("  after", after)
	}
}
