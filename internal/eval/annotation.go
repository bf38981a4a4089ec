package eval

import (
	"errors"
	"strings"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/jsonpath"
	"github.com/libacs/libacs/internal/manifest"
	"github.com/libacs/libacs/internal/telemetry"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// Annotation returns the annotation that is next to be made.
func (e *Evaluation) Annotation() *manifest.Annotation {
	return &e.point.Annotations[len(e.annotations)]
}

// AnnotatorInput returns the policy input as the next annotator sees it.
func (e *Evaluation) AnnotatorInput() *wire.PolicyInput { return e.next.Input }

// question resolves an annotation's `from`. The annotations that it needs must be made.
func (e *Evaluation) question(index int) (question Question, failure *wire.Error) {
	annotation := &e.point.Annotations[index]
	question = Question{Annotation: annotation, index: index}
	question.Input = withNeeds(e.input, annotation, func(name string) value.Value { return e.annotations[name] })
	question.from, failure = annotation.From.Read(rootOf(question.Input, annotation.From.Root))
	return question, failure
}

func withNeeds(input wire.PolicyInput, annotation *manifest.Annotation, made func(string) value.Value) *wire.PolicyInput {
	needed := map[string]value.Value{}
	for _, name := range annotation.Needs {
		needed[name] = made(name)
	}
	input.Annotations = value.Object(needed)
	return &input
}

// beginAnnotation forms the next annotator's question.
func (e *Evaluation) beginAnnotation() *wire.Error {
	e.beginStage(stepAnnotation)
	if count, limit := len(e.point.Annotations), e.plan.Limits.MaxAnnotatorsPerPoint; count > limit {
		return fault.At(wire.ResourceLimitExceeded, e.point.Position,
			"%s has %d annotations, over max_annotators_per_point (%d)", e.input.Point, count, limit)
	}
	var failure *wire.Error
	if e.next, failure = e.question(len(e.annotations)); failure != nil {
		if e.plan.API04 {
			e.endStage(e.Annotation(), telemetry.Stage{NeverRan: true}, failure)
		}
		return located(failure, e.next.From.Position)
	}
	return nil
}

// earlierAnnotation returns an annotation from the earlier evaluation, if that was of the same value.
func (e *Evaluation) earlierAnnotation(question Question) value.Value {
	if e.earlier == nil || e.earlier.Point != e.input.Point {
		return value.Value{}
	}
	annotation := question.Annotation
	seen := withNeeds(*e.earlier, annotation, e.earlier.Annotations.Get)
	if from, _ := annotation.From.Read(rootOf(seen, annotation.From.Root)); from != question.from || seen.Annotations != question.Input.Annotations {
		return value.Value{}
	}
	return e.earlier.Annotations.Get(annotation.Name)
}

func rootOf(input *wire.PolicyInput, root jsonpath.Root) value.Value {
	switch root {
	case jsonpath.PolicyInput:
		return input.Value()
	case jsonpath.PolicyTarget:
		return input.Target
	case jsonpath.Tool:
		if input.Tool.Exists() {
			return input.Tool
		}
		return value.Null()
	}
	return input.Snapshot
}

func (e *Evaluation) readHostAnnotation(output []byte, err error) (value.Value, error) {
	limits := &e.plan.Limits
	if errors.Is(err, ErrTimedOut) {
		return value.Value{}, fault.New(wire.AnnotationTimeout, "it timed out; annotator_timeout_ms is %d", limits.AnnotatorTimeoutMS)
	}
	if err != nil {
		return value.Value{}, fault.New(wire.AnnotationFailed, "%v", err)
	}
	return ParseLimited(output, limits.MaxPolicyInputDepth, limits.MaxAnnotatorOutputBytes)
}

// annotate checks the next annotator's outcome and keeps it.
func (e *Evaluation) annotate(output value.Value, err error) *wire.Error {
	annotation := e.Annotation()
	failure := checkAnnotation(output, err, &e.plan.Limits)
	e.endStage(annotation, telemetry.Stage{HasAnswered: hasAnswered(err)}, failure)
	if failure != nil {
		failure = located(failure, annotation.Position)
		for i := range failure.Diagnostics {
			failure.Diagnostics[i].Message = "annotator " + annotation.Name + ": " + failure.Diagnostics[i].Message
		}
		return failure
	}
	if e.annotations == nil {
		e.annotations = map[string]value.Value{}
	}
	e.annotations[annotation.Name] = output
	return nil
}

func checkAnnotation(output value.Value, err error, limits *wire.Limits) *wire.Error {
	switch {
	case errors.Is(err, value.ErrTooLarge), output.Exists() && output.Size() > limits.MaxAnnotatorOutputBytes:
		return fault.New(wire.AnnotationFailed, "its output is over max_annotator_output_bytes (%d)", limits.MaxAnnotatorOutputBytes)
	case errors.Is(err, value.ErrTooDeep), output.Depth() > limits.MaxPolicyInputDepth:
		return fault.New(wire.AnnotationFailed, "its output is nested past max_policy_input_depth (%d)", limits.MaxPolicyInputDepth)
	case err != nil:
		return fault.From(err, wire.AnnotationFailed)
	case !output.Exists():
		return fault.New(wire.AnnotationFailed, "it gave no output")
	case hasReservedReason(output):
		return fault.New(wire.AnnotationFailed, "its output has a reason that starts with %s", wire.ReservedPrefix)
	}
	return nil
}

// hasReservedReason searches canonical text, where the quotes of a member named
// reason are the only unescaped ones that can follow a brace or comma this way.
func hasReservedReason(output value.Value) bool {
	const member = `"reason":"` + wire.ReservedPrefix
	return strings.Contains(output.JSON(), "{"+member) || strings.Contains(output.JSON(), ","+member)
}

// ParseLimited parses JSON within limits on its canonical form. Text so long that
// no ordinary spelling could shrink to the limit is refused unread.
func ParseLimited(text []byte, maxDepth, maxBytes int) (value.Value, error) {
	const longestEscape, whiteSpace = 6, 1 << 16
	if (len(text)-whiteSpace)/longestEscape > maxBytes {
		return value.Value{}, value.ErrTooLarge
	}
	return value.ParseWithin(text, maxDepth, maxBytes)
}
