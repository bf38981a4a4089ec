// Package regexbuiltins has faster versions of OPA's regex built-ins.
package regexbuiltins

import "github.com/open-policy-agent/opa/v1/topdown"

// Replacements returns implementations by built-in name.
func Replacements() map[string]topdown.BuiltinFunc { return map[string]topdown.BuiltinFunc{} }
