package eval

import (
	"errors"
	"time"

	"github.com/libacs/libacs/internal/manifest"
	"github.com/libacs/libacs/internal/telemetry"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

func (e *Evaluation) beginStage(step string) {
	e.step = step
	if e.recordStages {
		e.stageStarted = time.Now()
	}
}

// hasAnswered tells an output that is over a limit from a call that failed.
func hasAnswered(err error) bool {
	return err == nil || errors.Is(err, value.ErrTooLarge) || errors.Is(err, value.ErrTooDeep)
}

// endStage records an annotator, or the policy if annotation is nil.
func (e *Evaluation) endStage(annotation *manifest.Annotation, stage telemetry.Stage, failure *wire.Error) {
	if !e.recordStages {
		return
	}
	if stage.Duration = time.Since(e.stageStarted); annotation != nil {
		stage.Annotator, stage.Needs = annotation.Name, annotation.Needs
	}
	if failure != nil {
		stage.Failure = failure.Reason
	}
	e.stages = append(e.stages, stage)
}

// Report describes a finished evaluation that recorded its stages.
func (e *Evaluation) Report() telemetry.Report {
	report := telemetry.Report{
		Point: e.input.Point, Mode: e.mode, Result: e.result,
		PolicyDigest: e.plan.Digest, Duration: time.Since(e.started), Stages: e.stages,
	}
	if report.Mode == "" {
		report.Mode = wire.Enforce
	}
	if e.point != nil {
		report.PolicyID, report.PolicyType, report.Annotators = e.point.Policy.ID, e.point.Policy.Type, e.point.AnnotatorNames()
	}
	return report
}
