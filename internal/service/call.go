package service

import (
	"context"
	"maps"

	"github.com/libacs/libacs"
	"github.com/libacs/libacs/internal/eval"
	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/host"
	"github.com/libacs/libacs/internal/judged"
	"github.com/libacs/libacs/internal/manifest"
	"github.com/libacs/libacs/internal/stream"
	"github.com/libacs/libacs/internal/telemetry"
	"github.com/libacs/libacs/internal/validate"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// maxArgumentBytes leaves room for the largest default stream, in base64.
const maxArgumentBytes = 256 << 20

type operation = func(arguments value.Value) (any, error)

// hostOperations are what a host needs to act on a result. They keep no state, touch
// no file or network, and run no policy.
var hostOperations = func() map[string]operation {
	all := map[string]operation{
		"identity": func(v value.Value) (any, error) { return map[string]string{"identity": wire.Identity(v)}, nil },
		"policy_input": func(arguments value.Value) (any, error) {
			input, err := judged.Input(arguments)
			return value.Object(map[string]value.Value{"policy_input": input}), err
		},
	}
	for _, more := range []map[string]operation{host.Operations, stream.Operations, telemetry.Operations} {
		maps.Copy(all, more)
	}
	return all
}()

// operations are those that need no runtime.
var operations = func() map[string]operation {
	all := map[string]operation{
		"version": func(value.Value) (any, error) { return map[string]string{"version": libacs.Version()}, nil },
	}
	for _, more := range []map[string]operation{hostOperations, manifest.Operations, validate.Operations} {
		maps.Copy(all, more)
	}
	return all
}()

// IsHostOperation reports whether a server may run the operation for a remote host.
func IsHostOperation(name string) bool { return hostOperations[name] != nil }

// Call runs a named operation and appends its JSON answer to dst. The runtime may
// be nil. It does not panic.
func (r *Runtime) Call(ctx context.Context, dst []byte, name string, text []byte) (answer []byte) {
	fail := AppendError
	if name == "evaluate" || name == "resume" {
		fail = func(dst []byte, err error) []byte { return appendDenial(dst, fault.From(err, wire.RequestInvalid)) }
		if r == nil {
			return fail(dst, errNoRuntime)
		}
	}
	defer func() {
		if recover() != nil {
			answer = fail(dst, fault.New(wire.RequestInvalid, "the operation panicked"))
		}
	}()
	if name == "evaluate" {
		return r.appendProgress(dst, r.start(ctx, text))
	}
	arguments, err := eval.ParseLimited(text, value.MaxDepth, maxArgumentBytes)
	if err != nil {
		return fail(dst, fault.New(wire.RequestInvalid, "the operation's arguments: %v", err))
	}
	switch name {
	case "resume":
		return r.resume(ctx, dst, arguments)
	case "collect":
		return collect(dst, arguments)
	}
	returned, err := r.run(ctx, name, arguments)
	if err != nil {
		return fail(dst, err)
	}
	encoded, isEncoded := returned.(value.Value)
	if !isEncoded {
		if encoded, err = value.From(returned); err != nil {
			return fail(dst, fault.New(wire.RequestInvalid, "the operation's answer is not JSON"))
		}
	}
	return append(dst, encoded.JSON()...)
}

func (r *Runtime) run(ctx context.Context, name string, arguments value.Value) (any, error) {
	if run, known := operations[name]; known {
		return run(arguments)
	}
	switch {
	case name == "submit":
		return struct{}{}, r.submit(ctx, arguments)
	case name != "describe" && name != "capture" && name != "cancel" && name != "hold":
		return nil, fault.New(wire.RequestInvalid, "there is no operation %.64q", name)
	case r == nil:
		return nil, errNoRuntime
	case name == "describe":
		return r.describe(), nil
	case name == "capture":
		return map[string]string{"captured": r.engine.Package.Capture()}, nil
	}
	id, _ := arguments.Get("id").AsInt()
	if name == "hold" {
		r.paused.hold(id, arguments.Get("held").IsTrue())
	} else {
		r.paused.drop(id)
	}
	return struct{}{}, nil
}

// AppendError appends {"error": ...}.
func AppendError(dst []byte, err error) []byte {
	failure := fault.From(err, wire.RequestInvalid)
	// Strings and integers always encode.
	encoded, _ := value.From(map[string]any{"reason": failure.Reason, "message": failure.Error(), "diagnostics": failure.Diagnostics})
	return append(append(append(dst, `{"error":`...), encoded.JSON()...), '}')
}
