package service

import (
	"context"
	"maps"

	"github.com/libacs/libacs"
	"github.com/libacs/libacs/internal/eval"
	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/manifest"
	"github.com/libacs/libacs/internal/validate"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// maxArgumentBytes leaves room for the largest default stream, in base64.
const maxArgumentBytes = 256 << 20

// call is one use of an operation. Its runtime may be nil.
type call struct {
	*Runtime
	ctx       context.Context
	dst, text []byte
}

type operation struct {
	run func(call) ([]byte, error)
	// served operations read no file that a caller names, so a server runs them for remote hosts.
	served       bool
	needsRuntime bool
	// denies is set if a failure is a result that denies, in place of an error.
	denies bool
}

// operations are all that acs_call has. docs/reference/c-abi.md and docs/reference/host-operations.md give their formats.
var operations map[string]operation

// The table is filled here because submit, which is in it, reads it.
func init() {
	answer := operation{run: parsed(answerStep), needsRuntime: true, denies: true}
	operations = map[string]operation{
		"evaluate":    {run: evaluateStepwise, needsRuntime: true, denies: true},
		"answer":      answer,
		"resume":      answer,
		"hold":        {run: parsed(holdStep), needsRuntime: true},
		"cancel":      {run: parsed(cancelStep), needsRuntime: true},
		"submit":      {run: parsed(submit)},
		"collect":     {run: parsed(collect)},
		"describe":    {run: parsed(describe), needsRuntime: true},
		"capture":     {run: parsed(capture), needsRuntime: true},
		"reload":      {run: parsed(reload), needsRuntime: true},
		"audit_lines": {run: parsed(auditLines), needsRuntime: true},
		"version":     {run: pure(version)},

		FlowOperation:  {run: stepFlow, served: true},
		"identity":     {run: pure(identity), served: true},
		"policy_input": {run: pure(policyInput), served: true},

		"approval_question":    {run: pure(approvalQuestion), served: true},
		"coerce_arguments":     {run: pure(coerceArguments), served: true},
		"stream_assemble":      {run: pure(assembleStream), served: true},
		"stream_synthesize":    {run: pure(synthesizeStream), served: true},
		"telemetry_event":      {run: pure(telemetryEvent), served: true},
		"telemetry_reason":     {run: pure(telemetryReason), served: true},
		"telemetry_attributes": {run: pure(telemetryAttributes), served: true},

		"refusal":         {run: pure(refusal), served: true},
		"plan_flow":       {run: pure(planFlow), served: true},
		"write_back":      {run: pure(writeBack), served: true},
		"carry_labels":    {run: pure(carryLabels), served: true},
		"approval_begin":  {run: pure(beginApproval), served: true},
		"approval_check":  {run: pure(checkApproval), served: true},
		"approval_resume": {run: pure(resumeApproval), served: true},

		"validate":       {run: validateTexts},
		"check_manifest": {run: pure(checkManifest)},
		"parse_manifest": {run: pure(parseManifest)},

		"validate_0_4":    {run: parsed(validate04)},
		"compile_0_4":     {run: parsed(compile04)},
		"merge_0_4":       {run: parsed(merge04)},
		"parse_0_4":       {run: parsed(parse04)},
		"stream_0_4":      {run: parsed(stream04)},
		"invocations_0_4": {run: parsed(invocations04), needsRuntime: true},
	}
}

// IsServed reports whether a server may run the operation for a remote host.
func IsServed(name string) bool { return operations[name].served }

// Call runs a named operation and appends its JSON answer to dst. The runtime may
// be nil. It does not panic.
func (r *Runtime) Call(ctx context.Context, dst []byte, name string, text []byte) (answer []byte) {
	op, known := operations[name]
	fail := func(err error) []byte {
		if op.denies {
			return appendDenial(dst, fault.From(err, wire.RequestInvalid))
		}
		return AppendError(dst, err)
	}
	switch {
	case !known:
		return fail(invalid("there is no operation %.64q", name))
	case op.needsRuntime && r == nil:
		return fail(errNoRuntime)
	}
	defer func() {
		if recover() != nil {
			answer = fail(errPanicked)
		}
	}()
	answer, err := op.run(call{r, ctx, dst, text})
	if err != nil {
		return fail(err)
	}
	return answer
}

var errPanicked = invalid("the operation panicked")

func parsed(run func(call, value.Value) ([]byte, error)) func(call) ([]byte, error) {
	return func(c call) ([]byte, error) {
		arguments, err := parseArguments(c.text)
		if err != nil {
			return nil, err
		}
		return run(c, arguments)
	}
}

func parseArguments(text []byte) (value.Value, error) {
	arguments, err := eval.ParseLimited(text, value.MaxDepth, maxArgumentBytes)
	if err != nil {
		return value.Value{}, invalid("the operation's arguments: %v", err)
	}
	return arguments, nil
}

func validateTexts(c call) ([]byte, error) {
	report, err := validate.Request(c.text, parseArguments)
	if err != nil {
		return nil, err
	}
	return c.reply(report)
}

// pure adapts an operation that needs nothing but its arguments.
func pure(run func(value.Value) (any, error)) func(call) ([]byte, error) {
	return parsed(func(c call, arguments value.Value) ([]byte, error) {
		returned, err := run(arguments)
		if err != nil {
			return nil, err
		}
		return c.reply(returned)
	})
}

func (c call) reply(returned any) (_ []byte, err error) {
	encoded, isEncoded := returned.(value.Value)
	if !isEncoded {
		if encoded, err = value.From(returned); err != nil {
			return nil, invalid("the operation's answer is not JSON")
		}
	}
	return append(c.dst, encoded.JSON()...), nil
}

type members = map[string]value.Value

var nothing = value.Object(nil)

func invalid(format string, args ...any) *wire.Error {
	return fault.New(wire.RequestInvalid, format, args...)
}

func describe(c call, _ value.Value) ([]byte, error) { return c.reply(c.current.Load().description) }

func capture(c call, _ value.Value) ([]byte, error) {
	current := c.current.Load()
	captured := map[string]string{"captured": current.plan.Package.Capture(), "reload_path": c.source.Source.Path}
	if current.path != "" {
		captured["manifest_path"] = current.path
	}
	maps.Copy(captured, c.places)
	return c.reply(captured)
}

func version(value.Value) (any, error) { return map[string]string{"version": libacs.Version()}, nil }

func identity(v value.Value) (any, error) {
	return map[string]string{"identity": wire.Identity(v)}, nil
}

var errManifestText = invalid("manifest must be a string")

func checkManifest(arguments value.Value) (any, error) {
	text, isText := arguments.Get("manifest").AsString()
	if !isText {
		return nil, errManifestText
	}
	return nothing, manifest.CheckText(text, arguments.Get("overlay").IsTrue())
}

func parseManifest(arguments value.Value) (any, error) {
	text, isText := arguments.Get("manifest").AsString()
	if !isText {
		return nil, errManifestText
	}
	root, err := manifest.ParseText(text)
	return value.Object(members{"manifest": root.Value()}), err
}

// AppendError appends {"error": ...}.
func AppendError(dst []byte, err error) []byte {
	failure := fault.From(err, wire.RequestInvalid)
	// Strings and integers always encode.
	encoded, _ := value.From(map[string]any{"reason": failure.Reason, "message": failure.Error(), "diagnostics": failure.Diagnostics})
	return append(append(append(dst, `{"error":`...), encoded.JSON()...), '}')
}
