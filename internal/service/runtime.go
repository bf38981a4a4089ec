// Package service is the one JSON boundary. It decodes the requests of the C ABI and
// the HTTP server for core and enforce, and encodes their answers.
package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/libacs/libacs/core"
	"github.com/libacs/libacs/enforce"
	"github.com/libacs/libacs/internal/api04"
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
	// Sessions and Audit may be nil. A server keeps them from one runtime to the next.
	Sessions *enforce.Sessions
	Audit    *enforce.Audit
}

// Runtime is a loaded runtime. It is safe for concurrent use.
type Runtime struct {
	current        atomic.Pointer[policies]
	host           Host
	telemetryLevel int
	paused         pausedSet

	// source is what a reload reads, one at a time.
	source    sealed.Config
	reloading sync.Mutex
	// places are the options that name files, in a form that a forked child can open.
	places map[string]string
	lines  *lineQueue
}

// policies is what a reload replaces. A request uses only one.
type policies struct {
	plan        *eval.Plan
	description wire.Description
	// path is the name by which a reload read the manifest, and so by which its capture knows it.
	path string
}

func policiesOf(loaded *core.Runtime, path string) *policies {
	return &policies{loaded.Plan(sealed.Key{}), loaded.Describe(), path}
}

type config struct {
	wire.Source
	wire.Options
	Captured       string            `json:"captured"`
	ReloadPath     string            `json:"reload_path"`
	HostAnnotators bool              `json:"host_annotators"`
	HostPolicies   bool              `json:"host_policies"`
	PerfTelemetry  int               `json:"perf_telemetry"`
	Env            map[string]string `json:"env"`
	API04          value.Value       `json:"api_0_4"`

	SessionStore    *string           `json:"session_store"`
	AuditLog        *string           `json:"audit_log"`
	Record          *string           `json:"record"`
	AuditRequired   bool              `json:"audit_required"`
	AuditAttributes map[string]string `json:"audit_attributes"`
	HostAudit       bool              `json:"host_audit"`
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
	source := sealed.Config{
		Source: c.Source, Options: c.Options, Captured: c.Captured, Getenv: host.Getenv,
		HostAnnotators: c.HostAnnotators || host.Annotator != nil, HostPolicies: c.HostPolicies || host.Policy != nil,
	}
	if c.API04.IsSet() {
		if source.API04, err = api04.ReadSettings(c.API04); err != nil {
			return nil, err
		} else if c.BundleVerification != nil && len(source.API04.Bundles) > 0 {
			return nil, invalid("a bundle in memory has no signature for bundle_verification to check")
		}
	}
	loaded, err := core.Load(ctx, source)
	if err != nil {
		return nil, err
	}
	r := Wrap(loaded, host)
	r.telemetryLevel, r.source = c.PerfTelemetry, source
	// The host may change its working directory before it reloads.
	r.source.Captured, r.source.Source.Path = "", absolute(cmp.Or(c.ReloadPath, c.Path))
	if err := r.openMemory(&c); err != nil {
		return nil, err
	}
	return r, nil
}

// Wrap serves a runtime that is already loaded.
func Wrap(loaded *core.Runtime, host Host) *Runtime {
	r := &Runtime{host: host}
	r.current.Store(policiesOf(loaded, ""))
	return r
}

// reload keeps the policies in use if the new ones do not load.
func reload(c call, _ value.Value) ([]byte, error) {
	c.reloading.Lock()
	defer c.reloading.Unlock()
	loaded, err := core.Load(c.ctx, c.source)
	if err != nil {
		return nil, err
	}
	c.current.Store(policiesOf(loaded, c.source.Source.Path))
	return describe(c, value.Value{})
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
// It closes the store and the files that New opened.
func (r *Runtime) Close() {
	r.paused.close()
	if r.places == nil {
		return
	}
	// Everything is written by now, and there is nobody to tell.
	_ = r.host.Sessions.Close()
	_ = r.host.Audit.Close()
}
