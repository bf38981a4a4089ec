// Package annotate runs the bundled annotators: HTTP endpoints, classifiers and
// language models. No error quotes a credential, a URL, a reply or the text.
package annotate

import (
	"context"
	"errors"
	"time"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/manifest"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// Annotator is one annotation of one point. It is safe for concurrent use.
type Annotator struct {
	judge    judge
	timeout  time.Duration
	envNames []string
	// unusable says why only a host annotator could serve the declaration.
	unusable string
}

// judge gets the annotation of a text.
type judge func(ctx context.Context, text string, getenv environment) (value.Value, error)

type environment func(name string) string

// New checks a declaration as point binds it. prompt is the text of its
// system_prompt_file or system_prompt_url. A mistake is a *wire.Error that lists every
// problem; a declaration that only lacks something loads, and fails when it is called.
func New(annotation manifest.Annotation, point wire.Point, prompt string) (*Annotator, error) {
	c := &config{Annotation: annotation, point: point, read: map[string]bool{}}
	timeout := c.timeout()
	var built judge
	switch kind := c.text("type"); kind {
	case "endpoint":
		built = newEndpoint(c)
	case "classifier":
		built = newClassifier(c)
	case "llm":
		built = newLLM(c, prompt)
	default:
		c.needs("a type of classifier, llm or endpoint")
	}
	if len(c.problems) > 0 {
		return nil, &wire.Error{Reason: wire.ManifestInvalid, Diagnostics: c.problems}
	}
	return &Annotator{judge: built, timeout: timeout, envNames: c.envNames, unusable: c.lacking()}, nil
}

// EnvNames returns the environment variables that Annotate may read.
func (a *Annotator) EnvNames() []string { return a.envNames }

// Annotate sends from, a string as it is and any other value as canonical JSON.
// Its error is a *wire.Error: annotation_timeout or annotation_failed.
func (a *Annotator) Annotate(ctx context.Context, from value.Value, getenv func(string) string) (value.Value, error) {
	if a.unusable != "" {
		return value.Value{}, failed("%s", a.unusable)
	}
	text, isString := from.AsString()
	if !isString {
		text = from.JSON()
	}
	ctx, cancel := context.WithTimeout(ctx, a.timeout)
	defer cancel()
	annotation, err := a.judge(ctx, text, getenv)
	switch {
	case err == nil && ctx.Err() == nil:
		return annotation, nil
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return value.Value{}, fault.New(wire.AnnotationTimeout, "it timed out; timeout_ms is %d", a.timeout.Milliseconds())
	case ctx.Err() != nil:
		return value.Value{}, failed("the evaluation was cancelled")
	}
	return value.Value{}, fault.From(err, wire.AnnotationFailed)
}

func failed(format string, args ...any) error {
	return fault.New(wire.AnnotationFailed, format, args...)
}

// members is short for the argument of value.Object.
type members = map[string]value.Value

func single(name string, member value.Value) value.Value {
	return value.Object(members{name: member})
}

func stringArray(texts []string) value.Value {
	elements := make([]value.Value, len(texts))
	for i, text := range texts {
		elements[i] = value.String(text)
	}
	return value.Array(elements...)
}

func message(role string, content value.Value) value.Value {
	return value.Object(members{"role": value.String(role), "content": content})
}
