// Package cli holds what the commands share: exit codes, flags and safe output.
package cli

import "fmt"

// ExitCode is the error of a command that has already said what happened. Any
// other error is printed, and exits with ExitUnusable.
type ExitCode int

const (
	// ExitFailed means that the command ran and the answer is no: a deny, a
	// problem in a policy, a failed test.
	ExitFailed ExitCode = 1
	// ExitUnusable means that there is no answer: bad usage, or input that cannot be read.
	ExitUnusable ExitCode = 2
	// ExitEscalated means that the action needs approval.
	ExitEscalated ExitCode = 3
)

func (c ExitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }
