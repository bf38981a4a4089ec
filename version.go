// Package libacs holds the version that every package of the project shares.
// The runtime is in package core.
package libacs

import (
	_ "embed" // for VERSION
	"strings"
)

//go:embed VERSION
var version string

// Version returns the release number, such as "0.1.0".
func Version() string { return strings.TrimSpace(version) }
