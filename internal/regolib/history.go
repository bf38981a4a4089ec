package regolib

import (
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/libacs/libacs/internal/fault"
)

// factBuiltin returns a list from a session, and stops the evaluation if there is none.
func factBuiltin(_ call, args []*ast.Term) (*ast.Term, error) {
	if _, isList := args[0].Value.(*ast.Array); isList {
		return args[0], nil
	}
	what, _ := asString(args[1], "")
	return nil, fmt.Errorf("the policy reads a session's %s, and the snapshot has none; %s", what, fault.HowToUseSessions)
}

// selectCallsBuiltin takes the calls, which of them, a window and the session's clock.
func selectCallsBuiltin(_ call, args []*ast.Term) (*ast.Term, error) {
	matches, err := parseWhich(args[1])
	if err != nil {
		return nil, err
	}
	isRecent, err := parseWindow(args[2], args[3])
	if err != nil {
		return nil, err
	}
	var selected []*ast.Term
	_, err = parseList(args[0], "calls", func(call *ast.Term) (none struct{}, err error) {
		tool := child(call, "tool")
		if tool == nil || ast.ValueName(tool.Value) != "string" {
			return none, errors.New("a call needs a tool's name, which a snapshot has at tool_call.name")
		}
		if matches(call, tool) && isRecent(call) {
			selected = append(selected, call)
		}
		return none, nil
	})
	return ast.ArrayTerm(selected...), err
}

// parseWhich reads a tool's name, a list of names, or {"label": name}.
func parseWhich(which *ast.Term) (matches func(call, tool *ast.Term) bool, err error) {
	errWhich := errors.New(`name the calls by a tool, a list of tools that is not empty, or {"label": name}`)
	if object, isObject := which.Value.(ast.Object); isObject {
		label := member(object, "label")
		if label == nil || object.Len() != 1 {
			return nil, errWhich
		}
		return func(call, _ *ast.Term) bool {
			labels := child(call, "labels")
			// The current call has no labels yet, so a rule by label holds for every tool.
			if labels == nil {
				return true
			}
			list, _ := asList(labels, "")
			return slices.ContainsFunc(list, label.Equal)
		}, nil
	}
	names, err := asList(which, "")
	if err != nil {
		names = []*ast.Term{which}
	}
	if len(names) == 0 || slices.ContainsFunc(names, func(name *ast.Term) bool { return ast.ValueName(name.Value) != "string" }) {
		return nil, errWhich
	}
	return func(_, tool *ast.Term) bool { return slices.ContainsFunc(names, tool.Equal) }, nil
}

// ParseWindow returns a window's length, which is zero for the whole session.
func ParseWindow(window *ast.Term) (time.Duration, error) {
	text, _ := asString(window, "")
	if text == "session" {
		return 0, nil
	}
	length, err := time.ParseDuration(text)
	if err != nil || length <= 0 {
		return 0, errors.New(`a window is "session", or a duration in s, m or h, such as "90s", "10m" or "24h"`)
	}
	return length, nil
}

// parseWindow takes a call whose time cannot be read for a recent one.
func parseWindow(window, clock *ast.Term) (isRecent func(call *ast.Term) bool, err error) {
	length, err := ParseWindow(window)
	if length == 0 {
		return func(*ast.Term) bool { return true }, err
	}
	nowMS := offset(clock, "time_ms")
	if nowMS < 0 {
		return nil, errors.New("the snapshot has no envelope.session.time_ms")
	}
	if ttl := offset(clock, "ttl_seconds"); ttl >= 0 && length.Seconds() > float64(ttl) {
		return nil, errors.New("the window is longer than session_ttl_seconds, after which an idle session forgets its calls; raise that limit")
	}
	return func(call *ast.Term) bool {
		at := offset(call, "time_ms")
		return at < 0 || int64(nowMS-at) < length.Milliseconds()
	}, nil
}

// totalBuiltin adds amounts as decimals, so that cents add up. It gives null if one is
// negative or no number.
func totalBuiltin(_ call, args []*ast.Term) (*ast.Term, error) {
	amounts, err := asList(args[0], "amounts")
	total := new(big.Rat)
	for _, amount := range amounts {
		number, isNumber := amount.Value.(ast.Number)
		rounded, fits := number.Float64()
		if !isNumber || !fits || rounded < 0 {
			return ast.InternedNullTerm, nil
		}
		// Going through a float bounds the exponent.
		exact, _ := new(big.Rat).SetString(strconv.FormatFloat(rounded, 'g', -1, 64))
		total.Add(total, exact)
	}
	digits, _ := total.FloatPrec()
	return ast.NewTerm(ast.Number(total.FloatString(digits))), err
}
