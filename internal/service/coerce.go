package service

import (
	"github.com/libacs/libacs/internal/coerce"
	"github.com/libacs/libacs/internal/question"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// coerceArguments answers a misfit with a problem, which is for the model and no failure of the host's.
func coerceArguments(arguments value.Value) (any, error) {
	if !arguments.Get("arguments").Exists() {
		return nil, invalid("arguments is missing")
	}
	coerced, problem := coerce.Arguments(arguments.Get("schema"), arguments.Get("arguments"))
	if problem != nil {
		return members{"problem": value.String(problem.Error())}, nil //nolint:nilerr // See above.
	}
	return members{"arguments": coerced}, nil
}

func approvalQuestion(arguments value.Value) (any, error) {
	point := wire.Point(arguments.Get("intervention_point").Str())
	text := question.Text(point, arguments.Get("reason").Str(), arguments.Get("message").Str(), arguments.Get("snapshot"))
	return members{"question": value.String(text)}, nil
}
