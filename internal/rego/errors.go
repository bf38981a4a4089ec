package rego

import (
	"errors"
	"regexp"
	"strconv"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"

	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/regolib"
	"github.com/libacs/libacs/wire"
)

// OPA's messages can quote operands and results, which can be snapshot content.
// Only the parts that these patterns pick out are passed on.
var (
	typeName        = `(?:any|null|boolean|number|integer number|floating-point number|string|array|object|set)`
	typeOnlyMessage = regexp.MustCompile(`^operand \d+ must be (?:` + typeName + `|[ ,{}]|one|of|any|strings|numbers)+ but got ` +
		typeName + `(?: containing ` + typeName + `)?$`)
	fixedMessage    = regexp.MustCompile(`^(?:divide by zero|modulo by zero|modulo on floating-point number|error parsing regexp: [A-Za-z0-9 ()\[\]-]+)`)
	readsMessage    = regexp.MustCompile(`\bmessages\b|\b(?:m|msg|message)\b.*\bcontent\b`)
	conflictingRule = regexp.MustCompile(`^(?:rule|function) (\S+) produced conflicting values`)
)

// explain turns an evaluation error into diagnostics that name types and places.
func (p *Policy) explain(err error, point wire.Point) *wire.Error {
	if ours, ok := errors.AsType[*wire.Error](err); ok {
		return ours
	}
	failure, ok := errors.AsType[*topdown.Error](err)
	if !ok {
		return p.failure("%s could not be evaluated", p.text)
	}
	at := regolib.Position(failure.Location)
	if failure.Code == topdown.ConflictErr {
		return p.explainConflict(failure.Message, at)
	}
	name, detail, _ := strings.Cut(failure.Message, ": ")
	switch {
	case ast.BuiltinMap[name] == nil:
		return fault.At(wire.PolicyInvocationFailed, at, "%s failed with %s", p.text, failure.Code)
	case typeOnlyMessage.MatchString(detail):
		return fault.At(wire.PolicyInvocationFailed, at, "%s: %s%s", name, detail, messagesHint(failure.Location, point))
	case fixedMessage.MatchString(detail):
		return fault.At(wire.PolicyInvocationFailed, at, "%s: %s", name, fixedMessage.FindString(detail))
	}
	return fault.At(wire.PolicyInvocationFailed, at, "%s refused its arguments (%s)", name, failure.Code)
}

// messagesHint is for a built-in that got the wrong type where a model's messages are read.
func messagesHint(call *ast.Location, point wire.Point) string {
	if point != wire.PreModelCall && point != wire.PostModelCall && (call == nil || !readsMessage.Match(call.Text)) {
		return ""
	}
	return "; a message's content can be null or a list of parts, so read it with data.agent_control_specification.lib.messages"
}

// explainConflict reads the rules of a conflict from the lines of OPA's message,
// each of which ends in " at file:line".
func (p *Policy) explainConflict(message string, at wire.Position) *wire.Error {
	rule := conflictingRule.FindStringSubmatch(message)
	if rule == nil {
		return fault.At(wire.PolicyInvocationFailed, at, "an object got two different values for one key")
	}
	conflict := fault.At(wire.PolicyInvocationFailed, at,
		"%s has more than one value for this input; make its rules exclusive, chain them with else, or use the combine library", rule[1])
	for _, line := range strings.Split(message, "\n")[1:] {
		colon := strings.LastIndexByte(line, ':')
		row, err := strconv.Atoi(line[colon+1:])
		if colon < 0 || err != nil {
			continue
		}
		for file := range p.program.compiler.Modules {
			if strings.HasSuffix(line[:colon], " at "+file) {
				conflict.Diagnostics = append(conflict.Diagnostics,
					wire.Diagnostic{Message: "this rule gives one of the values", Position: wire.Position{File: file, Line: row}})
			}
		}
	}
	return conflict
}
