// Package sealed has argument types that only this module can import. A function of
// core or enforce that takes one is therefore not part of the public API.
package sealed

import (
	"github.com/libacs/libacs/internal/api04"
	"github.com/libacs/libacs/wire"
)

// Config says what to load, and what the host answers in the stepwise form.
type Config struct {
	Source                       wire.Source
	Options                      wire.Options
	HostAnnotators, HostPolicies bool
	// Captured, from Package.Capture, stands in for the disk and the network.
	Captured string
	// API04 is set for a host of the 0.4 SDK.
	API04 *api04.Settings
	// Getenv reads the host's environment. It must be set.
	Getenv func(string) string
}

// Key is the argument of such a function that needs no Config.
type Key struct{ _ struct{} }
