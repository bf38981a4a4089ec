// Package regolib is the policy library: the Rego packages under
// agent_control_specification.lib and the Go built-ins that they call.
// Importing it adds those built-ins, all named acs.*, to OPA.
package regolib

import (
	"embed"
	"sync"
)

//go:embed rego/*.rego
var files embed.FS

// Sources returns each package's text under "<package>.rego". The map is shared
// and must not be changed.
func Sources() map[string]string { return sources() }

var sources = sync.OnceValue(func() map[string]string {
	// Reading what was embedded cannot fail.
	entries, _ := files.ReadDir("rego")
	texts := map[string]string{}
	for _, entry := range entries {
		text, _ := files.ReadFile("rego/" + entry.Name())
		texts[entry.Name()] = string(text)
	}
	return texts
})
