// Package service is the one JSON boundary. It decodes the requests of the C ABI and
// the HTTP server for core and enforce, and encodes their answers.
package service

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/libacs/libacs/core"
	"github.com/libacs/libacs/internal/eval"
	"github.com/libacs/libacs/internal/fault"
	"github.com/libacs/libacs/internal/sealed"
	"github.com/libacs/libacs/internal/suggest"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// Callback answers a step's JSON with an annotation or a verdict. Its error goes
// into the diagnostics; eval.ErrTimedOut is a timeout.
type Callback func(step []byte) ([]byte, error)

// Host is what the embedding program provides. The callbacks may be nil.
type Host struct {
	Annotator, Policy Callback
	Getenv            func(string) string
}

// Runtime is a loaded runtime. It is safe for concurrent use.
type Runtime struct {
	plan           *eval.Plan
	description    wire.Description
	host           Host
	telemetryLevel int
	paused         pausedSet
}

type config struct {
	wire.Source
	wire.Options
	Captured       string            `json:"captured"`
	HostAnnotators bool              `json:"host_annotators"`
	HostPolicies   bool              `json:"host_policies"`
	PerfTelemetry  int               `json:"perf_telemetry"`
	Env            map[string]string `json:"env"`
}

// New loads a runtime from a JSON configuration. Its error is a *wire.Error.
func New(ctx context.Context, configJSON []byte, host Host) (*Runtime, error) {
	c, err := readConfig(configJSON)
	if err != nil {
		return nil, fault.New(wire.ManifestInvalid, "configuration: %v", err)
	}
	hostGetenv := host.Getenv
	host.Getenv = func(name string) string {
		if text, given := c.Env[name]; given {
			return text
		}
		return hostGetenv(name)
	}
	loaded, err := core.Load(ctx, sealed.Config{
		Source: c.Source, Options: c.Options, Captured: c.Captured, Getenv: host.Getenv,
		HostAnnotators: c.HostAnnotators || host.Annotator != nil, HostPolicies: c.HostPolicies || host.Policy != nil,
	})
	if err != nil {
		return nil, err
	}
	runtime := Wrap(loaded, host)
	runtime.telemetryLevel = c.PerfTelemetry
	return runtime, nil
}

// Wrap serves a runtime that is already loaded.
func Wrap(loaded *core.Runtime, host Host) *Runtime {
	return &Runtime{plan: loaded.Plan(sealed.Key{}), description: loaded.Describe(), host: host}
}

func readConfig(text []byte) (config, error) {
	var c config
	document, err := eval.ParseLimited(text, value.MaxDepth, maxArgumentBytes)
	if err != nil {
		return c, err
	}
	if document.Kind() != value.KindObject {
		return c, errors.New("it must be an object")
	}
	known := suggest.MemberNames(reflect.TypeFor[config]())
	for name, member := range document.Members() {
		if !slices.Contains(known, name) {
			return c, fmt.Errorf("unknown option %q%s", name, suggest.Hint(name, known))
		}
		if value.Object(map[string]value.Value{name: member}).Decode(&c) != nil {
			return c, fmt.Errorf("%s has the wrong type or is out of range", name)
		}
	}
	for name := range document.Get("bundle_verification").Members() {
		if known := suggest.MemberNames(reflect.TypeFor[wire.BundleVerification]()); !slices.Contains(known, name) {
			return c, fmt.Errorf("bundle_verification has the unknown member %q%s", name, suggest.Hint(name, known))
		}
	}
	if c.PerfTelemetry < 0 || c.PerfTelemetry > 2 {
		return c, errors.New("perf_telemetry must be 0, 1 or 2")
	}
	return c, nil
}

// Close drops the paused evaluations and interrupts those waiting on I/O.
func (r *Runtime) Close() { r.paused.close() }
