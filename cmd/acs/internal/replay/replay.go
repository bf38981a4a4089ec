// Package replay evaluates a file of requests against one manifest or two.
package replay

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"slices"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/libacs/libacs/core"
	"github.com/libacs/libacs/internal/audit"
	"github.com/libacs/libacs/internal/eval"
	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/sealed"
	"github.com/libacs/libacs/internal/service"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// Config says what to replay against.
type Config struct {
	// Runtimes are the baseline and, optionally, a candidate to compare with it.
	Runtimes []*core.Runtime
	// Recorded answers annotators from each line's "annotations" member. The
	// runtimes must then have been loaded for host annotators.
	Recorded bool
	// IsRecord is set for a host's record. With one runtime, its own decisions are the baseline.
	IsRecord bool
	Workers  int
	// Found gets each bad line and each change, in the file's order.
	Found func(Finding) error
}

// Finding is a line that is not a request, or one whose verdict changes.
type Finding struct {
	Line    int    `json:"line"`
	Problem string `json:"problem,omitempty"`
	// Differs names the verdict's members that changed.
	Differs []string `json:"differs,omitempty"`
	Before  *Outcome `json:"before,omitempty"`
	After   *Outcome `json:"after,omitempty"`
}

// Outcome is a decision and its reason.
type Outcome struct {
	Decision wire.Decision `json:"decision"`
	Reason   string        `json:"reason,omitempty"`
}

func outcomeOf(result *wire.Result) Outcome {
	return Outcome{result.Verdict.Decision, result.Verdict.ReasonText()}
}

// Lines that are read but not yet reported are bounded in number and in size.
const (
	linesAheadPerWorker = 128
	bytesAhead          = 32 << 20
)

type job struct {
	line
	results []*wire.Result
	// recorded is the outcome that a record's line gives.
	recorded *Outcome
	isCut    bool
	done     chan struct{}
}

func (j *job) weight() int64 { return min(int64(len(j.text)), bytesAhead) }

// Run replays every line of input. Its memory does not grow with the input's length.
func Run(ctx context.Context, input io.Reader, config Config) (*Summary, error) {
	group, ctx := errgroup.WithContext(ctx)
	room := semaphore.NewWeighted(bytesAhead)
	inOrder := make(chan *job, config.Workers*linesAheadPerWorker)
	// One more than inOrder, so that sending to it never blocks.
	toJudge := make(chan *job, cap(inOrder)+1)

	group.Go(func() error {
		defer close(inOrder)
		defer close(toJudge)
		return readLines(input, config.maxLineBytes(), func(l line) error {
			j := &job{line: l, done: make(chan struct{})}
			if err := room.Acquire(ctx, j.weight()); err != nil {
				return err
			}
			select {
			case inOrder <- j:
				toJudge <- j
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	})
	for range config.Workers {
		group.Go(func() error {
			for j := range toJudge {
				if j.problem == "" {
					config.judge(ctx, j)
				}
				close(j.done)
			}
			return nil
		})
	}
	summary := newSummary(len(config.Runtimes), config.IsRecord && len(config.Runtimes) == 1)
	group.Go(func() error {
		for j := range inOrder {
			<-j.done
			room.Release(j.weight())
			// An interrupted evaluation denies, which is not the policy's answer.
			if err := ctx.Err(); err != nil {
				return err
			}
			if finding := summary.add(j); finding != nil {
				if err := config.Found(*finding); err != nil {
					return err
				}
			}
		}
		return nil
	})
	err := group.Wait()
	summary.finish()
	return summary, err
}

// maxLineBytes leaves room for escapes, since the snapshot limit is on canonical JSON.
func (c Config) maxLineBytes() (limit int) {
	for _, loaded := range c.Runtimes {
		limit = max(limit, 6*loaded.Describe().Limits.MaxSnapshotBytes+64<<10)
	}
	return limit
}

// judge leaves a job without results and without a problem if its line asks for nothing.
func (c Config) judge(ctx context.Context, j *job) {
	if c.IsRecord && audit.StartsRecord(j.text) {
		line, err := value.Parse(j.text)
		if j.isCut = err != nil; j.isCut {
			return
		}
		j.recorded = &Outcome{wire.Decision(line.Get("decision").Str()), line.Get("reason").Str()}
	}
	for _, runtime := range c.Runtimes {
		plan := runtime.Plan(sealed.Key{})
		request, annotations, failure := service.ReadRecorded(j.text, plan.Limits, c.Recorded)
		if failure == nil && j.recorded != nil && !request.Snapshot.Exists() {
			return
		}
		result := decide(ctx, plan, request, annotations, failure, j.recorded)
		if result.Verdict.ReasonText() == wire.RequestInvalid {
			j.results, j.problem = nil, explain(j.text, result)
			return
		}
		j.results = append(j.results, result)
	}
}

func decide(ctx context.Context, plan *eval.Plan, request wire.Request, annotations value.Value, failure *wire.Error, recorded *Outcome) *wire.Result {
	if failure != nil {
		return plan.Refuse(request, failure).Result()
	}
	evaluation := plan.Start(ctx, request, false)
	for evaluation.Need() != eval.Done {
		if evaluation.Need() == eval.NeedIO {
			evaluation.RunIO(ctx, os.Getenv)
		} else if annotation := annotations.Get(evaluation.Annotation().Name); annotation.Exists() {
			evaluation.Answer(ctx, []byte(annotation.JSON()), nil)
		} else if recorded != nil && (recorded.Reason == wire.AnnotationTimeout || recorded.Reason == wire.AnnotationFailed) {
			return plan.Refuse(request, fault.New(recorded.Reason, "an annotator gave no answer when this line was recorded")).Result()
		} else {
			evaluation.Answer(ctx, nil, errors.New(`the line's "annotations" has no member for it`))
		}
	}
	return evaluation.Result()
}

func explain(request []byte, result *wire.Result) string {
	document, err := value.Parse(request)
	switch text := bytes.TrimSpace(request); {
	case document.Get(audit.LogMember).Exists():
		return "this is an audit log, which has no snapshots; replay the file of the option record"
	case document.Get(audit.RecordMember).Exists():
	case document.Get("annotations").Exists():
		return `"annotations" is read only with --recorded-annotations`
	case bytes.HasPrefix(text, []byte("[")):
		return "this starts a JSON array; write one request a line, as jq -c '.[]' does"
	case !bytes.HasPrefix(text, []byte("{")) || !bytes.HasSuffix(text, []byte("}")):
		return "a line must be one whole JSON object, from { to }"
	case err != nil && bytes.Contains(text, []byte("}\r{")):
		return "lines end with a carriage return alone; save the file with LF or CRLF"
	}
	return firstDiagnostic(result, "not a request")
}

func firstDiagnostic(result *wire.Result, otherwise string) string {
	if len(result.Diagnostics) == 0 {
		return otherwise
	}
	return result.Diagnostics[0].String()
}

// differences leaves out the message and the evidence, which change no action.
func differences(before, after wire.Verdict) (names []string) {
	if before.Decision != after.Decision {
		names = append(names, "decision")
	}
	if before.ReasonText() != after.ReasonText() {
		names = append(names, "reason")
	}
	if before.Transform != nil && after.Transform != nil && *before.Transform != *after.Transform {
		names = append(names, "transform")
	}
	if !slices.Equal(before.ResultLabels, after.ResultLabels) {
		names = append(names, "result_labels")
	}
	return names
}
