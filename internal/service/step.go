package service

import (
	"strconv"

	"github.com/libacs/libacs/internal/eval"
	"github.com/libacs/libacs/internal/manifest"
	"github.com/libacs/libacs/wire/value"
)

// appendStep appends what a paused evaluation needs, without the closing brace.
func appendStep(dst []byte, x *exchange) []byte {
	dst = append(append(append(dst, `{"need":"`...), x.need()...), '"')
	e := x.Evaluation
	if x.waitsForStore() {
		return append(append(dst, `,"env":`...), value.Strings(x.plan.Points[x.flow.answer.Point].EnvNames()).JSON()...)
	}
	if e.Need() == eval.NeedIO {
		return append(append(dst, `,"env":`...), value.Strings(e.EnvNames()).JSON()...)
	}
	dst = appendTimeout(dst, e)
	switch {
	case e.Need() == eval.NeedAnnotator && x.plan.API04:
		return x.appendQuestion04(appendAnnotator(dst, e.Annotation()))
	case x.plan.API04:
		return x.appendQuestion04(dst)
	case e.Need() == eval.NeedPolicy:
		return append(append(dst, `,"invocation":`...), e.Invocation().JSON()...)
	}
	dst = e.AnnotatorInput().AppendJSON(append(appendAnnotator(dst, e.Annotation()), `,"input":`...))
	if e.WasAhead() {
		dst = append(dst, `,"was_ahead":true`...)
	}
	if len(e.Ahead()) == 0 {
		return dst
	}
	dst = append(dst, `,"ahead":`...)
	for i, question := range e.Ahead() {
		dst = appendTimeout(append(append(dst, "[,"[min(i, 1)]), `{"need":"annotator"`...), e)
		dst = append(question.Input.AppendJSON(append(appendAnnotator(dst, question.Annotation), `,"input":`...)), '}')
	}
	return append(dst, ']')
}

func appendTimeout(dst []byte, e *eval.Evaluation) []byte {
	return strconv.AppendInt(append(dst, `,"timeout_ms":`...), e.Timeout().Milliseconds(), 10)
}

func appendAnnotator(dst []byte, annotation *manifest.Annotation) []byte {
	dst = value.AppendString(append(dst, `,"name":`...), annotation.Name)
	return append(append(dst, `,"config":`...), annotation.Config.JSON()...)
}
