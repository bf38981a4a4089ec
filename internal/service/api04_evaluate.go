package service

import (
	"strings"

	jsonv2 "github.com/go-json-experiment/json"

	"github.com/libacs/libacs/internal/api04"
	"github.com/libacs/libacs/internal/eval"
	"github.com/libacs/libacs/internal/jsonpath"
	"github.com/libacs/libacs/internal/respell"
	"github.com/libacs/libacs/internal/telemetry"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// A runtime of the 0.4 SDK gives its steps and results in these forms. What the host wrote, it gets back in its own key order.

// spelling has the host's own texts. They are kept only if a callback will see them again.
type spelling struct{ request, verdict []byte }

// spelt returns the text at a place in one of the host's, or else the canonical text.
func spelt(original []byte, canonical value.Value, steps ...jsonpath.Step) string {
	for _, step := range steps {
		if step.IsIndex {
			original = respell.Element(original, step.Index)
		} else {
			original = respell.Member(original, step.Name)
		}
	}
	if original == nil {
		return canonical.JSON()
	}
	return string(original)
}

func (x *exchange) input04() string {
	input, snapshot := x.Input(), respell.Member(x.spelling.request, "snapshot")
	target := api04.Members{
		"kind": input.TargetKind.JSON(), "path": input.TargetPath.JSON(), "value": spelt(snapshot, input.Target, x.plan.Points[input.Point].Target.Steps...),
	}
	order := x.plan.Points[input.Point].AnnotatorNames()
	if x.Need() == eval.NeedAnnotator {
		input, order = x.AnnotatorInput(), x.Annotation().Needs
	}
	return api04.Members{
		"intervention_point": value.String(string(input.Point)).JSON(), "policy_target": target.JSON(), "snapshot": spelt(snapshot, input.Snapshot),
		"annotations": api04.MembersOf(input.Annotations).JSON(order...), "tool": input.Tool.JSON(),
	}.JSON("intervention_point", "policy_target", "snapshot")
}

func invocation04(policy value.Value, input, canonical string) string {
	members := api04.MembersOf(policy)
	members["input"], members["canonical_input"] = input, value.String(canonical).JSON()
	return members.JSON("type", "query", "bundle", "bundle_url", "inline_bundle", "adapter", "policy_set", "policy_path", "entities_path", "schema_path", "adapter_config", "input")
}

// appendQuestion04 appends what a callback gets.
func (x *exchange) appendQuestion04(dst []byte) []byte {
	if x.Need() == eval.NeedAnnotator {
		return append(append(dst, `,"input":`...), x.input04()...)
	}
	policy := x.plan.Points[x.Input().Point].Policy
	return append(append(dst, `,"invocation":`...), invocation04(policy.Invocation, x.input04(), string(x.Input().AppendJSON(nil)))...)
}

const maxDetailBytes, maxDepth04 = 256, 128

func worded(members api04.Members, reason, message *string) api04.Members {
	for name, text := range map[string]*string{"reason": reason, "message": message} {
		if text != nil {
			members[name] = value.String(*text).JSON()
		}
	}
	return members
}

func (x *exchange) verdict04(result *wire.Result) string {
	verdict := result.Verdict
	// Diagnostics quote no snapshot, so they can go into a verdict.
	if verdict.ReasonText() == wire.AnnotationFailed {
		detail := strings.TrimPrefix(result.Diagnostics[0].Message, "annotator ")
		verdict.Message = new(wire.BlockedMessage + " " + strings.ToValidUTF8(detail[:min(len(detail), maxDetailBytes)], ""))
	}
	members := worded(api04.Members{"decision": value.String(string(verdict.Decision)).JSON()}, verdict.Reason, verdict.Message)
	var warnings []string
	for _, warning := range verdict.Warnings {
		warnings = append(warnings, worded(api04.Members{}, warning.Reason, warning.Message).JSON("reason"))
	}
	if warnings != nil {
		members["warnings"] = "[" + strings.Join(warnings, ",") + "]"
	}
	if approval := x.Approval(); approval == nothing {
		members["approval"] = nothing.JSON()
	} else if approval.Exists() {
		members["approval"] = spelt(x.spelling.verdict, approval, jsonpath.Step{Name: "approval"})
	}
	if edit := verdict.Transform; edit != nil {
		given := spelt(respell.Member(x.spelling.verdict, "transform"), edit.Value, jsonpath.Step{Name: "value"})
		members["transform"] = api04.Members{"path": value.String(edit.Path).JSON(), "value": given}.JSON()
	}
	if verdict.Evidence != nil {
		members["evidence"] = api04.EvidenceJSON(*verdict.Evidence)
	}
	if len(verdict.ResultLabels) > 0 {
		members["result_labels"] = value.Strings(verdict.ResultLabels).JSON()
	}
	return members.JSON("decision", "reason", "message", "warnings", "approval", "transform")
}

func (r *Runtime) appendResult04(dst []byte, x *exchange, result *wire.Result) []byte {
	dst = append(append(dst, `{"verdict":`...), x.verdict04(result)...)
	var told struct {
		Diagnostics []wire.Diagnostic `json:"diagnostics,omitzero"`
		Events      []telemetry.Event `json:"events,omitzero"`
	}
	if told.Diagnostics = result.Diagnostics; x.wantsEvents && (x.Request().Point.Valid() || result.Verdict.ReasonText() != wire.PointUnknown) {
		told.Events = telemetry.Events04(x.Report(), r.telemetryLevel)
	}
	if told.Diagnostics == nil && told.Events == nil {
		return append(dst, '}')
	}
	// Neither changes a verdict, so what cannot be written is left out.
	text, err := jsonv2.Marshal(told, jsonv2.Deterministic(true))
	if err != nil {
		return append(dst, '}')
	}
	return append(append(dst, ','), text[1:]...)
}
