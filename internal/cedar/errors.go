package cedar

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	cedargo "github.com/cedar-policy/cedar-go"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/wire"
)

func failed(format string, args ...any) error {
	return fault.New(wire.PolicyInvocationFailed, format, args...)
}

func interrupted(ctx context.Context) error {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return failed("the policy ran past policy_timeout_ms")
	}
	return fault.Cancelled
}

func (p *Policy) evaluationError(causes []cedargo.DiagnosticError) error {
	failure := &wire.Error{Reason: wire.PolicyInvocationFailed}
	for _, cause := range causes {
		r := p.byID[cause.PolicyID]
		failure.Diagnostics = append(failure.Diagnostics, wire.Diagnostic{
			Message: fmt.Sprintf("%q failed: %s", r.name, withoutValues(cause.Message)), Position: r.position,
		})
	}
	return failure
}

var (
	typeMismatch     = regexp.MustCompile(`^type error: expected [^"]*$`)
	extensionText    = regexp.MustCompile(`^error parsing (decimal|ip|datetime|duration) value`)
	missingAttribute = regexp.MustCompile("^(?:record|`.*`) does not have the attribute `([^`]*)`$")
)

// withoutValues restates one of cedar-go's messages, many of which quote operands.
func withoutValues(message string) string {
	if match := extensionText.FindStringSubmatch(message); match != nil {
		return "a string is not a valid " + match[1]
	}
	switch attribute := missingAttribute.FindStringSubmatch(message); {
	case typeMismatch.MatchString(message):
		return message
	case strings.HasPrefix(message, "integer overflow"):
		return "integer overflow"
	case strings.HasPrefix(message, "entity `"):
		return "it reads from an entity that entities_path does not list"
	case strings.Contains(message, "does not have the tag"):
		return "it reads a tag that the entity lacks; test with hasTag first"
	case attribute != nil:
		return fmt.Sprintf("the attribute %q is absent or null; test with has first", attribute[1])
	}
	return "an operator got values that it does not accept"
}

var syntaxPlace = regexp.MustCompile(`(?s)^.*?<input>:(\d+):(\d+):? (.*)$`)

// invisible matches characters such as the no-break space of pasted text.
var invisible = regexp.MustCompile(`[^\pL\pM\pN\pP\pS ]`)

// syntaxProblem moves the place that cedar-go writes into a message to its position.
func syntaxProblem(file string, err error) wire.Diagnostic {
	problem := wire.Diagnostic{Message: err.Error(), Position: wire.Position{File: file}}
	if match := syntaxPlace.FindStringSubmatch(problem.Message); match != nil {
		problem.Line, _ = strconv.Atoi(match[1])
		problem.Column, _ = strconv.Atoi(match[2])
		problem.Message = "Cedar syntax: " + invisible.ReplaceAllStringFunc(match[3], strconv.QuoteToASCII)
	}
	return problem
}
